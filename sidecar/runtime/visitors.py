"""Those who call at intervals: the kubelet, Prometheus and open pages.

What a sidecar knows at its end is what matters most, so it stays until they have been told.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import NamedTuple

from sidecar.runtime.intervals import LOCAL_POLL

_MOST_VISITORS = 64
_LONGEST_STAY = 20.0  # Kubernetes kills a container 30 s after SIGTERM, by default.


class _Visit(NamedTuple):
    came: float
    due: float
    is_owed: Callable[[], bool]


class Visitors:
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
