"""The log: the summary when it changes, and ever more rarely while something stays wrong."""

import asyncio
import logging
from dataclasses import asdict

from sidecar.messages.stalls import WaitingKind
from sidecar.messages.states import Phase
from sidecar.report import history_text, record
from sidecar.report.view import Snapshot
from sidecar.runtime.driver import Driver
from sidecar.runtime.intervals import RateLimit
from sidecar.text import ranks_in, who

log = logging.getLogger("muster")

_FIRST_REMINDER, _LAST_REMINDER = 30.0, 900.0
_MOST_WARNINGS = 32


class SummaryLog:
    def __init__(self, driver: Driver, group: str) -> None:
        self._pod, self._view, self._now = driver.participant, driver.view, driver.now
        self._group = group
        self._lines = RateLimit(1 / 60, 30, driver.now)  # a flapping peer must not fill the disk
        self._told, self._told_at, self._told_release = "", 0.0, False
        self._told_failure: object = None
        self._told_stall = ""
        self._recorded_round = -1
        self._warnings: set[str] = set()

    async def keep(self) -> None:
        pod, reminder = self._pod, _FIRST_REMINDER
        while True:
            await asyncio.sleep((1.0 if self._told_release else 0.5) + pod.size / 1000)
            self.tell_news()
            seen = self._view.snapshot(self._now())
            is_wrong = not pod.whole or seen.group.stall or seen.group.waiting
            if seen.timeless_summary != self._told and self._lines.take():
                reminder = _FIRST_REMINDER
                self._write(seen)
            elif is_wrong and self._now() - self._told_at >= reminder:
                reminder = min(reminder * 2, _LAST_REMINDER)
                self._write(seen)

    def tell_news(self) -> None:
        if self._pod.released and not self._told_release:
            self._write(self._view.snapshot(self._now()))

    def tell_failure(self) -> None:
        """Write it at once, whatever the budget of lines, because the pod may be about to end."""
        history, restarts = self._pod.history, self._pod.options.restarts
        stall = self._pod.inquiry.stall
        if stall and stall.what != self._told_stall:  # A restart would soon hide its stacks.
            self._write(self._view.snapshot(self._now()))
        for last in history.failures[-1:]:
            news = (history.failure_count, last.rank, last.how, history.given_up)
            if news != self._told_failure:
                self._told_failure, what = news, history_text.failure(last)
                if restarts is not None:
                    what = history_text.attempt(history, restarts, self._pod.giving_up)
                log.warning("%s%s", what, history_text.repeat(history))
        if self._pod.phase is Phase.GIVEN_UP:  # The pods of a StatefulSet stay.
            self.tell_record()

    def tell_record(self) -> None:
        pod, now = self._pod, self._now()
        if pod.history.round != self._recorded_round and record.is_ours_to_log(pod.facts(), now):
            self._recorded_round, seen = pod.history.round, self._view.snapshot(now)
            kept = record.record(seen, self._group)
            log.info("%s", record.sentence(kept, seen), extra={"fields": {"record": asdict(kept)}})

    def _write(self, seen: Snapshot) -> None:
        pod, stall = self._pod, seen.group.stall
        if self._told_stall and not stall and seen.whole and not pod.history.has_failed:
            log.info("the group is making progress again")
        self._told, self._told_at = seen.timeless_summary, self._now()
        self._told_release = pod.released
        fields = {"ready": pod.released, "present": seen.group.present, "size": pod.size}
        is_alone = seen.group.waiting and seen.group.waiting.kind is WaitingKind.ALONE
        level = logging.WARNING if stall or is_alone else logging.INFO
        log.log(level, "%s", seen.summary, extra={"fields": fields})
        if stall and stall.what != self._told_stall and pod.rank == 0:
            self._write_stacks()
        self._told_stall = stall.what if stall else ""
        for warning in seen.group.warnings:
            is_untold = warning not in seen.explained and warning.what not in self._warnings
            if is_untold and len(self._warnings) < _MOST_WARNINGS:
                self._warnings.add(warning.what)
                log.warning("%s (%s)", warning.what, warning.hint)

    def _write_stacks(self) -> None:
        """The log still has them after the stall has ended."""
        for group in self._view.rank_table().stacks:
            frames = f": {' < '.join(group.stack)}" if group.stack else ""
            log.warning("%s: %s%s", who(ranks_in(group.ranks), most=12), group.what, frames)
