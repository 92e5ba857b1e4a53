"""Who is missing and why, from what one pod has seen. It never affects the verdict."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from sidecar.core import wording
from sidecar.core.barrier import Barrier, Peer
from sidecar.core.causes import Cause
from sidecar.core.links import Edge, assign_blame
from sidecar.core.messages import Arrival, Blocker, Finding, Progress, Standing
from sidecar.core.neighbours import neighbours
from sidecar.roster import Roster

_MOST_FINDINGS = 4
_GONE = (Cause.REFUSED, Cause.UNREACHABLE, Cause.MISSING)
_DNS_POLICY = "this pod lacks cluster DNS; with hostNetwork, set dnsPolicy: ClusterFirstWithHostNet"
_SERVICE = "is there a headless Service with publishNotReadyAddresses: true?"
_START_ORDER = "unscheduled, or a start order? A StatefulSet needs podManagementPolicy: Parallel"


@dataclass(frozen=True)
class Surroundings:
    """What sharpens the hints."""

    roster: Roster
    lacks_cluster_dns: bool = False
    self_in_dns: bool | None = None  # None until DNS has been asked


@dataclass(frozen=True)
class Diagnosis:
    progress: Progress
    standings: dict[int, Standing]  # this rank and those it watches


def diagnose(barrier: Barrier, around: Surroundings) -> Diagnosis:
    case = _Case(barrier, around)
    case.examine_self()
    for rank, peer in barrier.peers.items():
        case.examine(rank, peer)
    return case.close()


class _Case:
    def __init__(self, barrier: Barrier, around: Surroundings) -> None:
        self._barrier, self._around = barrier, around
        self._leads = barrier.rank == 0 and not barrier.role.bare_peers
        self._standings: dict[int, Standing] = {}
        self._edges: list[Edge] = []
        # Ranks in the same trouble share a finding: (cause, subject) -> (rank, detail, since)
        self._troubles: dict[tuple[Cause, str], list[tuple[int, str, float]]] = defaultdict(list)

    def examine_self(self) -> None:
        barrier = self._barrier
        rank = barrier.rank
        self._standings[rank] = Standing(None, node=barrier.role.node, arrived=barrier.arrived)
        if barrier.left_at is not None:
            self._fault(rank, Blocker(Cause.LEAVING), barrier.left_at)
        for blocker in barrier.blockers():
            self._fault(rank, blocker, barrier.blocked_since)

    def examine(self, rank: int, peer: Peer) -> None:
        barrier, report = self._barrier, peer.report
        if rank == barrier.rank:
            self._standings[rank] = replace(self._standings[rank], address=peer.address)
        else:
            node = report.node if report else ""
            self._standings[rank] = Standing(None, peer.address, "", node, peer.since, peer.arrived)
        if peer.cause:
            self._absent(rank, peer, peer.cause)
        elif report and rank == barrier.rank and report.incarnation != barrier.latch.incarnation:
            self._fault(rank, Blocker(Cause.STALE_ADDRESS, "", "another pod is there"), peer.since)
        elif report and self._leads and rank != barrier.rank:
            for blocker in report.blockers:
                self._fault(rank, blocker, peer.since)
            if report.leader_address and not self._standings[0].address:
                self._standings[0] = replace(self._standings[0], address=report.leader_address)
            causes = {link.rank: link.cause for link in report.links}
            if report.leader != barrier.latch.incarnation:
                causes.setdefault(0, Cause.STALE_ADDRESS)
            for target, cause in causes.items():
                # A neighbour that the leader misses too is named, not those who wait for it.
                other = barrier.peers.get(target)
                if target == 0 and not barrier.leaving:
                    self._edges.append(Edge(rank, 0, cause, peer.since))
                elif other and not other.cause:
                    self._edges.append(Edge(rank, target, cause, max(peer.since, other.since)))

    def close(self) -> Diagnosis:
        barrier = self._barrier
        findings = [self._finding(*key, ranks) for key, ranks in self._troubles.items()]
        findings += self._link_findings()
        findings.sort(key=lambda finding: (finding.cause is Cause.UNKNOWN, finding.since))
        if barrier.holds_members and barrier.latch.launch:
            what = (
                f"members wait for the leader to listen on port {barrier.latch.launch.master_port}"
            )
            hint = "--leader-first; has its trainer started, with that port?"
            findings.insert(0, Finding(Cause.LEADER_FIRST, what, hint, barrier.opened_at or 0.0))
        absent = Counter(s.cause.reason.value for s in self._standings.values() if s.cause)
        present = len(self._standings) - absent.total()
        absent["unknown"] += barrier.size - len(self._standings)
        progress = Progress(
            present=present,
            whole=barrier.whole and not barrier.holds_members,
            absent=dict(+absent),
            findings=tuple(findings[:_MOST_FINDINGS]),
            lost=sum(map(_is_lost, barrier.peers.values())) if barrier.opened else 0,
            last_arrival=self._last_arrival(),
        )
        return Diagnosis(progress, self._standings)

    def _absent(self, rank: int, peer: Peer, cause: Cause) -> None:
        if self._barrier.opened and _said_goodbye(peer) and cause in _GONE and not peer.calling:
            self._fault(rank, Blocker(Cause.LEAVING), peer.since)
        elif cause is Cause.REFUSED and peer.calling:
            # It is up, since it calls us; so that address is not its own.
            self._fault(
                rank, Blocker(Cause.STALE_ADDRESS, "", "it is up, but not there"), peer.since, cause
            )
        elif cause is Cause.UNREACHABLE and (peer.calling or self._others_reach(rank)):
            self._mark(rank, cause, wording.state(cause, False, port=self._port(rank)), peer.since)
            self._edges.append(Edge(self._barrier.rank, rank, cause, peer.since))
        else:
            subject = "up" if cause is Cause.MISSING and peer.calling else ""
            self._fault(rank, Blocker(cause, subject, peer.detail), peer.since)

    def _others_reach(self, rank: int) -> bool:
        if not self._leads or rank == 0:
            return False
        others = (self._barrier.peers[other] for other in neighbours(rank, self._barrier.size))
        return any(
            not peer.cause and peer.report and all(link.rank != rank for link in peer.report.links)
            for peer in others
        )

    def _fault(self, rank: int, fault: Blocker, since: float, shown: Cause | None = None) -> None:
        self._troubles[fault.cause, fault.subject].append((rank, fault.detail, since))
        detail = wording.state(fault.cause, False, fault.subject, fault.detail, self._port(rank))
        self._mark(rank, shown or fault.cause, detail, since)

    def _mark(self, rank: int, cause: Cause, detail: str, since: float) -> None:
        standing = self._standings[rank]
        if standing.cause is None:
            self._standings[rank] = replace(standing, cause=cause, detail=detail, since=since)

    def _finding(self, cause: Cause, subject: str, rows: list[tuple[int, str, float]]) -> Finding:
        ranks = [rank for rank, _, _ in rows]
        first, detail, since = min(rows, key=lambda row: row[2])
        many = len(ranks) > 1
        state = wording.state(cause, many, subject, detail, self._port(*ranks))
        address = "" if cause.reason == "blocked" else self._standings[first].address
        nodes = {self._standings[rank].node for rank in ranks}
        node = nodes.pop() if cause is Cause.UNREACHABLE and len(nodes) == 1 else ""
        what = f"{wording.name(ranks, address, node)} {state}"
        finding = Finding(cause, what, wording.hint(cause, many), since)
        return self._sharpen(finding, subject, everyone=len(ranks) == len(self._barrier.peers))

    def _sharpen(self, finding: Finding, subject: str, everyone: bool) -> Finding:
        """When every peer fails alike, the fault is more likely ours or the platform's."""
        barrier, around, cause = self._barrier, self._around, finding.cause
        if cause in (Cause.MISSING, Cause.DNS_FAILURE) and everyone and around.lacks_cluster_dns:
            return replace(finding, hint=_DNS_POLICY)
        if cause is Cause.MISSING and everyone and around.self_in_dns is False:
            what = "no pod has a DNS record, not even this one,"
            return Finding(Cause.NOBODY_RESOLVES, what, _SERVICE, finding.since)
        if cause is Cause.MISSING and subject == "up":
            return replace(finding, hint=f"running, but not in DNS: {_SERVICE}")
        if cause is Cause.MISSING and everyone and self._leads and barrier.size > 1:
            return replace(finding, hint=_START_ORDER)
        if cause is Cause.UNREACHABLE and everyone and len(barrier.peers) > 1:
            what = f"this pod (rank {barrier.rank}) is cut off: no peer answers it"
            hint = "a NetworkPolicy, or this node's network?"
            return Finding(Cause.CUT_OFF, what, hint, finding.since)
        if cause is Cause.UNKNOWN and self._misses_leader:
            return replace(finding, hint="looks are slow until the leader is found")
        if cause is Cause.REFUSED and barrier.role.bare_peers:
            return replace(finding, hint="has the program there started?")
        return finding

    @property
    def _misses_leader(self) -> bool:
        barrier = self._barrier
        return not barrier.decides and barrier.peers[0].cause not in (None, Cause.UNKNOWN)

    def _link_findings(self) -> list[Finding]:
        if not self._edges:
            return []
        nodes = {rank: standing.node for rank, standing in self._standings.items()}
        findings, ourselves = [], self._barrier.rank
        for blame in assign_blame(self._edges, nodes):
            findings.append(Finding(Cause.LINK, blame.what, blame.hint, blame.since))
            for rank in blame.ranks:
                # A rank that we cannot reach is absent already; we are not absent as well.
                if rank != ourselves or any(edge.target == ourselves for edge in self._edges):
                    self._mark(rank, blame.cause, blame.what, blame.since)
        return findings

    def _last_arrival(self) -> Arrival | None:
        times = [(s.arrived, rank) for rank, s in self._standings.items() if s.arrived is not None]
        if len(times) < max(2, self._barrier.size):
            return None
        (last, rank), (before, _) = heapq.nlargest(2, times)
        return Arrival(rank, round(last - before, 3), self._standings[rank].node)

    def _port(self, *ranks: int) -> str:
        ports = {self._around.roster[rank].port for rank in ranks}
        return f"port {ports.pop()}" if len(ports) == 1 else "their ports"


def _is_lost(peer: Peer) -> bool:
    return peer.cause not in (None, Cause.UNKNOWN) and not _said_goodbye(peer)


def _said_goodbye(peer: Peer) -> bool:
    return peer.report is not None and peer.report.leaving
