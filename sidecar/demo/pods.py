"""The demo's pods. Each is a real `muster run` on a loopback port."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from sidecar.probes.network import spare_port
from sidecar.wait_client.request import get

SIZE, NEEDS_DATA, STALL_AFTER = 6, 5, 3
_NOTE_START = ': > "$0/start-$MUSTER_ATTEMPT-$NODE_RANK"; exec "$1" "$0/train.py"'


class Pods:
    def __init__(self, directory: Path) -> None:
        ports: set[int] = set()
        while len(ports) < SIZE:
            ports.add(spare_port())
        self.ports = sorted(ports)
        self.data = directory / "dataset"
        self.pods: dict[int, subprocess.Popen[bytes]] = {}
        self._directory = directory
        shutil.copy(Path(__file__).with_name("train.py"), directory)

    def start(self, rank: int) -> None:
        peers = ",".join(f"127.0.0.1:{port}" for port in self.ports)
        options = ["--peers", peers, "--rank", str(rank), "--timeout", "60"]
        options += ["--listen", f"127.0.0.1:{self.ports[rank]}"]
        options += ["--restarts", "1", "--stall-after", str(STALL_AFTER)]
        if rank == NEEDS_DATA:
            options += ["--require", self.data.as_uri()]
        trainer = ["sh", "-c", _NOTE_START, str(self._directory), sys.executable]
        with self.log(rank).open("wb") as log:
            self.pods[rank] = subprocess.Popen(
                [sys.executable, "-m", "sidecar", "run", *options, "--", *trainer],
                env={k: v for k, v in os.environ.items() if not k.startswith("MUSTER_")},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    def tell(self, rank: int, order: str) -> None:
        if trainers_input := self.pods[rank].stdin:
            trainers_input.write(order.encode())
            trainers_input.flush()

    def log(self, rank: int) -> Path:
        return self._directory / f"{rank}.log"

    def starts(self, attempt: int) -> list[float]:
        """When each trainer of that attempt began, on the wall clock."""
        return [path.stat().st_mtime for path in self._directory.glob(f"start-{attempt}-*")]

    def summary(self, rank: int, field: str = "summary") -> str:
        with contextlib.suppress(OSError):
            return str(get(f"127.0.0.1:{self.ports[rank]}", "/ready", 1)[1][field])
        return ""

    def stacks(self, rank: int) -> str:
        command = ["status", "--stacks", "--url", f"127.0.0.1:{self.ports[rank]}"]
        return subprocess.run(
            [sys.executable, "-m", "sidecar", *command], stdout=subprocess.PIPE, text=True
        ).stdout

    def close(self) -> None:
        for pod in self.pods.values():
            pod.terminate()
        for pod in self.pods.values():
            try:
                pod.communicate(timeout=3)
            except subprocess.TimeoutExpired:
                pod.kill()
                pod.wait()
