"""The JSON that users get. Fields may be added, and never renamed or removed."""

from dataclasses import dataclass

from sidecar import __version__
from sidecar.messages.stalls import StackGroup, Stacks, StallCause, WaitingKind
from sidecar.messages.states import AbsenceReason, Phase
from sidecar.messages.status import Problem
from sidecar.probes import network
from sidecar.report import history_text, overview, record
from sidecar.report.overview import FirstFailure, Headline, TimelineEntry, age, state_of
from sidecar.report.summary import current_hint
from sidecar.report.view import Snapshot
from sidecar.roster import Roster
from sidecar.runtime.sidecar import Sidecar
from sidecar.text import ranks_in, who


@dataclass(slots=True)
class Ready:
    ready: bool
    present: int
    size: int
    summary: str
    timeless_summary: str  # the summary without its running times
    rank: int
    incarnation: str  # with `state_dir_mark`, lets a waiter check that this is its own sidecar
    state_dir_mark: str
    waiter: bool  # whether a `muster wait` is being held
    needs_connection: bool  # only a waiter on the pod's socket will do
    leader_gone: bool  # the launch environment would point at a leader that is not there
    waited_seconds: float


@dataclass(slots=True)
class PeerEntry:
    rank: int
    host: str
    address: str | None
    ready: bool
    reason: AbsenceReason | None
    detail: str | None
    node: str | None
    for_seconds: float | None  # how long it has not been ready
    arrived_seconds: float | None  # after the first pod
    phase: Phase | None
    state: str  # the one word to show for it
    trouble: bool  # whether that state singles it out
    state_seconds: float | None  # how long something has been wrong with it
    note: str | None  # what that state rests on, besides `detail`


@dataclass(slots=True)
class LastArrival:
    rank: int
    lag_seconds: float
    node: str | None


@dataclass(slots=True)
class ProblemEntry:
    what: str
    hint: str
    for_seconds: float
    newest_seconds: float | None  # set if some of its ranks got it much later than others
    in_summary: bool  # the summary gives it in full


@dataclass(slots=True)
class StackEntry:
    ranks: list[int]
    who: str  # those ranks, in words
    workers: int
    what: str
    odd: bool  # it is the evidence against the rank that is named
    stack: tuple[str, ...]  # the innermost frame is first


@dataclass(slots=True)
class StallEntry:
    for_seconds: float
    missing: str
    what: str
    cause: StallCause
    ranks: tuple[int, ...]  # empty if the evidence names nobody
    node: str | None
    stacks: list[StackEntry]  # the odd ones first
    more_stacks: int


@dataclass(slots=True)
class WaitingEntry:
    kind: WaitingKind
    ranks: tuple[int, ...]  # those that are waited for; empty if the evidence names nobody
    for_seconds: float
    what: str


@dataclass(slots=True)
class LocalAddress:
    address: str
    interface: str


@dataclass(slots=True)
class Peers:
    version: str
    rank: int
    size: int
    released: bool
    whole: bool
    present: int
    summary: str
    timeless_summary: str
    waited_seconds: float
    problems: list[ProblemEntry]
    last_arrival: LastArrival | None
    local_addresses: list[LocalAddress]
    peers: list[PeerEntry]
    phase: Phase
    age_seconds: float
    stale: bool
    leaderless: bool
    more_problems: int
    warnings: list[ProblemEntry]
    more_warnings: int
    warnings_hold: bool  # --preflight strict is holding the release
    attempt: int
    restarts: int | None
    failures: list[FirstFailure]
    stall: StallEntry | None
    waiting: WaitingEntry | None
    stacks: list[StackEntry] | None  # only if they were asked for, and could be had
    more_stacks: int
    headline: Headline
    budget: str | None
    lost_seconds: dict[str, float]
    notices: list[str]
    timeline: list[TimelineEntry]


def ready(sidecar: Sidecar, is_ready: bool) -> Ready:
    pod, seen = sidecar.participant, sidecar.view.snapshot(sidecar.now())
    return Ready(
        is_ready,
        seen.group.present,
        pod.size,
        seen.summary,
        seen.timeless_summary,
        pod.rank,
        pod.state.incarnation,
        sidecar.state_dir.mark if sidecar.state_dir else "",
        waiter=sidecar.holds_a_waiter,
        needs_connection=sidecar.settings.needs_command,
        leader_gone=pod.released and pod.leader_is_gone,
        waited_seconds=round(pod.state.waited(sidecar.now()), 3),
    )


