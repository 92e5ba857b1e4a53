"""A time limit that measures the other side, and not our own lack of CPU."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

# A request on a new connection takes about a dozen turns of the event loop. A turn lasts
# microseconds on an idle loop, and up to seconds on a starved one.
_LAST_TURNS = 32


class Deadline:
    """Once the time is up, the loop gets enough turns to take in whatever has already come.

    Otherwise a starved process drops connections that were made long ago, and makes them again.
    """

    def __init__(self, timeout: asyncio.Timeout) -> None:
        self._timeout = timeout
        self._next: asyncio.Handle | None = None

    def start(self, seconds: float) -> None:
        self.stop()
        self._next = asyncio.get_running_loop().call_later(seconds, self._count_down, _LAST_TURNS)

    def stop(self) -> None:
        if self._next:
            self._next.cancel()

    def _count_down(self, turns: int) -> None:
        if turns:
            self._next = asyncio.get_running_loop().call_soon(self._count_down, turns - 1)
        else:
            self._timeout.reschedule(0)


@contextlib.asynccontextmanager
async def deadline(seconds: float | None = None) -> AsyncIterator[Deadline]:
    """Raises TimeoutError, as `asyncio.timeout` does. Without `seconds`, it is yet to start."""
    async with asyncio.timeout(None) as timeout:
        limit = Deadline(timeout)
        if seconds is not None:
            limit.start(seconds)
        try:
            yield limit
        finally:
            limit.stop()
