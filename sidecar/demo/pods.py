"""The demo's pods. Each is a real `muster run` on a loopback port."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from sidecar import wait_client
from sidecar.probes.network import spare_port

SIZE, NEEDS_DATA, STALL_AFTER = 6, 5, 3
_PATIENCE = 60.0


class Pods:
    def __init__(self, directory: Path) -> None:
        ports: set[int] = set()
        while len(ports) < SIZE:
            ports.add(spare_port())
        self.ports = sorted(ports)
        self.data = directory / "dataset"
        self.pods: dict[int, subprocess.Popen[bytes]] = {}
        self._directory = directory
        self._trainer = shutil.copy(Path(__file__).with_name("train.py"), directory)

    def start(self, rank: int) -> None:
        peers = ",".join(f"127.0.0.1:{port}" for port in self.ports)
        options = ["--peers", peers, "--rank", str(rank), "--timeout", str(_PATIENCE)]
        options += ["--listen", f"127.0.0.1:{self.ports[rank]}"]
        options += ["--restarts", "1", "--stall-after", str(STALL_AFTER)]
        if rank == NEEDS_DATA:
            options += ["--require", self.data.as_uri()]
        trainer = [sys.executable, str(self._trainer)]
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
