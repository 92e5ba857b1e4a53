"""Turning evidence into the group's history: who failed first, the stalls, and when to give up.

The leader judges, or the members once it has finished. Each method is given the history and
returns the new one.
"""

from collections.abc import Collection, Iterable

from sidecar.core import history as rules
from sidecar.messages.pod_options import PodOptions
from sidecar.messages.wire import Evidence, History
from sidecar.stalls.inquiry import Inquiry


class Judge:
    def __init__(self, options: PodOptions, incarnation: str, silent: Collection[int]) -> None:
        """`silent` always holds the ranks that have stopped answering without a goodbye."""
        self._options, self._incarnation, self._silent = options, incarnation, silent
        self.inquiry = Inquiry(options)
        self.give_up_at: float | None = None

    def record(self, history: History, evidence: Evidence, at: float) -> History:
        when = self._options.epoch + at
        return rules.with_evidence(history, evidence, when, self._incarnation, self._silent)

    def consider(self, history: History, evidence: Evidence, at: float, now: float) -> History:
        """Evidence that may be an echo waits for the inquiry."""
        is_held = self.inquiry.holds(history, evidence, at, now)
        return history if is_held else self.record(history, evidence, at)

    def step(self, history: History, own: Iterable[Evidence], leaving: bool, now: float) -> History:
        stall, options = self.inquiry.stall, self._options
        for evidence in own:
            history = self.consider(history, evidence, evidence.at, now)
        for evidence, at in self.inquiry.step(history, leaving, now):
            history = self.record(history, evidence, at)
        if stall and not self.inquiry.stall:
            history = rules.with_stall(history, options.epoch + stall.since, options.epoch + now)
        if history.given_up or not rules.reason_to_give_up(history, options.restarts):
            self.give_up_at = None
        elif self.give_up_at is None:
            # Earlier evidence gets a moment, because the culprit cannot be corrected afterwards.
            self.give_up_at = now + 0.5 + options.identity.size / 1000
        return history

    def rest(self) -> None:
        """Another pod judges."""
        self.inquiry.rest()
        self.give_up_at = None
