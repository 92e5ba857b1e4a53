"""Any rank but 0: it reports to the leader, and is released by it."""

from typing import Any

from sidecar.core import history as rules
from sidecar.core.participant import Participant
from sidecar.messages.states import Cause, Phase
from sidecar.messages.wire import Answer, Blocker, BrokenLink, History, Report

_NOTHING = History()


class Member(Participant):
    counted = ""  # The incarnation that the leader counts at our rank, if it says.
    _has_met_leader = False

    @property
    def leader(self) -> Report | None:
        return None if self.peers[0].cause else self.peers[0].report

    @property
    def is_counted(self) -> bool:
        return self.counted in ("", self.state.incarnation)

    @property
    def all_unblocked(self) -> bool:
        leader = self.leader
        return bool(leader and leader.gathered) and self.is_counted and self.is_unblocked

    @property
    def whole(self) -> bool:
        leader = self.leader
        return bool(leader and leader.whole) and super().whole

    @property
    def leader_is_gone(self) -> bool:
        peer, history = self.peers[0], self.history
        if peer.answers and not peer.said_goodbye and peer.report:
            return self.state.leader not in ("", peer.report.incarnation)
        return not (history.has_finished(0) or int(history.goodbyes.ended, 16) & 1)

    def blockers(self) -> tuple[Blocker, ...]:
        found, leader, options = super().blockers(), self.leader, self.options
        if leader and not self.released:
            if options.leader_first and not leader.leader_first:
                found += (Blocker(Cause.SETTINGS, "--leader-first, which the leader lacks"),)
            if options.restarts != leader.restarts:
                differ = f"{_budget(options.restarts)}, and the leader {_budget(leader.restarts)}"
                found += (Blocker(Cause.SETTINGS, differ),)
        return found

    def report(self) -> Report:
        leader, state = self.leader, self.state
        is_ready = self.supervised and self.phase is Phase.WAITING and rules.is_over(self.history)
        fields = self._brief_fields()
        fields["watch"] = self.supervision.watch(state)
        return Report(
            **fields,
            links=tuple(
                BrokenLink(
                    rank, peer.cause, peer.detail * (peer.cause is Cause.MTU), bool(peer.lost_at)
                )
                for rank, peer in self.peers.items()
                if peer.cause
            ),
            leader=leader.incarnation if leader else "",
            leader_address=self.peers[0].address if leader else "",
            second_leader=self.peers[0].twin_since is not None,
            arrived=state.arrived,
            ready_for=self.history.round + 1 if is_ready else 0,
            retries_after=state.retries_after,
            closed_links=self.peers.closed_links,
            digests=state.digests,
        )

    @property
    def _judges(self) -> bool:
        """A member records failures only once the leader has finished and can no longer."""
        return self.history.has_finished(0) and super()._judges

    def _hear(self, rank: int, answer: Answer, now: float) -> None:
        report, state = answer.report, self.state
        if rank:
            return
        self._has_met_leader |= not report.leaving
        if answer.counted != self.counted:
            self.counted = answer.counted
            self.revision += 1
        if self.supervised and self._is_new_leader(report):
            old = self.peers[0]
            node = old.report.node if old.report and old.report.incarnation == state.leader else ""
            self._apply([rules.replaced(state.round, 0, node, old.lost_at or now)], now)
        launch = answer.launch or state.launch
        if launch and answer.admitted == state.incarnation and self._accepts(report):
            self._release(launch, report.incarnation, now)

    def _is_new_leader(self, report: Report) -> bool:
        if self.state.leader in ("", report.incarnation) or report.leaving:
            return False
        return not self.history.has_finished(0)

    def _accepts(self, leader: Report) -> bool:
        """Under --restarts, only a round that is new to us and has not failed."""
        if not self.supervised:
            return True
        is_current = leader.round == self.history.round > self.state.round
        return is_current and self.phase is Phase.WAITING and not self.history.has_failed

    def changed(self, now: float) -> None:
        number = self.history.round
        # The leader may be missing or may have missed a goodbye, so pass on the neighbours'.
        for rank, peer in self.peers.items():
            report = peer.report
            if report and report.leaving and report.opened and report.round == number:
                self._remember(rules.with_goodbye(self.history, rank, report))
        if self.supervised and self._judges and self._came_too_late():
            self._record(rules.replaced(number, self.rank), now)
        super().changed(now)

    def _came_too_late(self) -> bool:
        """Whether this pod replaces one whose attempt goes on, with no leader left to notice."""
        if self._has_met_leader or self.resumed_at or self.state.round:
            return False
        if self.history.has_finished(self.rank):
            return False
        return any(
            peer.answers and peer.report and peer.report.phase is Phase.RELEASED
            for peer in self.peers.values()
        )

    def _brief_fields(self) -> dict[str, Any]:
        known = (leader.history if (leader := self.leader) else None) or _NOTHING
        news = None if rules.merge(known, self.history) == known else self.history
        inquiry, asker = self.inquiry, self.history.lowest_running
        asks = asker == self.rank
        return super()._brief_fields() | {
            "watch": self.supervision.watch(self.state) if asker else None,
            "question": inquiry.question if asks else None,
            "stall": inquiry.stall if asks else None,
            "history": news,
            "blockers": self.blockers(),
            "evidence": self.state.evidence,
            "flaws": self.state.flaws,
            "not_listening": self.not_listening,
        }


def _budget(restarts: int | None) -> str:
    return "no --restarts" if restarts is None else f"--restarts {restarts}"
