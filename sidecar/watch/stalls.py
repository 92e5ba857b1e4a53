"""Whether this process has been keeping up, so that its own delays are not blamed on peers."""

import asyncio
import time

_BEAT = 0.5
_STALL = 1.0


class StallDetector:
    def __init__(self) -> None:
        self.count = 0
        self._due = time.monotonic() + _BEAT
        self._last_stall = float("-inf")

    async def beat(self) -> None:
        while True:
            self._due = time.monotonic() + _BEAT
            await asyncio.sleep(_BEAT)
            if self._overdue():
                self.count += 1
                self._last_stall = time.monotonic()

    def stalled_within(self, seconds: float) -> bool:
        return self._overdue() or time.monotonic() - self._last_stall < seconds

    def _overdue(self) -> bool:
        return time.monotonic() - self._due > _STALL
