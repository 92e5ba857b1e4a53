"""Callers that wait for news: requests that are held, and those who will call again."""

import asyncio
from collections.abc import Callable, Hashable
from typing import NamedTuple, Protocol

from sidecar.runtime.intervals import LOCAL_POLL

_MOST_VISITORS = 64
_LONGEST_STAY = 20.0  # Kubernetes kills a container 30 s after SIGTERM, by default.


class Caller(Protocol):
    """A connection. It resolves `hold` with False if it is lost."""

    hold: asyncio.Future[bool] | None
    lost: bool


class LongPolls:
    def __init__(self, most: int) -> None:
        """`most` strangers are held at a time. The others are answered at once."""
        self._most = most
        self._strangers: dict[Hashable, asyncio.Future[bool]] = {}
        self._by_rank: dict[Hashable, asyncio.Future[bool]] = {}

    @property
    def full(self) -> bool:
        return len(self._strangers) >= self._most

    async def hold(self, caller: Caller, seconds: float, rank: int | None = None) -> bool:
        """Wait for `wake`, at most `seconds`. False if the caller hung up.

        A caller with a `rank` is held however many strangers there are, in place of its last hold.
        """
        if caller.lost:
            return False
        if rank is None and self.full:
            return True
        loop = asyncio.get_running_loop()
        future: asyncio.Future[bool] = loop.create_future()
        caller.hold = future
        table, key = (self._strangers, future) if rank is None else (self._by_rank, rank)
        if key in table:
            _answer(table[key])
        table[key] = future
        timer = loop.call_later(seconds, _answer, future)
        try:
            return await future
        finally:
            timer.cancel()
            caller.hold = None
            if table.get(key) is future:
                del table[key]

    def wake(self) -> None:
        for table in (self._by_rank, self._strangers):
            for future in table.values():
                _answer(future)


def _answer(future: asyncio.Future[bool]) -> None:
    if not future.done():
        future.set_result(True)


class _Visit(NamedTuple):
    came: float
    due: float
    is_owed: Callable[[], bool]


class Visitors:
    """The kubelet, Prometheus and open pages. A sidecar stays to tell them how it has ended."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._visits: dict[Hashable, _Visit] = {}

    def expect(self, who: Hashable, within: float, is_owed: Callable[[], bool]) -> None:
        """`who` will call again within that many seconds. `is_owed` says whether to stay for it."""
        now = self._now()
        if len(self._visits) >= _MOST_VISITORS:
            self._visits = {key: visit for key, visit in self._visits.items() if visit.due > now}
        if who in self._visits or len(self._visits) < _MOST_VISITORS:
            self._visits[who] = _Visit(now, now + within, is_owed)

    def since(self, who: Hashable, default: float) -> float:
        """The seconds since it last called."""
        return self._now() - self._visits[who].came if who in self._visits else default

    async def see_off(self) -> None:
        await asyncio.sleep(0)  # Requests that were being held make themselves known.
        latest = self._now() + _LONGEST_STAY
        while any(self._now() < due <= latest and owed() for _, due, owed in self._visits.values()):
            await asyncio.sleep(LOCAL_POLL)
