"""What a pod knows of one rank that it watches."""

from collections.abc import Hashable, Iterable, Sequence

from sidecar.core.presence import Observation
from sidecar.messages.causes import Cause
from sidecar.messages.wire import Blocker, Report

GOODBYE = "goodbye"


class Onsets:
    """When each thing that is now true of a rank was first seen, so that each has its own age."""

    __slots__ = ("_began", "_is_ready", "unready_since")

    def __init__(self, now: float) -> None:
        self.unready_since = now  # when it was last ready, whatever has been wrong since
        self._began: dict[Hashable, float] = {}
        self._is_ready = False

    def note(
        self, faults: Sequence[Blocker | Cause], facts: Iterable[Hashable], now: float
    ) -> None:
        """A fault keeps the rank from being ready. A fact, such as a warning, does not."""
        if faults and self._is_ready:
            self.unready_since = now
        self._is_ready = not faults
        self._began = {key: self._began.get(key, now) for key in (*map(_key, faults), *facts)}

    def of(self, thing: Hashable) -> float:
        return self._began.get(_key(thing), self.unready_since)


class Peer:
    __slots__ = (
        *("address", "arrived", "calling", "cause", "detail", "heard", "lost_at", "onsets"),
        *("port_is_open", "report", "since", "skew", "started", "twin_since"),
    )

    def __init__(self, now: float) -> None:
        self.since = now  # when its cause last changed, or another pod took its place
        self.onsets = Onsets(now)
        self.cause: Cause | None = Cause.UNKNOWN
        self.address = self.detail = ""
        self.calling = False
        self.twin_since: float | None = None  # a second pod has claimed its rank since then
        self.skew = 0
        self.report: Report | None = None  # the last one, even if the peer has gone since
        self.started = 0.0  # its time 0, on our clock
        self.heard = 0.0
        self.lost_at: float | None = None  # when it stopped answering; None while it answers
        self.arrived: float | None = None
        self.port_is_open: bool | None = None  # its spare port; None until it has been tried

    @property
    def answers(self) -> bool:
        return self.report is not None and self.lost_at is None

    @property
    def said_goodbye(self) -> bool:
        return self.report is not None and self.report.leaving

    def is_news(self, seen: Observation) -> bool:
        report = seen.answer.report if seen.answer else self.report
        return (
            (seen.address, seen.detail, seen.calling) != (self.address, self.detail, self.calling)
            or _cause(seen, report) != self.cause
            or (seen.answer is not None) != self.answers
            or seen.twin != (self.twin_since is not None)
            or abs(seen.skew - self.skew) > 1
            or report != self.report
        )

    def update(self, seen: Observation, now: float) -> None:
        first_look = self.cause is Cause.UNKNOWN
        if seen.answer:
            report = seen.answer.report
            if self.report and self.report.incarnation != report.incarnation:
                self.arrived = self.port_is_open = None
                self.since = now
            self.report, self.lost_at = report, None
        elif self.answers:
            self.lost_at = now
        cause = _cause(seen, self.report)
        if cause != self.cause and not (first_look and cause):
            self.since = now
        self.cause, self.address, self.detail = cause, seen.address, seen.detail
        self.calling, self.skew = seen.calling, seen.skew
        if seen.twin != (self.twin_since is not None):
            self.twin_since = now if seen.twin else None
        if self.arrived is None and cause is None and not (self.report and self.report.blockers):
            self.arrived = now
            if first_look and self.report:  # it was there before we were
                self.arrived = min(now, self.started + (self.report.arrived or 0.0))
        self._note_onsets(now)

    def _note_onsets(self, now: float) -> None:
        report = self.report
        if self.cause or not report:
            self.onsets.note([self.cause or Cause.UNKNOWN], [GOODBYE] * self.said_goodbye, now)
            return
        faults = report.blockers + report.not_listening if report.opened else report.blockers
        links = [(link.rank, link.cause) for link in report.links]
        facts = [report.leader, report.digests, *report.evidence, *report.flaws]
        facts += [Cause.HELD_TWICE] * report.second_leader
        self.onsets.note(faults, (*facts, *links, *report.closed_links), now)


def _key(thing: Hashable) -> Hashable:
    """A check that fails in a new way has still not passed, so the detail does not count."""
    return (thing.cause, thing.subject) if isinstance(thing, Blocker) else thing


def _cause(seen: Observation, report: Report | None) -> Cause | None:
    return seen.cause or (Cause.LEAVING if report and report.leaving else None)
