"""A time limit that measures the other side, and not our own lack of CPU."""

import asyncio
from collections.abc import Callable

# Connecting, or reading a long reply, takes several turns of the event loop. A turn lasts
# microseconds on an idle loop, and up to seconds on a starved one.
_LAST_TURNS = 32


class Deadline:
    """Once the time is up, the loop gets enough turns to take in whatever has already come.

    Otherwise a starved process drops connections that were made long ago, and makes them again.
    """

    __slots__ = ("_expire", "_loop", "_next")

    def __init__(
        self, loop: asyncio.AbstractEventLoop, seconds: float, expire: Callable[[], object]
    ) -> None:
        self._loop, self._expire = loop, expire
        self._next: asyncio.Handle = loop.call_later(seconds, self._count_down, _LAST_TURNS)

    def cancel(self) -> None:
        self._next.cancel()

    def _count_down(self, turns: int) -> None:
        if turns:
            self._next = self._loop.call_soon(self._count_down, turns - 1)
        else:
            self._expire()
