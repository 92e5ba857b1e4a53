"""The log: the summary when it changes, and ever more rarely while the wait goes on."""

import asyncio
import logging
from collections.abc import Callable

from sidecar.core.diagnosis import history_text
from sidecar.core.participant import Participant
from sidecar.core.view import View
from sidecar.wait_client import gist
from sidecar.watch.intervals import Budget

log = logging.getLogger("muster")

_FIRST_REMINDER, _LAST_REMINDER = 30.0, 900.0


class SummaryLog:
    def __init__(self, pod: Participant, view: View, now: Callable[[], float]) -> None:
        self._pod, self._view, self._now = pod, view, now
        self._lines = Budget(1 / 60, 30, now)  # a flapping peer must not fill the disk
        self._told, self._told_at, self._told_release = "", 0.0, False
        self._told_failure: object = None
        self._warnings: set[str] = set()

    async def keep(self) -> None:
        pod, reminder = self._pod, _FIRST_REMINDER
        while True:
            await asyncio.sleep((1.0 if self._told_release else 0.5) + pod.size / 1000)
            self.tell_news()
            if gist(self._view.snapshot(self._now()).summary) != self._told and self._lines.take():
                reminder = _FIRST_REMINDER
                self._write()
            elif not pod.whole and self._now() - self._told_at >= reminder:
                reminder = min(reminder * 2, _LAST_REMINDER)
                self._write()

    def tell_news(self) -> None:
        if self._pod.released and not self._told_release:
            self._write()

    def tell_failure(self) -> None:
        """At once, and whatever the budget of lines: the pod may be about to end."""
        history, restarts = self._pod.history, self._pod.role.restarts
        if not history.failures:
            return
        last = history.failures[-1]
        news = (history.failure_count, last.rank, history.given_up)
        if news != self._told_failure:
            self._told_failure = news
            log.warning(
                "%s",
                history_text.failure(last)
                if restarts is None
                else history_text.attempt(history, restarts),
            )

    def _write(self) -> None:
        pod, seen = self._pod, self._view.snapshot(self._now())
        self._told, self._told_at, self._told_release = (
            gist(seen.summary),
            self._now(),
            pod.released,
        )
        fields = {"ready": pod.released, "present": seen.progress.present, "size": pod.size}
        log.info("%s", seen.summary, extra={"fields": fields})
        for warning in seen.progress.warnings:  # the summary may have had no room for it
            is_unsaid = warning.hint not in seen.summary and warning.what not in self._warnings
            if is_unsaid and len(self._warnings) < 32:
                self._warnings.add(warning.what)
                log.warning("%s (%s)", warning.what, warning.hint)
