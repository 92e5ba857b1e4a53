"""The ranks that a pod watches, and how each look changes what it knows of them."""

from collections.abc import Hashable, Iterable, Sequence

from sidecar.messages.facts import GOODBYE, Onsets, Peer
from sidecar.messages.observation import Observation
from sidecar.messages.pod_options import PodOptions
from sidecar.messages.states import Cause
from sidecar.messages.wire import Blocker, Report
from sidecar.neighbours import tests_ports


class Peers(dict[int, Peer]):
    """By rank. The sets spare the leader a walk over every rank at each change."""

    def __init__(self, options: PodOptions, now: float) -> None:
        super().__init__({rank: Peer(now, Onsets(now)) for rank in options.watched})
        self.awaited = set(options.watched)  # This pod still waits for these.
        self.silent: set[int] = set()  # These have stopped answering without a goodbye.
        self.running: dict[int, float] = {}  # Since when each is known to be released.
        self.closed_links: tuple[int, ...] = ()  # Their spare ports cannot be reached.
        self.losses = 0  # How often one has vanished after the release.
        # The leader watches every rank, but tests the ports of only the lowest.
        tested = (rank for rank in options.watched[:32] if tests_ports(options.identity.rank, rank))
        self._port_tested = {rank: self[rank] for rank in tested}

    def note_port(self, rank: int, is_open: bool | None) -> None:
        """None means that it has yet to be tried."""
        self[rank].port_is_open = is_open
        tested = self._port_tested.items()
        self.closed_links = tuple(rank for rank, peer in tested if peer.port_is_open is False)

    @property
    def has_untried_port(self) -> bool:
        return any(
            peer.port_is_open is None and peer.report and peer.report.spare_port and not peer.cause
            for peer in self._port_tested.values()
        )

    def is_news(self, rank: int, seen: Observation) -> bool:
        return _differs(self[rank], seen) or seen.runs != (rank in self.running)

    def take(self, rank: int, seen: Observation, was_released: bool, now: float) -> None:
        peer = self[rank]
        was_present = peer.cause is None
        old, new = peer.report, seen.answer and seen.answer.report
        if old and new and old.incarnation != new.incarnation:
            peer.arrived, peer.since = None, now
            self.note_port(rank, None)
        _update(peer, seen, now)
        if seen.runs:
            self.running.setdefault(rank, now)
        else:
            self.running.pop(rank, None)
        vanished = peer.lost_at is not None and not peer.said_goodbye
        (self.silent.add if vanished else self.silent.discard)(rank)
        self.losses += bool(was_released and was_present and peer.cause and not peer.said_goodbye)


def _differs(peer: Peer, seen: Observation) -> bool:
    report = seen.answer.report if seen.answer else peer.report
    return (
        (seen.address, seen.detail, seen.calling) != (peer.address, peer.detail, peer.calling)
        or _cause(seen, report) != peer.cause
        or (seen.answer is not None) != peer.answers
        or seen.twin != (peer.twin_since is not None)
        or abs(seen.skew - peer.skew) > 1
        or report != peer.report
    )


def _update(peer: Peer, seen: Observation, now: float) -> None:
    first_look = peer.cause is Cause.UNKNOWN
    if seen.answer:
        peer.report, peer.lost_at = seen.answer.report, None
    elif peer.answers:
        peer.lost_at = now
    cause = _cause(seen, peer.report)
    if cause != peer.cause and not (first_look and cause):
        peer.since = now
    peer.cause, peer.address, peer.detail = cause, seen.address, seen.detail
    peer.calling, peer.skew = seen.calling, seen.skew
    if seen.twin != (peer.twin_since is not None):
        peer.twin_since = now if seen.twin else None
    if peer.arrived is None and cause is None and not (peer.report and peer.report.blockers):
        peer.arrived = now
        if first_look and peer.report:  # It was there before we were.
            peer.arrived = min(now, peer.started + (peer.report.arrived or 0.0))
    peer.onsets = _onsets(peer, now)


def noted(
    old: Onsets, faults: Sequence[Blocker | Cause], facts: Iterable[Hashable], now: float
) -> Onsets:
    """A fault keeps the rank from being ready. A fact, such as a warning, does not."""
    began = {key: old.began.get(key, now) for key in (*map(Onsets.key, faults), *facts)}
    return Onsets(now if faults and old.is_ready else old.unready_since, not faults, began)


def _onsets(peer: Peer, now: float) -> Onsets:
    report = peer.report
    if peer.cause or not report:
        return noted(peer.onsets, [peer.cause or Cause.UNKNOWN], [GOODBYE] * peer.said_goodbye, now)
    links = [(link.rank, link.cause) for link in report.links]
    facts = [report.leader, report.digests, *report.evidence, *report.flaws]
    facts += [Cause.HELD_TWICE] * report.second_leader
    return noted(peer.onsets, report.faults, (*facts, *links, *report.closed_links), now)


def _cause(seen: Observation, report: Report | None) -> Cause | None:
    return seen.cause or (Cause.LEAVING if report and report.leaving else None)
