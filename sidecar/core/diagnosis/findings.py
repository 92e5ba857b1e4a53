"""Each rank's standing, and the few findings that they add up to."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

from sidecar.core import history as rules
from sidecar.core.barrier import Phase
from sidecar.core.causes import Cause
from sidecar.core.diagnosis import wording
from sidecar.core.diagnosis.hints import Surroundings, blamed, sharpen
from sidecar.core.diagnosis.links import Edge, assign_blame
from sidecar.core.diagnosis.warnings import warnings
from sidecar.core.leader import Leader
from sidecar.core.messages import Blocker, Report
from sidecar.core.neighbours import neighbours
from sidecar.core.participant import Participant
from sidecar.core.peer import Peer
from sidecar.core.progress import Finding, Progress, RankStatus
from sidecar.text import shorten, who

__all__ = ["Diagnosis", "Surroundings", "diagnose"]

_MOST_FINDINGS = 4
_WORTH_A_SECOND_TIME = 10.0
_SETTLED = 3.0
_CUT_SHORT = "cut short"
_OLD_RELEASE = Blocker(Cause.SETTINGS, "a release of Muster that lacks --restarts")


@dataclass(frozen=True)
class Diagnosis:
    progress: Progress
    standings: dict[int, RankStatus]  # this rank and those it watches


class _Row(NamedTuple):
    rank: int
    detail: str
    since: float
    unready_since: float


def diagnose(pod: Participant, around: Surroundings) -> Diagnosis:
    case = _Case(pod, around)
    case.examine_self()
    for rank, peer in pod.peers.items():
        case.examine(rank, peer)
    return case.close()


class _Case:
    def __init__(self, pod: Participant, around: Surroundings) -> None:
        self._pod, self._around = pod, around
        self._standings: dict[int, RankStatus] = {}
        self._edges: list[Edge] = []
        # Ranks in the same trouble share a finding, by its cause and subject.
        self._troubles: dict[tuple[Cause, str], list[_Row]] = defaultdict(list)
        self._twins: dict[int, float] = {}
        self._lost = 0
        self._stops = pod.supervised and rules.has_failed(pod.history)
        goodbyes = pod.history.goodbyes
        self._remembered = [
            (int(goodbyes.finished, 16), Blocker(Cause.FINISHED)),
            (int(goodbyes.cut_short, 16), Blocker(Cause.LEAVING, _CUT_SHORT)),
            (int(goodbyes.ended, 16), Blocker(Cause.LEAVING)),
        ]

    def examine_self(self) -> None:
        pod = self._pod
        self._standings[pod.rank] = RankStatus(
            None, node=pod.role.node, arrived=pod.state.arrived, phase=pod.phase
        )
        if pod.leaving:
            since = pod.blocked_since if pod.left_at is None else pod.left_at
            self._fault(pod.rank, _goodbye(pod.brief_report()), since)
            return
        for blocker in pod.blockers() + (pod.not_listening if pod.released else ()):
            is_port = blocker.cause is Cause.NOT_LISTENING
            since = pod.state.released_at or 0.0 if is_port else pod.blocked_since
            self._fault(pod.rank, blocker, since)

    def examine(self, rank: int, peer: Peer) -> None:
        pod, report = self._pod, peer.report
        if rank == pod.rank:
            self._standings[rank] = replace(self._standings[rank], address=peer.address)
        else:
            node, phase = report.node if report else "", self._phase(peer)
            self._standings[rank] = RankStatus(
                None, peer.address, "", node, peer.since, peer.arrived, phase
            )
        if peer.twin_since is not None:
            self._twins[rank] = peer.twin_since
        if peer.cause:
            self._absent(rank, peer, peer.cause)
        elif rank == 0 and self._around.leader_silent_since is not None:
            self._fault(0, Blocker(Cause.UNREACHABLE), self._around.leader_silent_since)
        elif report and rank == pod.rank:
            if report.incarnation != pod.state.incarnation:
                self._fault(rank, Blocker(Cause.STALE_ADDRESS, "", "another pod is there"), peer)
        elif report and isinstance(pod, Leader):
            self._examine_member(rank, peer, report)
        elif report and report.phase is None and rank:
            self._mark(
                rank, Cause.UNKNOWN, "is up; the rest is known only to the leader", peer.since
            )
        elif report:
            for blocker in report.blockers:
                self._fault(rank, blocker, peer)

    def close(self) -> Diagnosis:
        pod = self._pod
        nodes = {rank: standing.node for rank, standing in self._standings.items()}
        findings = [self._finding(*key, rows) for key, rows in self._troubles.items()]
        findings += self._link_findings(nodes) + self._twin_findings()
        if isinstance(pod, Leader):
            findings += self._leaders_findings(pod, nodes)
        findings.sort(key=_urgency)
        counted = [s.cause for rank, s in self._standings.items() if rank < pod.size]
        absent = Counter(cause.reason.value for cause in counted if cause)
        absent["unknown"] += pod.size - len(counted)
        holds = isinstance(pod, Leader) and pod.holds_members
        warned = warnings(pod, nodes)
        progress = Progress(
            present=counted.count(None),
            whole=pod.whole and not holds and self._around.leader_silent_since is None,
            absent=dict(+absent),
            findings=tuple(findings[:_MOST_FINDINGS]),
            lost=self._lost if pod.state.launch or pod.history.round else 0,
            last_arrival=pod.history.last_arrival,
            more=len(findings[_MOST_FINDINGS:]) + len(warned[_MOST_FINDINGS:]),
            warnings=tuple(warned[:_MOST_FINDINGS]),
            finished=counted.count(Cause.FINISHED),
            gone=len(self._troubles.get((Cause.LEAVING, _CUT_SHORT), ())),
            not_listening=counted.count(Cause.NOT_LISTENING),
            gathered=pod.gathered and not holds,
        )
        return Diagnosis(progress, self._standings)

    def _phase(self, peer: Peer) -> Phase | None:
        """A neighbour is told of a goodbye at once, but of other phases only in passing."""
        if not peer.report or not (peer.said_goodbye or (peer.answers and self._pod.rank == 0)):
            return None
        report = peer.report
        inferred = Phase.RELEASED if report.opened else Phase.WAITING
        return report.phase or (Phase.GONE if report.leaving else inferred)

    def _examine_member(self, rank: int, peer: Peer, report: Report) -> None:
        pod = self._pod
        for blocker in report.blockers + (report.not_listening if report.opened else ()):
            self._fault(rank, blocker, peer)
        if pod.supervised and report.phase is None:
            self._fault(rank, _OLD_RELEASE, peer)
        elif self._stops and report.phase is Phase.RELEASED:
            self._fault(rank, Blocker(Cause.STOPPING), peer)
        if report.leader_address and not self._standings[0].address:
            self._standings[0] = replace(self._standings[0], address=report.leader_address)
        if report.second_leader or report.leader not in ("", pod.state.incarnation):
            self._twins[0] = min(peer.since, self._twins.get(0, peer.since))
        if report.leader not in ("", pod.state.incarnation) and not pod.leaving:
            self._edges.append(Edge(rank, 0, Cause.STALE_ADDRESS, peer.since))
        for link in report.links:
            # A neighbour that the leader misses too is named, not those who wait for it.
            other = pod.peers.get(link.rank)
            if link.rank == 0 and not pod.leaving:
                self._edges.append(Edge(rank, 0, link.cause, peer.since, link.detail))
            elif other and other.cause in (None, Cause.MTU):
                hung = link.lost and peer.since - other.since > _SETTLED
                since = max(peer.since, other.since)
                self._edges.append(Edge(rank, link.rank, link.cause, since, link.detail, hung))

    def _absent(self, rank: int, peer: Peer, cause: Cause) -> None:
        pod = self._pod
        if goodbye := self._goodbye_of(rank, peer):
            since = peer.unready_since
            self._fault(rank, goodbye, since)
            if goodbye.cause is Cause.FINISHED:
                self._standings[rank] = replace(self._standings[rank], phase=Phase.FINISHED)
            return
        self._lost += cause is not Cause.UNKNOWN and not peer.said_goodbye
        is_old_address = peer.said_goodbye and cause is Cause.UNREACHABLE
        if peer.calling and (cause is Cause.REFUSED or is_old_address):
            # It is up, since it calls us; so that address is not its own.
            elsewhere = Blocker(Cause.STALE_ADDRESS, "", "it is up, but not there")
            self._fault(rank, elsewhere, peer, cause)
        elif cause is Cause.MTU or (
            cause is Cause.UNREACHABLE and (peer.calling or self._others_reach(rank))
        ):
            detail = peer.detail if cause is Cause.MTU else ""
            state = wording.state(cause, False, "", detail, self._port(rank))
            self._mark(rank, cause, state, peer.unready_since)
            self._edges.append(Edge(pod.rank, rank, cause, peer.since, detail))
        else:
            self._fault(rank, Blocker(cause, _form(peer), peer.detail), peer)

    def _goodbye_of(self, rank: int, peer: Peer) -> Blocker | None:
        """What it said, or the group remembers it saying; unless another pod has come since."""
        if peer.cause is Cause.LEAVING and peer.report:
            return _goodbye(peer.report)
        if peer.calling and not peer.answers:
            return None
        if peer.report:
            was_released = peer.report.opened or peer.report.round
            if peer.said_goodbye and was_released:
                return _goodbye(peer.report)
            if not was_released or peer.answers:
                return None
        return next((said for bits, said in self._remembered if bits >> rank & 1), None)

    def _others_reach(self, rank: int) -> bool:
        if not isinstance(self._pod, Leader) or rank == 0:
            return False
        peer = self._pod.peers[rank]
        if peer.lost_at is not None:  # the others may just not have noticed yet
            return False
        others = (self._pod.peers[other] for other in neighbours(rank, self._pod.size))
        return any(
            not peer.cause and peer.report and all(link.rank != rank for link in peer.report.links)
            for peer in others
        )

    def _fault(
        self, rank: int, fault: Blocker, when: Peer | float, shown: Cause | None = None
    ) -> None:
        since, unready = (
            (when.since, when.unready_since) if isinstance(when, Peer) else (when, when)
        )
        self._troubles[fault.cause, fault.subject].append(_Row(rank, fault.detail, since, unready))
        detail = wording.state(fault.cause, False, fault.subject, fault.detail, self._port(rank))
        self._mark(rank, shown or fault.cause, detail, unready)

    def _mark(self, rank: int, cause: Cause, detail: str, since: float) -> None:
        old = self._standings[rank]
        if old.cause is None:
            self._standings[rank] = RankStatus(
                cause, old.address, detail, old.node, since, old.arrived, old.phase
            )

    def _finding(self, cause: Cause, subject: str, rows: list[_Row]) -> Finding:
        pod, ranks = self._pod, [row.rank for row in rows]
        first = min(rows, key=lambda row: row.since)
        many = len(ranks) > 1
        state = wording.state(cause, many, subject, first.detail, self._port(*ranks))
        is_there = cause.reason == "blocked" or cause is Cause.FINISHED
        address = "" if is_there else self._standings[first.rank].address
        nodes = {self._standings[rank].node for rank in ranks}
        node = nodes.pop() if cause in (Cause.UNREACHABLE, Cause.CHECK) and len(nodes) == 1 else ""
        is_older = first.since - first.unready_since > _WORTH_A_SECOND_TIME
        finding = Finding(
            cause,
            f"{wording.name(ranks, address, node)} {state}",
            wording.hint(cause, many, subject, first.detail),
            first.since,
            unready_since=first.unready_since if is_older else None,
            at_least=0 < pod.resumed_at == first.since,
        )
        everyone = len(ranks) == len(pod.peers)
        return sharpen(finding, pod, self._around, subject, first.detail, everyone)

    def _link_findings(self, nodes: dict[int, str]) -> list[Finding]:
        findings, ourselves = [], self._pod.rank
        for blame in assign_blame(self._edges, nodes):
            findings.append(blamed(blame))
            for rank in blame.ranks:
                # A rank that we cannot reach is absent already; we are not absent as well.
                if rank != ourselves or any(edge.target == ourselves for edge in self._edges):
                    self._mark(rank, blame.cause, blame.what, blame.since)
        return findings

    def _twin_findings(self) -> list[Finding]:
        if not self._twins:
            return []
        cause, many = Cause.HELD_TWICE, len(self._twins) > 1
        what = f"{who(self._twins)} {wording.state(cause, many)}"
        since = min(self._twins.values())
        return [Finding(cause, what, wording.hint(cause, many), since, settles=True)]

    def _leaders_findings(self, pod: Leader, nodes: dict[int, str]) -> list[Finding]:
        findings = []
        if pod.holds_members and pod.state.launch:
            what = f"members wait for the leader to listen on port {pod.state.launch.master_port}"
            hint = "--leader-first; has its trainer started, with that port?"
            findings.append(Finding(Cause.LEADER_FIRST, what, hint, pod.state.released_at or 0.0))
        for command, (most, *others) in pod.disputes().items():
            odd = [rank for side in others for rank in side]
            if len(others[0]) == len(most):
                sides = " against ".join(who(side) for side in [most, *others][:3])
                outcome = f"a tie, {sides}"
            else:
                name = wording.name(odd, "", nodes[odd[0]] if len(odd) == 1 else "")
                outcome = f"{name} differ{'s' * (len(odd) == 1)} from the other {len(most)}"
            since = max(pod.peers[rank].since if rank else pod.blocked_since for rank in odd)
            what = f"ranks disagree on `{shorten(command, 80)}`: {outcome}"
            findings.append(
                Finding(Cause.DISAGREE, what, wording.hint(Cause.DISAGREE, True), since)
            )
        if not pod.released and pod.is_held_by_warning():
            what, hint = "the group is held by --preflight strict", "mend the warning"
            findings.append(Finding(Cause.PREFLIGHT, what, hint, pod.blocked_since))
        return findings

    def _port(self, *ranks: int) -> str:
        roster = self._around.roster
        ports = {roster[rank % len(roster)].port for rank in ranks}
        return f"port {ports.pop()}" if len(ports) == 1 else "their ports"


def _goodbye(report: Report) -> Blocker:
    if report.phase is Phase.FINISHED:
        return Blocker(Cause.FINISHED)
    was_released = report.opened or report.round
    return Blocker(Cause.LEAVING, _CUT_SHORT if report.cut_short and was_released else "")


def _form(peer: Peer) -> str:
    """What else is known of an absent peer that changes the likeliest cause."""
    if peer.cause is Cause.MISSING and peer.calling:
        return "up"
    if peer.cause is Cause.REFUSED and peer.report and not peer.said_goodbye:
        return "lost"
    return "left" if peer.cause is Cause.UNREACHABLE and peer.said_goodbye else ""


def _urgency(finding: Finding) -> tuple[bool, bool, float]:
    """The oldest problem first, but one that is no fault, or not yet known, last."""
    mild = finding.cause in (Cause.UNKNOWN, Cause.FINISHED)
    oldest = finding.since if finding.unready_since is None else finding.unready_since
    return finding.cause is not Cause.LEADER_FIRST, mild, oldest
