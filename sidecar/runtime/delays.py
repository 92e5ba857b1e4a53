"""How long lookups and connections take, and whether this process itself is running late."""

import asyncio
import time
from bisect import bisect_left

BOUNDS = (0.002, 0.01, 0.05, 0.25, 1.0, 5.0)
_BEAT = 0.5
_LATE = 1.0


class Timings:
    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)  # One for each bound, and one for anything slower.
        self.seconds = 0.0
        self.failures = 0

    def record(self, seconds: float, succeeded: bool) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds
        self.failures += not succeeded


class LagDetector:
    """A time-out is not blamed on a peer if this process was late at the time."""

    def __init__(self) -> None:
        self.count = 0
        self._due = time.monotonic() + _BEAT
        self._last_lag = float("-inf")

    async def beat(self) -> None:
        while True:
            self._due = time.monotonic() + _BEAT
            await asyncio.sleep(_BEAT)
            if self._overdue():
                self.count += 1
                self._last_lag = time.monotonic()

    def lagged_within(self, seconds: float) -> bool:
        return self._overdue() or time.monotonic() - self._last_lag < seconds

    def _overdue(self) -> bool:
        return time.monotonic() - self._due > _LATE
