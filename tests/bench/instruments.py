"""Clocks and meters that the benchmarks share."""

import contextlib
import selectors
import socket
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.rig.dns_server import DnsServer
from tests.rig.job import Job


class Row(NamedTuple):
    measure: str
    muster: str
    beside: str = ""
    target: str = ""
    met: bool | None = None


def span(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.5 else f"{seconds * 1000:.1f} ms"


@contextlib.contextmanager
def fresh_job(size):
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.closing(DnsServer()) as dns,
        contextlib.closing(Job(size, dns, Path(directory))) as job,
    ):
        yield job


def connect(host, port):
    """As soon as the port listens."""
    deadline = time.monotonic() + 60
    while True:
        try:
            return socket.create_connection((host, port), 120)
        except ConnectionRefusedError:
            assert time.monotonic() < deadline, f"nothing listens on {host}:{port}"
            time.sleep(0.005)


def send(sock, path):
    sock.sendall(f"GET {path} HTTP/1.1\r\nhost: bench\r\n\r\n".encode())
    return sock


def first_reply(host, port):
    with send(connect(host, port), "/ready") as sock:
        assert sock.recv(4096).startswith(b"HTTP/1.1")
        return time.monotonic()


def arrivals(sources, patience=120):
    """When each socket or pipe became readable. Nothing is read, so that nothing is slowed."""
    times = {}
    with selectors.DefaultSelector() as selector:
        for source in sources:
            selector.register(source, selectors.EVENT_READ)
        while len(times) < len(sources):
            ready = selector.select(patience)
            assert ready, f"only {len(times)} of {len(sources)} answered"
            now = time.monotonic()
            for key, _ in ready:
                times[key.fileobj] = now
                selector.unregister(key.fileobj)
    return [times[source] for source in sources]


class Meter:
    """One process."""

    def __init__(self, process):
        self._process = psutil.Process(process.popen.pid)

    def cpu(self):
        return int(Path(f"/proc/{self._process.pid}/schedstat").read_text().split()[0]) / 1e9

    def demand(self):
        """Seconds spent running, or waiting for a core."""
        ran, waited, _ = Path(f"/proc/{self._process.pid}/schedstat").read_text().split()
        return (int(ran) + int(waited)) / 1e9

    def mib(self, field="VmRSS"):
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def traffic(self):
        counters = self._process.io_counters()
        return counters.read_chars + counters.write_chars

    def connections(self):
        return sum(bool(end.raddr) for end in self._process.net_connections("tcp"))
