"""What the page and `muster status` draw: this pod's state, each rank's, and the timeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sidecar.messages.stalls import WaitingKind
from sidecar.messages.states import AbsenceReason, Cause, FailureCause, Phase
from sidecar.messages.status import RankStatus
from sidecar.report import history_text
from sidecar.report.view import Snapshot
from sidecar.text import duration

_PHASES = {
    Phase.WAITING: ("Waiting", "blocked"),
    Phase.STOPPING: ("Stopping", "stopping"),
    Phase.FINISHED: ("Finished", "finished"),
    Phase.GIVEN_UP: ("Given up", "failed"),
    Phase.GONE: ("Shutting down", "leaving"),
}
_MARKS = {
    Cause.DISAGREE: "disagrees",
    Cause.HELD_TWICE: "held_twice",
    Cause.PREFLIGHT: "warning",
    Cause.STALL: "suspect",
}
# In a stall every rank is stalled, and after a failure every rank ends, which singles out none.
_NO_TROUBLE = ("ready", "finished", "unknown", "stalled", "ended")


@dataclass(slots=True)
class Headline:
    """This pod's state in a word or two."""

    text: str
    state: str  # the state of a rank whose colour it takes
    why: str | None  # why the group gave up
    count: int
    counted: str  # what that many ranks are: present, finished or ended


@dataclass(slots=True)
class TimelineEntry:
    kind: Literal["failure", "replacement", "stall", "warning", "now"]
    label: str
    what: str
    ago_seconds: float
    rank: int | None = None
    hint: str | None = None


@dataclass(slots=True)
class FirstFailure:
    attempt: int
    rank: int
    node: str | None
    exit_code: int | None
    cause: FailureCause
    what: str
    ago_seconds: float
    named: bool  # false if the evidence names no one rank as the cause


def first_failures(seen: Snapshot) -> list[FirstFailure]:
    return [
        FirstFailure(
            each.attempt,
            each.rank,
            each.node or None,
            each.exit_code,
            each.cause,
            history_text.failure(each),
            age(each.when, seen.wall),
            each.named,
        )
        for each in seen.pod.history.failures
    ]


def headline(seen: Snapshot) -> Headline:
    pod = seen.pod
    count, counted = seen.group.present, "present"
    if pod.phase is Phase.FINISHED:
        count, counted = seen.finished, "finished"
    elif seen.is_over:
        count, counted = pod.size, "ended"
    return Headline(*_this_pod(seen), pod.giving_up or None, count, counted)


def _this_pod(seen: Snapshot) -> tuple[str, str]:
    pod = seen.pod
    if pod.giving_up:
        return "Given up" if pod.history.given_up else "Giving up", "failed"
    if pod.history.has_failed and not pod.supervised and pod.state.down and pod.state.evidence:
        return "Failed", "failed"
    if pod.phase is not Phase.RELEASED:
        return _PHASES[pod.phase]
    if seen.group.stall:
        return "Stalled", "suspect"
    harmless = (None, Cause.FINISHED, Cause.UNKNOWN)
    if not seen.whole and any(rank.cause not in harmless for rank in seen.ranks):
        return "Released, no longer whole", "leaving"
    return "Released", "ready"


def notices(seen: Snapshot) -> list[str]:
    """Why the rest may be incomplete."""
    if not seen.leaderless or seen.is_over or seen.finished == seen.pod.size:
        return []
    if seen.stale:
        fate = f"does not answer, and was last heard {duration(seen.age)} ago"
    else:
        fate = "has finished" if seen.ranks[0].cause is Cause.FINISHED else "is missing"
    return [f"The leader (rank 0) {fate}, so this pod knows only its neighbours."]


def timeline(seen: Snapshot) -> list[TimelineEntry]:
    """The oldest first. If anything but a warning has happened, the present comes last."""
    pod, entries = seen.pod, sorted(_past(seen), key=lambda entry: -entry.ago_seconds)
    if any(entry.kind != "warning" for entry in entries):
        is_running = pod.supervised and not pod.history.has_failed
        label = f"Attempt {pod.history.attempt}" if is_running else "This pod"
        state = headline(seen)
        what = f"{state.text}: {state.why}" if state.why else state.text
        entries.append(TimelineEntry("now", label, what, 0.0))
    return entries


def _past(seen: Snapshot) -> Iterator[TimelineEntry]:
    pod, history, wall, ago = seen.pod, seen.pod.history, seen.wall, float("inf")
    for failure in history.failures:
        # Different pods' clocks dated them, so their order is kept whatever the dates say.
        ago = min(ago, age(failure.when, wall))
        label = f"Attempt {failure.attempt}" if pod.supervised else "Failure"
        rank = failure.rank if failure.named else None
        yield TimelineEntry("failure", label, history_text.failure(failure), ago, rank)
    if new := history.replacement:
        said = history_text.replacement(new)
        what = said.what + said.ending
        yield TimelineEntry("replacement", "Replacement", what, age(new.when, wall), new.rank)
    if stall := seen.group.stall:
        what, rank = f"{stall.missing}; {stall.what}", next(iter(stall.ranks), None)
        yield TimelineEntry("stall", "Stall", what, age(stall.since, seen.clock), rank)
    for warning in seen.warnings:
        ago = age(warning.since, seen.clock)
        yield TimelineEntry("warning", "Warning", warning.what, ago, hint=warning.hint)


def age(since: float, now: float) -> float:
    return round(max(0.0, now - since), 3)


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
