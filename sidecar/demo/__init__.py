"""`muster demo`: a group starts on loopback, recovers from a crash, and then hangs."""

import contextlib
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click

from sidecar.demo.pods import NEEDS_DATA, SIZE, STALL_AFTER, Pods

_ARRIVALS = [(2, 4), (0,), (1, 5), (3,)]
_SHOWN = 2  # The pod whose view is shown.
_CRASHES, _HANGS = 4, 1


@click.command()
def demo() -> None:
    """Watch a group of six start, crash and hang on this machine."""
    click.echo(f"{SIZE} pods start on loopback, out of order. Rank {NEEDS_DATA} also needs a file.")
    click.echo(f"Lines with '|' are what rank {_SHOWN} says when asked.\n")
    with (
        tempfile.TemporaryDirectory(prefix="muster-") as directory,
        contextlib.closing(Pods(Path(directory))) as group,
    ):
        stage = _Stage(group)
        for scene in (_start, _crash, _hang):
            scene(group, stage)


def _start(group: Pods, stage: "_Stage") -> None:
    for ranks in _ARRIVALS:
        for rank in ranks:
            group.start(rank)
            stage.show(f"rank {rank} starts" + (" (the leader)" if rank == 0 else ""))
        stage.watch(until=lambda: all(map(group.summary, group.pods)))
    group.data.touch()
    stage.show("the file appears")
    stage.watch(until=lambda: len(group.starts(0)) == SIZE)
    spread = (max(group.starts(0)) - min(group.starts(0))) * 1000
    click.secho(f"\nAll {SIZE} trainers began within {spread:.0f} ms.\n", bold=True)


def _crash(group: Pods, stage: "_Stage") -> None:
    crashed = time.time()
    group.tell(_CRASHES, "crash")
    stage.show(f"rank {_CRASHES}'s trainer crashes")
    stage.watch(until=lambda: len(group.starts(1)) == SIZE)
    took = (max(group.starts(1)) - crashed) * 1000
    click.secho(f"\nAll were stopped, and began again {took:.0f} ms after the crash.\n", bold=True)


def _hang(group: Pods, stage: "_Stage") -> None:
    group.tell(_HANGS, "hang")
    stage.show(f"rank {_HANGS}'s trainer hangs (--stall-after is {STALL_AFTER})")
    stage.watch(until=lambda: "no output" in group.summary(_SHOWN))
    click.secho("\n$ muster status --stacks", bold=True)
    click.echo(group.stacks(_SHOWN), nl=False)


class _Stage:
    def __init__(self, group: Pods) -> None:
        self._group, self._began, self._shown = group, time.monotonic(), ""
        # Signals are only noted, because an exception while a pod is being started would orphan it.
        self._signals: list[int] = []
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: self._signals.append(received))

    def show(self, text: str, colour: str | None = None) -> None:
        click.secho(f"{time.monotonic() - self._began:5.1f}s {text}", fg=colour)

    def watch(self, until: Callable[[], bool]) -> None:
        """Show what one pod says until then, and a moment longer."""
        moments = 3
        while moments:
            moments -= until()
            time.sleep(0.3)
            if self._signals:
                sys.exit(128 + self._signals[0])
            for rank, pod in self._group.pods.items():
                if pod.poll() is not None:
                    sys.exit(f"muster: rank {rank} exited:\n{self._group.log(rank).read_text()}")
            summary = self._group.summary(_SHOWN)
            news = self._group.summary(_SHOWN, "timeless_summary")
            if summary and news != self._shown and "still connecting" not in summary:
                self._shown = news
                self.show(f"  | {summary}", "green" if "released" in summary else "yellow")
