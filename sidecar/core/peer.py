"""How each look at a peer changes what a pod knows of it."""

from collections.abc import Hashable, Iterable, Sequence

from sidecar.messages.causes import Cause
from sidecar.messages.facts import GOODBYE, Onsets, Peer
from sidecar.messages.observation import Observation
from sidecar.messages.wire import Blocker, Report


def is_news(peer: Peer, seen: Observation) -> bool:
    report = seen.answer.report if seen.answer else peer.report
    return (
        (seen.address, seen.detail, seen.calling) != (peer.address, peer.detail, peer.calling)
        or _cause(seen, report) != peer.cause
        or (seen.answer is not None) != peer.answers
        or seen.twin != (peer.twin_since is not None)
        or abs(seen.skew - peer.skew) > 1
        or report != peer.report
    )


def update(peer: Peer, seen: Observation, now: float) -> None:
    first_look = peer.cause is Cause.UNKNOWN
    if seen.answer:
        report = seen.answer.report
        if peer.report and peer.report.incarnation != report.incarnation:
            peer.arrived = peer.port_is_open = None
            peer.since = now
        peer.report, peer.lost_at = report, None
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
    faults = report.blockers + report.not_listening if report.opened else report.blockers
    links = [(link.rank, link.cause) for link in report.links]
    facts = [report.leader, report.digests, *report.evidence, *report.flaws]
    facts += [Cause.HELD_TWICE] * report.second_leader
    return noted(peer.onsets, faults, (*facts, *links, *report.closed_links), now)


def _cause(seen: Observation, report: Report | None) -> Cause | None:
    return seen.cause or (Cause.LEAVING if report and report.leaving else None)
