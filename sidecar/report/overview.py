"""What the page and `muster status` draw: each rank's state, this pod's, and the timeline."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sidecar.messages.causes import AbsenceReason, Cause
from sidecar.messages.facts import Facts
from sidecar.messages.phase import Phase
from sidecar.messages.status import GroupStatus, RankStatus
from sidecar.report import history_text
from sidecar.report.view import Snapshot
from sidecar.text import duration

_MARKS = {
    Cause.DISAGREE: "disagrees",
    Cause.HELD_TWICE: "held_twice",
    Cause.PREFLIGHT: "warning",
    Cause.STALL: "suspect",
}
_PHASES = {
    Phase.WAITING: ("Waiting", "blocked"),
    Phase.STOPPING: ("Stopping", "stopping"),
    Phase.FINISHED: ("Finished", "finished"),
    Phase.GIVEN_UP: ("Given up", "given_up"),
    Phase.GONE: ("Shutting down", "leaving"),
}


@dataclass(slots=True)
class Headline:
    """This pod's state in a word or two."""

    text: str
    state: str  # the state of a rank whose colour it takes
    why: str | None = None  # why the group gave up


@dataclass(slots=True)
class TimelineEntry:
    kind: Literal["failure", "replacement", "stall", "warning", "now"]
    label: str
    what: str
    ago_seconds: float
    rank: int | None = None
    hint: str | None = None


def rank_state(rank: RankStatus, group: GroupStatus) -> str:
    reason = rank.cause.reason if rank.cause else None
    answers = reason in (None, AbsenceReason.BLOCKED, AbsenceReason.LEAVING)
    if answers and rank.phase in (Phase.FINISHED, Phase.STOPPING, Phase.GIVEN_UP):
        return rank.phase.value
    if reason:
        return reason.value
    if group.stall and rank.mark is not Cause.STALL:
        return "stalled"
    return _MARKS.get(rank.mark, "warning") if rank.mark else "ready"


def headline(pod: Facts, seen: Snapshot) -> Headline:
    if why := pod.giving_up:
        return Headline("Given up" if pod.history.given_up else "Giving up", "given_up", why)
    if pod.phase is not Phase.RELEASED:
        return Headline(*_PHASES[pod.phase])
    if seen.group.stall:
        return Headline("Stalled", "suspect")
    harmless = (None, Cause.FINISHED, Cause.UNKNOWN)
    if not seen.whole and any(rank.cause not in harmless for rank in seen.ranks):
        return Headline("Released, no longer whole", "leaving")
    return Headline("Released", "ready")


def notices(seen: Snapshot) -> list[str]:
    """Why the rest may be incomplete."""
    if not seen.leaderless:
        return []
    if seen.stale:
        fate = f"does not answer, and was last heard {duration(seen.age)} ago"
    else:
        fate = "has finished" if seen.ranks[0].cause is Cause.FINISHED else "is missing"
    return [f"The leader (rank 0) {fate}, so this pod knows only its neighbours."]


def timeline(pod: Facts, seen: Snapshot, now: float) -> list[TimelineEntry]:
    """The oldest first. If anything but a warning has happened, the present comes last."""
    entries = sorted(_past(pod, seen, now), key=lambda entry: -entry.ago_seconds)
    if any(entry.kind != "warning" for entry in entries):
        is_running = pod.supervised and not pod.history.has_failed
        label = f"Attempt {pod.history.attempt}" if is_running else "This pod"
        state = headline(pod, seen)
        what = f"{state.text}: {state.why}" if state.why else state.text
        entries.append(TimelineEntry("now", label, what, 0.0))
    return entries


def _past(pod: Facts, seen: Snapshot, now: float) -> Iterator[TimelineEntry]:
    history, wall, ago = pod.history, pod.role.epoch + now, float("inf")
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
    for warning in seen.group.warnings:
        ago = age(warning.since, seen.clock)
        yield TimelineEntry("warning", "Warning", warning.what, ago, hint=warning.hint)


def age(since: float, now: float) -> float:
    return round(max(0.0, now - since), 3)
