"""The sidecar's side of its liveness probe, by which it publishes Events without any rights.

An answer with status 300 passes the probe, and the kubelet makes an Event of its text. A probe is
held for most of its period, so that news goes out before a controller can delete the pod.

Anyone may call. Each address is told every line once, so nobody can take the kubelet's away.
"""

import os

from sidecar.report.events import Events
from sidecar.runtime.driver import Driver
from sidecar.runtime.long_polls import Caller, LongPolls, Visitors

# A manifest sets this beside the probe: the seconds for which a wait is still ordinary.
EXPLAIN_AFTER = "MUSTER_EXPLAIN_AFTER"
FIRST_PROBE, PERIOD = 10, 5  # These are the probe's `initialDelaySeconds` and `periodSeconds`.

_HOLD, _LATE = PERIOD - 0.3, 0.7
_EARLY = 1.5  # The kubelet counts its delay from a whole second before this process began.
_SETTLING = 0.8  # In this time, earlier evidence may still name another rank.
_TO_NOTICE_AN_EXIT = 3.0  # Until then the kubelet still probes, and warns if nobody answers.
_MOST_CALLERS = 64


class Kubelet:
    def __init__(self, driver: Driver, visitors: Visitors) -> None:
        self._pod, self._view, self._now = driver.participant, driver.view, driver.now
        self._visitors = visitors
        self._events, self._held = Events(), LongPolls(_MOST_CALLERS)
        self._told_until: dict[str, float] = {}
        self._started, self._is_deleted = driver.now(), False
        self._noted: object = None
        patience = os.environ.get(EXPLAIN_AFTER, "")
        self._ordinary_wait = float(patience) if patience.isdecimal() else float("inf")
        if patience:
            visitors.expect("kubelet", FIRST_PROBE + PERIOD + _LATE, self._awaits_first_probe)

    def update(self) -> None:
        pod, waiter = self._pod, self._pod.supervision.waiter
        self._is_deleted |= bool(waiter and waiter.terminated)
        news = pod.history.failures, pod.history.given_up, pod.stall, pod.leaving
        if news != self._noted:
            self._noted = news
            self._events.note_failures(pod.facts(), self._now())
            self._held.wake()

    async def answer(self, address: str, caller: Caller, waited: float) -> str:
        """The text of an Event, if there is one. `waited` is 0 unless a waiter is being held."""
        if address not in self._told_until and len(self._told_until) >= _MOST_CALLERS:
            return ""
        called, told = self._now(), self._told_until.setdefault(address, -1.0)
        self._visitors.expect(address, PERIOD + _LATE, lambda: self._is_owed(address, called))
        if waited > self._ordinary_wait:
            self._events.note_wait(self._view.snapshot(called), called)
        while not self._pod.leaving:
            settled = [line.written + _SETTLING for line in self._events.since(told)]
            left = min([called + _HOLD, *settled]) - self._now()
            if left < 0.002 or self._held.full:
                break
            if not await self._held.hold(caller, left):
                return ""
        lines = self._events.since(told)
        self._told_until[address] = max((line.written for line in lines), default=told)
        return " | ".join(line.text for line in lines)  # kubectl shows only the first line.

    def _awaits_first_probe(self) -> bool:
        """After a failure every pod stays, because the first to end gets the others deleted."""
        is_imminent = self._now() - self._started > FIRST_PROBE - _EARLY - _TO_NOTICE_AN_EXIT
        is_wanted = is_imminent or bool(self._pod.history.failures)
        return is_wanted and not self._told_until and self._will_probe()

    def _is_owed(self, address: str, called: float) -> bool:
        is_imminent = self._now() - called > PERIOD - _TO_NOTICE_AN_EXIT
        has_news = bool(self._events.since(self._told_until[address]))
        return (has_news or is_imminent) and self._will_probe()

    def _will_probe(self) -> bool:
        """Probes go on while a pod ends by itself, but stop when it is deleted or fails early."""
        return bool(self._pod.state.launch) and not self._is_deleted
