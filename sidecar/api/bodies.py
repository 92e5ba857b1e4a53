"""The JSON that users get. Fields may be added, and never renamed or removed."""

from dataclasses import dataclass

from sidecar.core.causes import Reason
from sidecar.core.messages import Roll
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


@dataclass(slots=True)
class Refusal:
    detail: str


def ready(sidecar: Sidecar, is_ready: bool) -> Ready:
    barrier, view = sidecar.barrier, sidecar.view
    return Ready(
        is_ready,
        view.progress.present,
        barrier.size,
        view.summary(sidecar.now()),
        barrier.rank,
        barrier.latch.incarnation,
        sidecar.state_dir.mark if sidecar.state_dir else "",
        barrier.has_waiter and not barrier.opened,
    )


async def peers(sidecar: Sidecar, problems_only: bool) -> Peers:
    roll, rolls_now = await sidecar.peer_list.take(sidecar.now())
    barrier, view, now = sidecar.barrier, sidecar.view, sidecar.now()
    progress, last = view.progress, view.progress.last_arrival
    return Peers(
        rank=barrier.rank,
        size=barrier.size,
        released=barrier.opened,
        whole=barrier.whole,
        present=progress.present,
        summary=view.summary(now),
        waited_seconds=round(barrier.waited(now), 3),
        problems=[
            Problem(f.what, f.hint, _span(f.since, view.clock(now))) for f in progress.findings
        ],
        last_arrival=LastArrival(last.rank, last.lag, last.node or None) if last else None,
        local_addresses=[LocalAddress(*entry) for entry in network.interfaces()],
        peers=_rows(sidecar, roll, rolls_now, problems_only),
    )


def _rows(sidecar: Sidecar, roll: Roll, now: float, problems_only: bool) -> list[Peer]:
    first = min((s.arrived for s in roll.standings if s.arrived is not None), default=0.0)
    return [
        Peer(
            rank=rank,
            host=sidecar.settings.roster[rank].host,
            address=standing.address or None,
            ready=standing.cause is None,
            reason=standing.cause.reason if standing.cause else None,
            detail=standing.detail or None,
            node=standing.node or None,
            for_seconds=_span(standing.since, now) if standing.cause else None,
            arrived_seconds=None if standing.arrived is None else _span(first, standing.arrived),
        )
        for rank, standing in enumerate(roll.standings)
        if standing.cause or not problems_only
    ]


def _span(start: float, end: float) -> float:
    return round(max(0.0, end - start), 3)
