"""What a pod knows of one rank that it watches."""

from dataclasses import dataclass

from sidecar.core.causes import Cause
from sidecar.core.messages import Report
from sidecar.core.presence import Observation


@dataclass(slots=True)
class Peer:
    since: float  # when its cause, or whether it is clear, last changed
    unready_since: float  # when it last stopped being clear, whatever the causes since
    cause: Cause | None = Cause.UNKNOWN
    address: str = ""
    detail: str = ""
    calling: bool = False
    twin_since: float | None = None
    skew: int = 0
    report: Report | None = None  # the last one, even if the peer has gone since
    started: float = 0.0  # its time 0, on our clock
    heard: float = 0.0
    lost_at: float | None = None  # when it stopped answering; None while it answers
    arrived: float | None = None
    port_is_open: bool | None = None  # its spare port; None until tried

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
            self.report, self.lost_at = report, None
        elif self.answers:
            self.lost_at = now
        cause = _cause(seen, self.report)
        if cause != self.cause and not first_look:
            self.since = now
        self.cause, self.address, self.detail = cause, seen.address, seen.detail
        self.calling, self.skew = seen.calling, seen.skew
        if seen.twin != (self.twin_since is not None):
            self.twin_since = now if seen.twin else None
        if self.arrived is None and cause is None and not (self.report and self.report.blockers):
            self.arrived = now
            if first_look and self.report:  # it was there before we were
                self.arrived = min(now, self.started + (self.report.arrived or 0.0))


def _cause(seen: Observation, report: Report | None) -> Cause | None:
    return seen.cause or (Cause.LEAVING if report and report.leaving else None)
