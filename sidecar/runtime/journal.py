"""The log: the summary when it changes, and now and then while the wait goes on."""

import asyncio
import logging
from collections.abc import Callable

from sidecar.core.barrier import Barrier
from sidecar.core.view import View
from sidecar.runtime.pace import Budget

log = logging.getLogger("muster")

_SETTLE = 0.25
_FIRST_REMINDER, _LAST_REMINDER = 30.0, 900.0


class Journal:
    def __init__(self, barrier: Barrier, view: View, now: Callable[[], float]) -> None:
        self._barrier, self._view, self._now = barrier, view, now
        self._news = asyncio.Event()
        self._lines = Budget(rate=1 / 60, burst=30)  # a flapping peer must not fill the disk
        self._told: tuple[object, ...] = (False,)

    def changed(self) -> None:
        self._news.set()

    async def keep(self) -> None:
        reminder = _FIRST_REMINDER
        await asyncio.sleep(2 * _SETTLE)  # until the first looks are in
        while True:
            try:
                async with asyncio.timeout(None if self._barrier.whole else reminder):
                    while not self._is_news():
                        await self._news.wait()
                        await asyncio.sleep(_SETTLE + self._barrier.size / 1000)
                        self._news.clear()
                reminder = _FIRST_REMINDER
            except TimeoutError:
                reminder = min(reminder * 2, _LAST_REMINDER)
            self.write()

    def write(self) -> None:
        barrier, progress = self._barrier, self._view.progress
        self._told = self._state()
        fields = {"ready": barrier.opened, "present": progress.present, "size": barrier.size}
        log.info("%s", self._view.summary(self._now()), extra={"fields": fields})

    def flush(self) -> None:
        """Tell of a release that has not been told yet."""
        if self._just_opened():
            self.write()

    def _is_news(self) -> bool:
        return self._just_opened() or (self._state() != self._told and self._lines.take())

    def _just_opened(self) -> bool:
        return self._barrier.opened and not self._told[0]

    def _state(self) -> tuple[object, ...]:
        progress = self._view.progress
        return self._barrier.opened, progress.present, [f.what for f in progress.findings]
