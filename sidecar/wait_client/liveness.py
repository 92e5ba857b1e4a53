"""Passes the trainer's liveness probe while the command is held, when the trainer cannot."""

import contextlib
import socket
import struct
from typing import Dict, List, Sequence

from sidecar.wait_client.disk import Directory

_REPLY = b"HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


def command_is_held(directory: Directory) -> bool:
    """For an exec probe, which runs in the supervisor's container."""
    with socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(0.2)
        return sock.connect_ex(_held_name(directory)) == 0


def _held_name(directory: Directory) -> str:
    """Under hostNetwork the whole node shares these names."""
    return "\0muster-held-" + directory.mark()


class StandIn:
    def __init__(self, probes: Sequence[str], directory: Directory) -> None:
        """Each probe is PORT or PORT/PATH."""
        self._paths = {"/" + probe.partition("/")[2] for probe in probes}
        self._places = {probe.partition("/")[0] for probe in probes} | {_held_name(directory)}
        self._listeners: Dict[str, socket.socket] = {}

    @property
    def pipes(self) -> List[int]:
        return [listener.fileno() for listener in self._listeners.values()]

    def step(self) -> None:
        for place in self._places - set(self._listeners):
            with contextlib.suppress(OSError):  # A trainer that is stopping may still have it.
                self._listeners[place] = _listen(place)
        for listener in self._listeners.values():
            with contextlib.suppress(OSError, IndexError), listener.accept()[0] as caller:
                # Close with a reset, because TIME_WAIT could keep the trainer from its port.
                caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                caller.settimeout(0.2)
                is_probe = caller.recv(4096).split()[1].decode("latin-1") in self._paths
                caller.sendall(_REPLY % (b"200 OK" if is_probe else b"503 Service Unavailable"))
                caller.recv(1)

    def close(self) -> None:
        while self._listeners:
            self._listeners.popitem()[1].close()


def _listen(place: str) -> socket.socket:
    try:
        sock = socket.socket(socket.AF_INET6 if place.isdigit() else socket.AF_UNIX)
    except OSError:  # This kernel has no IPv6.
        sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("", int(place)) if place.isdigit() else place)
    sock.listen()
    sock.setblocking(False)
    return sock
