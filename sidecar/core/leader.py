"""Rank 0: it watches everyone, admits them when the group is whole, and judges failures."""

from collections import Counter
from dataclasses import replace

from sidecar.core import history as rules
from sidecar.core import preflight
from sidecar.core.decider import Decider
from sidecar.core.pod_state import Admitted, Fact, Learned
from sidecar.messages.facts import Facts, Leading, Peer
from sidecar.messages.observation import Observation
from sidecar.messages.pod_options import PodOptions
from sidecar.messages.states import Phase
from sidecar.messages.stored import PodState
from sidecar.messages.wire import Answer, History, Replacement, Report


class Leader(Decider):
    def __init__(self, options: PodOptions, state: PodState, now: float) -> None:
        super().__init__(options, state, now)
        self._ranks_changed = True
        self._not_listening: set[int] = set()
        self._reviewed_for = self._expected_round, self.history.given_up
        self._agrees: bool | None = None  # It is None until it is needed.
        self._compared = state.digests
        self._unaware: tuple[int, list[int]] = (-1, [])  # A round, and who may not know its end.
        self._back_off: tuple[int, float] = (-1, 0.0)  # a round, and when the next may begin

    @property
    def all_unblocked(self) -> bool:
        return self.is_unblocked and self._all_agree()

    @property
    def whole(self) -> bool:
        return super().whole and not self._not_listening

    @property
    def holds_members(self) -> bool:
        """Under leader-first: the leader is released, and its trainer does not listen yet."""
        first = self.options.leader_first and len(self.state.admitted) > 1 and self.released
        return first and not self.state.master_seen

    def admitted(self, rank: int) -> str:
        """The incarnation that may be released at `rank`, if any."""
        if self.holds_members or not 0 <= rank < len(self.state.admitted):
            return ""
        return self.state.admitted[rank]

    def stragglers(self) -> list[int]:
        """Ranks that were admitted and are still up, but have not said that they are released."""
        if self.supervised and self.history.has_failed:
            return []
        return [
            rank
            for rank, peer in self.peers.items()
            if (report := peer.report)
            and peer.answers
            and report.incarnation == self.admitted(rank)
            and not (report.opened or report.leaving)
        ]

    def _gather_facts(self) -> Facts:
        return replace(super()._gather_facts(), leading=self._leading())

    def master_listens(self, now: float) -> None:
        self._apply([Fact.MASTER_LISTENS], now)
        self.changed(now)

    def report(self) -> Report:
        options = self.options
        return Report(
            **self._brief_fields(),
            leader_first=options.leader_first,
            restarts=options.restarts,
            history=self.history,
            gathered=self.all_unblocked and not self.holds_members,
            whole=self.whole and not self.holds_members,
            question=self.inquiry.question,
        )

    @property
    def _expected_round(self) -> int:
        """The round that members must be ready for, or 0 if the leader does not ask that."""
        return self.history.round + 1 if self.supervised and rules.is_over(self.history) else 0

    def _peer_is_unblocked(self, rank: int, peer: Peer) -> bool:
        report = peer.report
        if peer.cause or not report:
            return False
        if rank == 0:
            return report.incarnation == self.state.incarnation
        if report.blockers or report.links or report.leader != self.state.incarnation:
            return False
        if self.history.given_up and report.retries_after != self.history.round:
            return False  # Its waiter will exit when it hears that the group has given up.
        return self._expected_round in (0, report.ready_for)

    def _hear(self, rank: int, answer: Answer, now: float) -> None:
        peer, report, state = self.peers[rank], answer.report, self.state
        was_admitted = bool(state.admitted) and report.incarnation == state.admitted[rank]
        is_of_this_round = report.round == self.history.round
        if report.leaving and report.opened and (is_of_this_round or was_admitted):
            self._remember(rules.with_goodbye(self.history, rank, report))
        if not self._judges:
            return
        for evidence in report.evidence:
            if evidence.rank in (0, rank):
                at = peer.started + evidence.at
                self._remember(self._judge.consider(self.history, evidence, at, now))
        history, number = self.history, self.history.round
        if not self.supervised or report.leaving:
            return
        if state.round == number and not was_admitted and not history.has_finished(rank):
            old = peer.report
            node = old.node if old and old.incarnation != report.incarnation else ""
            self._record(rules.replaced(number, rank, node), peer.lost_at or now)
        # This leader replaced another during an attempt. Record that failure here, because members
        # may exit before they report it.
        is_followed = report.leader == state.incarnation
        if state.round < number and is_followed and not history.has_finished(0):
            self._record(rules.replaced(number, 0), now)

    def _may_be_disrupted(self) -> bool:
        """When a node dies, the other ranks often fail long before its pod is replaced."""
        history = self.history
        if not self.options.restarts or history.fatal is not None or history.any_finished:
            return False
        if self._unaware[0] != history.round:
            self._unaware = (history.round, [rank for rank in self.peers if rank])
        ranks = self._unaware[1]
        while ranks and self._knows_of_failure(ranks[-1]):
            ranks.pop()
        return bool(ranks)

    def _knows_of_failure(self, rank: int) -> bool:
        if not (report := self.peers[rank].report):
            return self.history.failures[-1].is_own_failure_of(rank)
        has_stopped = report.phase is not Phase.RELEASED and report.leader == self.state.incarnation
        return has_stopped or report.leaving or self.history.failures[-1].is_own_failure_of(rank)

    def _before_update(self, peer: Peer, seen: Observation) -> None:
        old, new = peer.report, seen.answer.report if seen.answer else peer.report
        if new and new.not_listening:
            self._not_listening.add(new.identity.rank)
        elif new:
            self._not_listening.discard(new.identity.rank)
        if _admission_facts(seen.address, new) != _admission_facts(peer.address, old):
            self._ranks_changed = True
        if peer.cause or seen.skew != peer.skew or (old and new and old.digests != new.digests):
            self._agrees = None

    def _leading(self) -> Leading:
        present = {rank: peer for rank, peer in self.peers.items() if not peer.cause}
        digests = {rank: peer.report.digests for rank, peer in present.items() if peer.report}
        digests[0] = self.state.digests
        skews = {rank: peer.skew for rank, peer in present.items()} | {0: 0}
        uncompared = preflight.uncompared(digests) if self.options.preflight else {}
        clocks = preflight.odd_clocks(skews) if self.options.preflight else {}
        is_held = self.options.strict and bool(clocks or uncompared)
        return Leading(self.holds_members, preflight.disputes(digests), uncompared, clocks, is_held)

    def _all_agree(self) -> bool:
        if self._agrees is None or self._compared != self.state.digests:
            self._compared, found = self.state.digests, self._leading()
            self._agrees = not (found.disputes or found.is_held_by_warning)
        return self._agrees

    def _decide(self, now: float) -> None:
        if self.state.phase is Phase.FINISHED and self.state.round == self.history.round:
            self._remember(rules.with_goodbye(self.history, 0, self.brief_report()))
        self._review_all()
        if self._should_admit(now):
            self._admit(now)
            self._review_all()

    def _review_all(self) -> None:
        if self._reviewed_for != (self._expected_round, self.history.given_up):
            self._reviewed_for = self._expected_round, self.history.given_up
            for rank in self.peers:
                self._review(rank)

    def _should_admit(self, now: float) -> bool:
        history, restarts = self.history, self.options.restarts
        if restarts is None:
            is_behind = history.has_failed or history.round != self.state.round
            return (self._ranks_changed or is_behind) and self.all_unblocked
        if not self._expected_round or not rules.may_go_on(history, restarts):
            return False
        if history.has_failed:
            if self._back_off[0] != history.round:
                self._back_off = (history.round, now + rules.back_off(history))
            if now < self._back_off[1]:
                self.due = self._back_off[1]
                return False
        return self.phase is Phase.WAITING and self.all_unblocked

    def _admit(self, now: float) -> None:
        addresses, admitted = [""] * self.size, [""] * self.size
        seen_as: Counter[str] = Counter()
        for rank, peer in self.peers.items():
            addresses[rank] = peer.address
            if peer.report:
                admitted[rank] = peer.report.incarnation
                seen_as[peer.report.leader_address] += 1
        if not addresses[0] and seen_as:
            # Only the members know at which of its addresses the leader can be reached.
            addresses[0] = seen_as.most_common(1)[0][0]
        if not (launch := self._launch(addresses)):
            return
        self._ranks_changed, state, history = False, self.state, self.history
        has_same_pods = launch == state.launch and tuple(admitted) == state.admitted
        is_same = has_same_pods and history.round == state.round
        if is_same and not self._expected_round and not history.has_failed:
            return
        self._apply([Learned(self._history_after(now)), Admitted(tuple(admitted))], now)
        if self.supervised:
            self._apply([Fact.MASTER_AWAITED], now)
        self._release(launch, state.incarnation, now)

    def _history_after(self, now: float) -> History:
        if self.supervised:
            return self._next_round(now) if self.history.has_failed else self._first_round(now)
        members = [peer.report for rank, peer in self.peers.items() if rank and peer.report]
        if not self.released and not any(report.opened for report in members):
            return self._first_round(now)
        history, before = self._next_round(now), self.state.admitted
        for report in members if self.released else [self.report()]:
            rank = report.identity.rank
            if report.incarnation != before[rank] if before else not report.opened:
                again = self.history.has_finished(rank)
                newcomer = Replacement(rank, report.node, history.began, again)
                return replace(history, replacement=newcomer)
        return history


def _admission_facts(address: str, report: Report | None) -> tuple[str, ...]:
    """The part of an observation that an admission records."""
    return (address, report.incarnation, report.leader_address) if report else (address,)
