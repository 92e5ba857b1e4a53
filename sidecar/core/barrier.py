"""The verdict: whether this pod's gate is open.

A member is *clear* when the leader and its neighbours have answered as themselves and nothing on
the pod blocks it. The group is *whole* when the leader holds a clear report from every rank and is
clear itself. Each time it is whole, the leader admits the incarnations it sees. A member opens on
fetching its own incarnation from the leader as admitted, whatever has happened since, and nothing
closes a gate.

So a replacement, having a new incarnation, opens only when the group is whole again; and the
decision is made once, in one place, so no pod that was counted is left behind.

Every method costs the same at any size, except an admission.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sidecar.core.causes import Cause
from sidecar.core.identity import digest
from sidecar.core.messages import Answer, Blocker, Identity, Launch, Link, Report, Token


@dataclass(frozen=True)
class Role:
    """What the settings say about this pod."""

    identity: Identity
    watched: Sequence[int]
    pick_master_port: Callable[[], int]
    node: str = ""
    bare_peers: bool = False  # peers have no sidecar, so this pod decides for itself
    leader_first: bool = False
    needs_waiter: bool = False
    requirements: Sequence[str] = ()


@dataclass(frozen=True)
class Latch:
    """What must outlive a restart of the sidecar."""

    incarnation: Token
    launch: Launch | None = None  # set once the gate is open
    admitted: tuple[Token, ...] = ()  # the leader's, by rank
    master_seen: bool = False


@dataclass(frozen=True, slots=True)
class Observation:
    """The result of one look at a peer. It has an `answer` only if the peer answered as itself."""

    cause: Cause | None
    address: str = ""
    detail: str = ""
    answer: Answer | None = None
    calling: bool = False  # something with its rank is watching us; this colours hints only


@dataclass(slots=True)
class Peer:
    """What is known of a watched rank."""

    since: float  # when its cause, or whether it is clear, last changed
    cause: Cause | None = Cause.UNKNOWN
    address: str = ""
    detail: str = ""
    calling: bool = False
    report: Report | None = None  # the last one, even if the peer has gone since
    started: float = 0.0  # its sidecar's start, on our clock
    arrived: float | None = None


class Barrier:
    """Times are seconds since this sidecar started."""

    def __init__(self, role: Role, latch: Latch) -> None:
        self.role, self.latch = role, latch
        self.rank, self.size = role.identity.rank, role.identity.size
        self.decides = self.rank == 0 or role.bare_peers
        self.peers = {rank: Peer(0.0) for rank in role.watched}
        self.unmet = dict.fromkeys(role.requirements, "not checked yet")
        self.has_waiter = False
        self.left_at: float | None = None
        self.opened_at = 0.0 if latch.launch else None
        self.blocked_since = 0.0
        self.arrived: float | None = None
        self.losses = 0  # how often a watched peer vanished after release without a goodbye
        self.revision = 0  # grows with every change
        self._unclear = set(role.watched)
        self._roll_changed = True
        self._was_blocked = True
        self._changed(0.0)

    @property
    def opened(self) -> bool:
        return self.latch.launch is not None

    @property
    def leaving(self) -> bool:
        return self.left_at is not None

    @property
    def unclear(self) -> int:
        """How many of the watched peers this pod still waits for."""
        return len(self._unclear)

    @property
    def clear(self) -> bool:
        return not (self._unclear or self.leaving or self.blockers())

    @property
    def whole(self) -> bool:
        if self.decides:
            return self.clear
        leader = self.leader
        return bool(self.clear and leader and leader.progress and leader.progress.whole)

    @property
    def leader(self) -> Report | None:
        """On a member, the leader's report for as long as it can be believed."""
        return None if self.decides or self.peers[0].cause else self.peers[0].report

    @property
    def holds_members(self) -> bool:
        """Under leader-first: the leader is open, and its trainer does not listen yet."""
        first = self.role.leader_first and self.rank == 0 and len(self.latch.admitted) > 1
        return first and not self.latch.master_seen

    def waited(self, now: float) -> float:
        return now if self.opened_at is None else self.opened_at

    def blockers(self) -> tuple[Blocker, ...]:
        found = [Blocker(Cause.REQUIREMENT, label, why) for label, why in self.unmet.items()]
        if not self.opened:
            if self.role.needs_waiter and not self.has_waiter:
                found.append(Blocker(Cause.WAITER))
            if self.role.leader_first and self.leader and not self.leader.leader_first:
                found.append(Blocker(Cause.SETTINGS, "--leader-first, which the leader lacks"))
        return tuple(found)

    def admitted(self, rank: int) -> str:
        """The incarnation that may open at `rank`, if any."""
        if self.holds_members or not 0 <= rank < len(self.latch.admitted):
            return ""
        return self.latch.admitted[rank]

    def stragglers(self) -> list[int]:
        """Ranks that were admitted and are still up, but have not said that they opened."""
        return [
            rank
            for rank, peer in self.peers.items()
            if (report := peer.report)
            and peer.cause in (None, Cause.MISSING, Cause.DNS_FAILURE)
            and report.incarnation == self.admitted(rank)
            and not report.opened
        ]

    def brief_report(self) -> Report:
        """All that a neighbour needs."""
        return Report(self.role.identity, self.latch.incarnation, leaving=self.leaving)

    def report(self) -> Report:
        report = replace(self.brief_report(), node=self.role.node, opened=self.opened)
        if self.decides:
            return replace(report, leader_first=self.role.leader_first)
        leader = self.leader
        return replace(
            report,
            blockers=self.blockers(),
            links=tuple(Link(rank, peer.cause) for rank, peer in self.peers.items() if peer.cause),
            leader=leader.incarnation if leader else "",
            leader_address=self.peers[0].address if leader else "",
        )

    def observe(self, rank: int, seen: Observation, now: float) -> None:
        peer, answer = self.peers[rank], seen.answer
        if self.role.bare_peers and not self.opened and peer.cause is None:
            return  # with no connection to hold, one bad answer would undo the progress
        if answer and rank == 0 and not self.decides:
            self._hear_leader(answer, now)
        report = answer.report if answer else peer.report
        cause = seen.cause or (Cause.LEAVING if report and report.leaving else None)
        state = (cause, seen.address, seen.detail, seen.calling, report)
        if answer:
            peer.started = now - answer.age
        if state == (peer.cause, peer.address, peer.detail, peer.calling, peer.report):
            return
        before = peer.cause
        if _on_the_roll(seen.address, report) != _on_the_roll(peer.address, peer.report):
            self._roll_changed = True
        peer.cause, peer.address, peer.detail, peer.calling, peer.report = state
        clear = self._is_clear(rank, peer)
        if cause != before or clear == (rank in self._unclear):
            peer.since = now
        (self._unclear.discard if clear else self._unclear.add)(rank)
        if before is None and cause not in (None, Cause.LEAVING) and self.opened:
            self.losses += 1
        if peer.arrived is None and cause is None and not (report and report.blockers):
            # Found at the first look, it was there before we were.
            peer.arrived = peer.started if before is Cause.UNKNOWN and answer else now
        self._changed(now)

    def requirement(self, label: str, why_not: str | None, now: float) -> None:
        """A requirement met once stays met until release."""
        if why_not == self.unmet.get(label) or not (label in self.unmet or self.opened):
            return
        if why_not is None:
            del self.unmet[label]
        else:
            self.unmet[label] = why_not
        self._changed(now)

    def waiter(self, present: bool, now: float) -> None:
        if present != self.has_waiter:
            self.has_waiter = present
            self._changed(now)

    def master_listens(self, now: float) -> None:
        self.latch = replace(self.latch, master_seen=True)
        self._changed(now)

    def leave(self, now: float) -> None:
        if not self.leaving:
            self.left_at = now
            self._changed(now)

    def _is_clear(self, rank: int, peer: Peer) -> bool:
        report = peer.report
        if peer.cause or not report or not self.decides:
            return peer.cause is None
        if rank == self.rank:
            return report.incarnation == self.latch.incarnation
        return not (report.blockers or report.links) and report.leader == self.latch.incarnation

    def _hear_leader(self, answer: Answer, now: float) -> None:
        if answer.launch and answer.admitted == self.latch.incarnation:
            self._open(replace(self.latch, launch=answer.launch), now)
            self.revision += 1

    def _changed(self, now: float) -> None:
        self.revision += 1
        blocked = bool(self.blockers())
        if blocked and not self._was_blocked:
            self.blocked_since = now
        self._was_blocked = blocked
        if self.arrived is None and not blocked:
            self.arrived = now
        if self.decides and self._roll_changed and self.clear:
            self._roll_changed = False
            self._admit(now)

    def _admit(self, now: float) -> None:
        addresses, admitted = [""] * self.size, [""] * self.size
        seen_as: Counter[str] = Counter()
        for rank, peer in self.peers.items():
            addresses[rank] = peer.address
            if peer.report:
                admitted[rank] = peer.report.incarnation
                seen_as[peer.report.leader_address] += 1
        if not addresses[self.rank] and seen_as:
            # Only the members know at which of its addresses the leader can be reached.
            addresses[self.rank] = seen_as.most_common(1)[0][0]
        old = self.latch.launch
        port = old.master_port if old else self.role.pick_master_port()
        listed = ",".join(addresses)
        launch = Launch(digest(f"{port},{listed}"), listed, port)
        admissions = () if self.role.bare_peers else tuple(admitted)
        self._open(replace(self.latch, launch=launch, admitted=admissions), now)

    def _open(self, latch: Latch, now: float) -> None:
        if latch != self.latch:
            self.latch = latch
        if self.opened_at is None:
            self.opened_at = now


def _on_the_roll(address: str, report: Report | None) -> tuple[str, ...]:
    """The part of an observation that an admission records."""
    return (address, report.incarnation, report.leader_address) if report else (address,)