def peers(
    seen: Snapshot, roster: Roster, problems_only: bool = False, stacks: Stacks | None = None
) -> Peers:
    pod, group, last = seen.pod, seen.group, seen.group.last_arrival
    return Peers(
        version=__version__,
        rank=pod.rank,
        size=pod.size,
        released=pod.released,
        whole=seen.whole,
        present=group.present,
        summary=seen.summary,
        timeless_summary=seen.timeless_summary,
        waited_seconds=round(pod.state.waited(seen.wall - pod.options.epoch), 3),
        # One with no hint needs nothing done, as when ranks have finished.
        problems=[_problem(problem, seen) for problem in seen.problems if problem.hint],
        last_arrival=LastArrival(last.rank, last.lag, last.node or None) if last else None,
        local_addresses=[LocalAddress(*entry) for entry in network.interfaces()],
        peers=_rows(roster, seen, problems_only),
        phase=pod.phase,
        age_seconds=round(seen.age, 3),
        stale=seen.stale,
        leaderless=seen.leaderless,
        more_problems=group.more + len(group.findings) - len(seen.problems),
        warnings=[_problem(warning, seen) for warning in seen.warnings],
        more_warnings=group.more_warnings + len(group.warnings) - len(seen.warnings),
        warnings_hold=group.warnings_hold,
        attempt=pod.history.attempt,
        restarts=pod.options.restarts,
        failures=overview.first_failures(seen),
        stall=_stall(seen),
        waiting=_waiting(seen),
        stacks=[_stack(each) for each in stacks.groups] if stacks else None,
        more_stacks=stacks.more_groups if stacks else 0,
        headline=overview.headline(seen),
        budget=history_text.budget(pod) or None,
        lost_seconds=record.lost_seconds(seen),
        notices=overview.notices(seen),
        timeline=overview.timeline(seen),
    )


def _problem(problem: Problem, seen: Snapshot) -> ProblemEntry:
    newest = problem.newest_since
    return ProblemEntry(
        problem.what,
        current_hint(problem, len(seen.ranks), seen.clock),
        age(problem.since, seen.clock),
        None if newest is None else age(newest, seen.clock),
        problem in seen.explained,
    )


def _rows(roster: Roster, seen: Snapshot, problems_only: bool) -> list[PeerEntry]:
    first = min((each.arrived for each in seen.ranks if each.arrived is not None), default=0.0)
    return [
        PeerEntry(
            rank=rank,
            host=roster[rank].host,
            address=status.address or None,
            ready=status.cause is None,
            reason=status.cause.reason if status.cause else None,
            detail=status.detail or None,
            node=status.node or None,
            for_seconds=age(status.since, seen.clock) if status.cause else None,
            arrived_seconds=None if status.arrived is None else age(first, status.arrived),
            phase=status.phase,
            state=state.word,
            trouble=state.is_trouble,
            state_seconds=None if state.since is None else age(state.since, seen.clock),
            note=state.note or None,
        )
        for rank, status in enumerate(seen.ranks)
        if status.cause or not problems_only
        for state in [state_of(rank, seen)]
    ]


def _stall(seen: Snapshot) -> StallEntry | None:
    if not (stall := seen.group.stall) or not seen.table:
        return None
    return StallEntry(
        age(stall.since, seen.clock),
        stall.missing,
        stall.what,
        stall.cause,
        stall.ranks,
        stall.node or None,
        [_stack(group) for group in seen.table.stacks],
        stall.more_groups,
    )


def _waiting(seen: Snapshot) -> WaitingEntry | None:
    if not (waiting := seen.group.waiting):
        return None
    lasted = age(waiting.since, seen.clock)
    return WaitingEntry(waiting.kind, waiting.ranks, lasted, waiting.text(seen.clock))


def _stack(group: StackGroup) -> StackEntry:
    ranks = ranks_in(group.ranks)
    return StackEntry(ranks, who(ranks, most=12), group.workers, group.what, group.odd, group.stack)
