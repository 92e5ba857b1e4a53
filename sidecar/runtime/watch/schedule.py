"""When to look at a peer next: soon while there is a sign that it is up, else ever more slowly."""

import asyncio
from collections.abc import Callable

from sidecar.runtime.intervals import Intervals, RateLimit

_FRESH_START_EVERY = 0.5


class Schedule:
    def __init__(
        self, intervals: Intervals, eager_limit: RateLimit, rank: int, now: Callable[[], float]
    ) -> None:
        """`eager_limit` is shared by all peers. It limits the looks that callers can cause."""
        self._intervals, self._eager_limit, self._rank = intervals, eager_limit, rank
        self._now, self.failures = now, 0
        self._news = asyncio.Event()
        self._eager_until, self._fresh_start = 0.0, float("-inf")
        self._eager_tries = 0

    @property
    def eager(self) -> bool:
        return self._now() < self._eager_until

    def be_eager(self, seconds: float, afresh: bool) -> None:
        """Look often for `seconds`. With `afresh`, look now and start from the shortest delay."""
        now, afresh = self._now(), afresh or not self.eager
        self._eager_until = max(self._eager_until, now + seconds)
        if afresh and now - self._fresh_start >= _FRESH_START_EVERY and self._eager_limit.take():
            self._fresh_start, self._eager_tries = now, 0
            self._news.set()

    def wind_down(self) -> None:
        self._eager_until = min(self._eager_until, self._now() + 2)

    def calm_down(self) -> None:
        self._eager_until = 0.0
        self._news.clear()

    def after_failure(self, absent: int, may_hurry: bool) -> float:
        self.failures += 1
        if may_hurry and self.eager and self._eager_limit.take():
            self._eager_tries += 1
            return self._intervals.eager(self._eager_tries - 1)
        slow = self._intervals.retry(self._rank, self.failures - 1, absent)
        after_sign = self._intervals.after_sign(self._now() - self._fresh_start)
        return after_sign if after_sign < slow and self._eager_limit.take() else slow

    async def nap(self, seconds: float) -> None:
        """Sleep, unless news of the peer comes meanwhile or came during the last look."""
        if seconds > 0:
            timer = asyncio.get_running_loop().call_later(seconds, self._news.set)
            try:
                await self._news.wait()
            finally:
                timer.cancel()
        self._news.clear()
