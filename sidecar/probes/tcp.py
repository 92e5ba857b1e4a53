"""Plain TCP: trying a port as politely as it allows, and a port for peers to try."""

import asyncio
import contextlib
import errno
import os
import socket

_PATIENCE = 3.0
_LINGER = 0.25
_MOST_BYTES = 1 << 20


async def connect(address: str, port: int) -> None:
    """Connect to an IP address, send nothing and close. Raises OSError or TimeoutError."""
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as sock:
        sock.setblocking(False)
        async with asyncio.timeout(_PATIENCE):
            await asyncio.get_running_loop().sock_connect(sock, (address, port))
        if _reached_itself(sock):
            raise OSError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
        with contextlib.suppress(OSError):
            await _hang_up(sock)


def explain(error: OSError) -> str:
    """A few words on a failed connection."""
    return os.strerror(error.errno).lower() if error.errno else "timed out"


def _reached_itself(sock: socket.socket) -> bool:
    """Polling a free local port, the kernel sooner or later picks that port as our own end."""
    try:
        return bool(sock.getsockname() == sock.getpeername())
    except OSError:  # accepted, then reset
        return False


async def _hang_up(sock: socket.socket) -> None:
    """Closing with a banner unread would send a reset, which servers log. So read it first."""
    sock.shutdown(socket.SHUT_WR)
    budget = _MOST_BYTES
    async with asyncio.timeout(_LINGER):
        while budget > 0 and (data := await asyncio.get_running_loop().sock_recv(sock, 65536)):
            budget -= len(data)
            await asyncio.sleep(0)  # a read that finds data does not yield


def listen(host: str, port: int) -> socket.socket:
    """An empty `host` stands for every address, of both families."""
    is_dual = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, dualstack_ipv6=is_dual, backlog=65535)


class SparePort:
    """The kernel chooses it, and it is open until the release."""

    def __init__(self, beside: str) -> None:
        """`beside` is the sidecar's own address, or empty for all of them."""
        self._sock = listen(beside, 0)
        self._sock.setblocking(False)
        self.number: int = self._sock.getsockname()[1]
        asyncio.get_running_loop().add_reader(self._sock, self._turn_away)

    def close(self) -> None:
        if self._sock.fileno() >= 0:
            asyncio.get_running_loop().remove_reader(self._sock)
            self._sock.close()

    def _turn_away(self) -> None:
        with contextlib.suppress(OSError):
            self._sock.accept()[0].close()
