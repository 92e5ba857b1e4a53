"""`muster demo`: real sidecars on loopback, arriving one by one; then a crash, and the recovery."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import click

from sidecar import wait_client
from sidecar.probes.network import spare_port

_ARRIVALS = [(2, 4), (0,), (1, 5), (3,)]
_SIZE = 6
_WITNESS = 2  # the pod whose view is shown
_NEEDS_DATA = 5
_CRASHES = 4
_PATIENCE = 60.0


class _Group:
    def __init__(self, directory: Path) -> None:
        ports: set[int] = set()
        while len(ports) < _SIZE:
            ports.add(spare_port())
        self.ports = sorted(ports)
        self.data = directory / "dataset"
        self.pods: dict[int, subprocess.Popen[bytes]] = {}
        self._directory = directory

    def start(self, rank: int) -> None:
        peers = ",".join(f"127.0.0.1:{port}" for port in self.ports)
        options = ["--peers", peers, "--rank", str(rank), "--timeout", str(_PATIENCE)]
        options += ["--listen", f"127.0.0.1:{self.ports[rank]}"]
        options += ["--restarts", "1"]
        if rank == _NEEDS_DATA:
            options += ["--require", self.data.as_uri()]
        # The "trainer" waits on our pipe, so that no pod outlives the demo however it ends.
        trainer = ["/bin/sh", "-c", 'read code; exit "${code:-0}"']
        with self.log(rank).open("wb") as log:
            self.pods[rank] = subprocess.Popen(
                [sys.executable, "-m", "sidecar", "run", *options, "--", *trainer],
                env={k: v for k, v in os.environ.items() if not k.startswith("MUSTER_")},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    def crash(self, rank: int) -> None:
        if trainers_input := self.pods[rank].stdin:
            trainers_input.write(b"1\n")
            trainers_input.flush()

    def log(self, rank: int) -> Path:
        return self._directory / f"{rank}.log"

    def release_time(self, rank: int) -> float | None:
        """Hold a request on that pod's /ready, as a trainer would."""
        while self.pods[rank].poll() is None:
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", self.ports[rank]), _PATIENCE) as sock,
            ):
                sock.sendall(b"GET /ready?wait=60 HTTP/1.0\r\n\r\n")
                if sock.recv(4096).startswith(b"HTTP/1.1 200"):
                    return time.monotonic()
            time.sleep(0.05)
        return None

    def restart_time(self, rank: int) -> float:
        while self.pods[rank].poll() is None and "restarted, 1 of 1" not in self.summary(rank):
            time.sleep(0.01)
        return time.monotonic()

    def summary(self, rank: int, field: str = "summary") -> str:
        with contextlib.suppress(OSError):
            return str(wait_client.get(f"127.0.0.1:{self.ports[rank]}", "/ready", 1)[1][field])
        return ""

    def close(self) -> None:
        for pod in self.pods.values():
            pod.terminate()
        for pod in self.pods.values():
            try:
                pod.communicate(timeout=3)
            except subprocess.TimeoutExpired:
                pod.kill()
                pod.wait()


def play() -> int:
    click.echo(
        f"{_SIZE} pods start on loopback, out of order. Rank {_NEEDS_DATA} also needs a file."
    )
    click.echo(f"Lines with '|' are what rank {_WITNESS} says when asked.\n")
    with (
        tempfile.TemporaryDirectory(prefix="muster-") as directory,
        ThreadPoolExecutor(_SIZE) as pool,
        contextlib.closing(_Group(Path(directory))) as group,
    ):
        return _direct(group, pool)


def _direct(group: _Group, pool: ThreadPoolExecutor) -> int:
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
    group.crash(_CRASHES)
    stage.show(f"rank {_CRASHES}'s trainer crashes")
    restarts = [pool.submit(group.restart_time, rank) for rank in range(_SIZE)]
    if not stage.watch(until=lambda: all(restart.done() for restart in restarts)):
        return 1
    took = (max(restart.result() for restart in restarts) - crashed) * 1000
    click.secho(
        f"\nAll {_SIZE} were stopped, and released again {took:.0f} ms after the crash.", bold=True
    )
    return 0


class _Stage:
    def __init__(self, group: _Group) -> None:
        self._group, self._began, self._shown = group, time.monotonic(), ""
        # Noted, not raised: an exception in the middle of starting a pod would orphan it.
        self._signals: list[int] = []
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: self._signals.append(received))

    def show(self, text: str, colour: str | None = None) -> None:
        click.secho(f"{time.monotonic() - self._began:5.1f}s {text}", fg=colour)

    def watch(self, until: Callable[[], bool]) -> bool:
        """Show what the witness says until then, and a moment longer. False if a pod exits."""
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
            summary = self._group.summary(_WITNESS)
            news = self._group.summary(_WITNESS, "timeless_summary")
            if summary and news != self._shown and "still connecting" not in summary:
                self._shown = news
                self.show(f"  | {summary}", "green" if "released" in summary else "yellow")
        return True
