"""The JSON that users get. Fields may be added, and never renamed or removed."""

from dataclasses import dataclass

from sidecar.core.barrier import Phase
from sidecar.core.causes import Cause, Reason
from sidecar.core.diagnosis import history_text, wording
from sidecar.core.progress import Finding
from sidecar.core.view import Snapshot
from sidecar.probes import network
from sidecar.runtime.sidecar import Sidecar


@dataclass(slots=True)
class Ready:
    ready: bool
    present: int
    size: int
    summary: str
    rank: int
    incarnation: str  # with `state_dir_mark`, lets a waiter check that this is its own sidecar
    state_dir_mark: str
    waiter: bool  # whether a `muster wait` is being held
    needs_connection: bool  # only a waiter on the pod's socket will do
    leader_gone: bool  # the launch environment would point at a leader that is not there


@dataclass(slots=True)
class Peer:
    rank: int
    host: str
    address: str | None
    ready: bool
    reason: Reason | None
    detail: str | None
    node: str | None
    for_seconds: float | None  # how long it has not been ready
    arrived_seconds: float | None  # after the first pod
    phase: Phase | None


@dataclass(slots=True)
class LastArrival:
    rank: int
    lag_seconds: float
    node: str | None


@dataclass(slots=True)
class Problem:
    what: str
    hint: str
    for_seconds: float


@dataclass(slots=True)
class FirstFailure:
    attempt: int
    rank: int
    node: str | None
    exit_code: int | None
    what: str
    ago_seconds: float


@dataclass(slots=True)
class LocalAddress:
    address: str
    interface: str


@dataclass(slots=True)
class Peers:
    rank: int
    size: int
    released: bool
    whole: bool
    present: int
    summary: str
    waited_seconds: float
    problems: list[Problem]
    last_arrival: LastArrival | None
    local_addresses: list[LocalAddress]
    peers: list[Peer]
    phase: Phase
    age_seconds: float
    stale: bool
    leaderless: bool
    more_problems: int
    warnings: list[Problem]
    attempt: int
    restarts: int | None
    failures: list[FirstFailure]


@dataclass(slots=True)
class Refusal:
    detail: str


def ready(sidecar: Sidecar, is_ready: bool) -> Ready:
    pod, seen = sidecar.barrier, sidecar.view.snapshot(sidecar.now())
    return Ready(
        is_ready,
        seen.progress.present,
        pod.size,
        seen.summary,
        pod.rank,
        pod.state.incarnation,
        sidecar.state_dir.mark if sidecar.state_dir else "",
        waiter=not pod.released
        and not pod.state.went_on
        and (sidecar.waiters.any_held or (pod.command.locked and not pod.command.waiter)),
        needs_connection=sidecar.settings.needs_command,
        leader_gone=pod.released and pod.leader_is_gone,
    )


async def peers(sidecar: Sidecar, problems_only: bool) -> Peers:
    seen, pod, now = await sidecar.peer_list.take(), sidecar.barrier, sidecar.now()
    progress, last, wall = seen.progress, seen.progress.last_arrival, pod.role.epoch + now
    return Peers(
        rank=pod.rank,
        size=pod.size,
        released=pod.released,
        whole=seen.whole,
        present=progress.present,
        summary=seen.summary,
        waited_seconds=round(pod.waited(now), 3),
        problems=[_problem(f, seen) for f in progress.findings if f.cause is not Cause.FINISHED],
        last_arrival=LastArrival(last.rank, last.lag, last.node or None) if last else None,
        local_addresses=[LocalAddress(*entry) for entry in network.interfaces()],
        peers=_rows(sidecar, seen, problems_only),
        phase=pod.phase,
        age_seconds=round(seen.age, 3),
        stale=seen.stale,
        leaderless=seen.leaderless,
        more_problems=progress.more,
        warnings=[_problem(warning, seen) for warning in progress.warnings],
        attempt=pod.history.attempt,
        restarts=pod.role.restarts,
        failures=[
            FirstFailure(
                f.attempt,
                f.rank,
                f.node or None,
                f.exit_code,
                history_text.failure(f),
                _span(f.when, wall),
            )
            for f in pod.history.failures
        ],
    )


def _problem(finding: Finding, seen: Snapshot) -> Problem:
    hint = wording.current_hint(finding, seen.clock)
    return Problem(finding.what, hint, _span(finding.since, seen.clock))


def _rows(sidecar: Sidecar, seen: Snapshot, problems_only: bool) -> list[Peer]:
    first = min((s.arrived for s in seen.standings if s.arrived is not None), default=0.0)
    return [
        Peer(
            rank=rank,
            host=sidecar.settings.roster[rank].host,
            address=standing.address or None,
            ready=standing.cause is None,
            reason=standing.cause.reason if standing.cause else None,
            detail=standing.detail or None,
            node=standing.node or None,
            for_seconds=_span(standing.since, seen.clock) if standing.cause else None,
            arrived_seconds=None if standing.arrived is None else _span(first, standing.arrived),
            phase=standing.phase,
        )
        for rank, standing in enumerate(seen.standings)
        if standing.cause or not problems_only
    ]


def _span(start: float, end: float) -> float:
    return round(max(0.0, end - start), 3)
