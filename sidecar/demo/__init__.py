"""`muster demo`: a group starts on loopback, recovers from a crash, and then hangs."""

import contextlib
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import click

from sidecar.demo.pods import NEEDS_DATA, SIZE, STALL_AFTER, Pods

_ARRIVALS = [(2, 4), (0,), (1, 5), (3,)]
_SHOWN = 2  # The pod whose view is shown.
_CRASHES, _HANGS = 4, 1


def play() -> int:
    click.echo(f"{SIZE} pods start on loopback, out of order. Rank {NEEDS_DATA} also needs a file.")
    click.echo(f"Lines with '|' are what rank {_SHOWN} says when asked.\n")
    with (
        tempfile.TemporaryDirectory(prefix="muster-") as directory,
        ThreadPoolExecutor(SIZE) as pool,
        contextlib.closing(Pods(Path(directory))) as group,
    ):
        return _direct(group, pool)


def _direct(group: Pods, pool: ThreadPoolExecutor) -> int:
    stage = _Stage(group)
    releases: list[Future[float | None]] = []
    for ranks in _ARRIVALS:
        for rank in ranks:
            group.start(rank)
            releases.append(pool.submit(group.release_time, rank))
            stage.show(f"rank {rank} starts" + (" (the leader)" if rank == 0 else ""))
        if not stage.watch(until=lambda: all(map(group.summary, group.pods))):
            return 1
    group.data.touch()
    stage.show("the file appears")
    if not stage.watch(until=lambda: all(release.done() for release in releases)):
        return 1
    times = [moment for release in releases if (moment := release.result())]
    spread = (max(times) - min(times)) * 1000
    click.secho(f"\nAll {len(times)} pods were released within {spread:.1f} ms.", bold=True)
    click.echo()
    crashed = time.monotonic()
    group.tell(_CRASHES, "crash")
    stage.show(f"rank {_CRASHES}'s trainer crashes")
    restarts = [pool.submit(group.restart_time, rank) for rank in range(SIZE)]
    if not stage.watch(until=lambda: all(restart.done() for restart in restarts)):
        return 1
    took = (max(restart.result() for restart in restarts) - crashed) * 1000
    click.secho(
        f"\nAll {SIZE} were stopped, and released again {took:.0f} ms after the crash.", bold=True
    )
    click.echo()
    return _hang(group, stage)


def _hang(group: Pods, stage: "_Stage") -> int:
    group.tell(_HANGS, "hang")
    stage.show(f"rank {_HANGS}'s trainer hangs (--stall-after is {STALL_AFTER})")
    if not stage.watch(until=lambda: "no output" in group.summary(_SHOWN)):
        return 1
    click.secho("\n$ muster status --stacks", bold=True)
    click.echo(group.stacks(_SHOWN), nl=False)
    return 0


class _Stage:
    def __init__(self, group: Pods) -> None:
        self._group, self._began, self._shown = group, time.monotonic(), ""
        # Signals are only noted, because an exception while a pod is being started would orphan it.
        self._signals: list[int] = []
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: self._signals.append(received))

    def show(self, text: str, colour: str | None = None) -> None:
        click.secho(f"{time.monotonic() - self._began:5.1f}s {text}", fg=colour)

    def watch(self, until: Callable[[], bool]) -> bool:
        """Show what one pod says until then, and a moment longer. False if a pod exits."""
        moments = 3
        while moments:
            moments -= until()
            time.sleep(0.3)
            if self._signals:
                sys.exit(128 + self._signals[0])
            for rank, pod in self._group.pods.items():
                if pod.poll() is not None:
                    log = self._group.log(rank).read_text()
                    click.echo(f"muster: rank {rank} exited:\n{log}", err=True)
                    return False
            summary = self._group.summary(_SHOWN)
            news = self._group.summary(_SHOWN, "timeless_summary")
            if summary and news != self._shown and "still connecting" not in summary:
                self._shown = news
                self.show(f"  | {summary}", "green" if "released" in summary else "yellow")
        return True
