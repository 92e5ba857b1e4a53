"""A port that the kernel chooses, open until the release, for peers to test their path to it."""

import asyncio
import contextlib
import socket


class SparePort:
    def __init__(self, beside: str) -> None:
        """`beside` is the sidecar's own address, or empty for all of them."""
        is_dual = not beside and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if is_dual or ":" in beside else socket.AF_INET
        self._sock = socket.create_server((beside, 0), family=family, dualstack_ipv6=is_dual)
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
