"""The log: the summary when it changes, and ever more rarely while the wait goes on."""

import asyncio
import logging
from collections.abc import Callable

from sidecar.core.barrier import Barrier
from sidecar.core.view import View
from sidecar.wait_client import gist
from sidecar.watch.intervals import Budget

log = logging.getLogger("muster")

_FIRST_REMINDER, _LAST_REMINDER = 30.0, 900.0


class SummaryLog:
    def __init__(self, barrier: Barrier, view: View, now: Callable[[], float]) -> None:
        self._barrier, self._view, self._now = barrier, view, now
        self._lines = Budget(rate=1 / 60, burst=30)  # a flapping peer must not fill the disk
        self._told, self._told_at, self._told_release = "", 0.0, False

    async def keep(self) -> None:
        barrier, reminder = self._barrier, _FIRST_REMINDER
        while True:
            await asyncio.sleep((1.0 if self._told_release else 0.5) + barrier.size / 1000)
            self.tell_release()
            if gist(self._view.summary(self._now())) != self._told and self._lines.take():
                reminder = _FIRST_REMINDER
                self._write()
            elif not barrier.whole and self._now() - self._told_at >= reminder:
                reminder = min(reminder * 2, _LAST_REMINDER)
                self._write()

    def tell_release(self) -> None:
        if self._barrier.opened and not self._told_release:
            self._write()

    def _write(self) -> None:
        barrier, summary = self._barrier, self._view.summary(self._now())
        self._told, self._told_at, self._told_release = gist(summary), self._now(), barrier.opened
        present = self._view.progress.present
        fields = {"ready": barrier.opened, "present": present, "size": barrier.size}
        log.info("%s", summary, extra={"fields": fields})
