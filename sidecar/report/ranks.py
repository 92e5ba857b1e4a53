"""Each rank's state. The page, `muster status` and `/peers` all show what is derived here."""

from typing import NamedTuple

from sidecar.messages.stalls import WaitingKind
from sidecar.messages.states import AbsenceReason, Cause, Phase
from sidecar.messages.status import RankStatus
from sidecar.report import history_text
from sidecar.report.view import Snapshot

_MARKS = {
    Cause.DISAGREE: "disagrees",
    Cause.HELD_TWICE: "held_twice",
    Cause.PREFLIGHT: "warning",
    Cause.STALL: "suspect",
}
# In a stall every rank is stalled, and after a failure every rank ends, which singles out none.
_NO_TROUBLE = ("ready", "finished", "unknown", "stalled", "ended")


class State(NamedTuple):
    word: str
    since: float | None = None  # On the clock of the snapshot. It is None if nothing is wrong.
    note: str = ""

    @property
    def is_trouble(self) -> bool:
        return self.word not in _NO_TROUBLE


def state_of(rank: int, seen: Snapshot) -> State:
    status, crash = seen.ranks[rank], history_text.crash(seen.pod.history)
    if crash and crash.named and crash.rank == rank:
        return State("failed", seen.clock - (seen.wall - crash.when), crash.how)
    if seen.has_finished(rank):
        return State("finished")
    has_exited = crash and status.cause in (Cause.COMMAND, Cause.LEAVING)
    if seen.is_over or has_exited or _phase(status) is Phase.GIVEN_UP:
        return State("ended")
    if status.cause is Cause.STOPPING or _phase(status) is Phase.STOPPING:
        return State("stopping", status.since, status.note)
    if status.cause:
        return State(status.cause.reason.value, status.since, status.note)
    return _of_a_present_rank(rank, status, seen)


def _of_a_present_rank(rank: int, status: RankStatus, seen: Snapshot) -> State:
    if seen.was_stalled:
        return State("unknown", note="the group was stalled when the leader was last heard")
    if (stall := seen.group.stall) and status.mark is not Cause.STALL:
        return State("stalled", stall.since)
    waiting = seen.group.waiting
    if waiting and rank in waiting.ranks and status.mark is not Cause.STALL:
        word = "slow" if waiting.kind is WaitingKind.SLOW else "awaited"
        return State(word, waiting.since, waiting.detail)
    if status.mark:
        return State(_MARKS[status.mark], status.since, status.note)
    return State("ready")


def _phase(status: RankStatus) -> Phase | None:
    """The phase of a rank that no longer answers is out of date."""
    reason = status.cause.reason if status.cause else None
    return status.phase if reason in (None, AbsenceReason.BLOCKED, AbsenceReason.LEAVING) else None
