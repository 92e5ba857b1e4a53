"""What every pod does, whatever its rank: it moves through the phases of `barrier.py`.

Times are seconds since this pod's sidecar first started. Every method costs the same at any size,
except where a round begins or ends.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

from sidecar.core import history as rules
from sidecar.core.neighbours import tests_ports
from sidecar.core.peer import GOODBYE, Onsets, Peer
from sidecar.core.pod_state import Noted, PhaseEvent, PodEvent, PodState, apply
from sidecar.core.presence import Observation
from sidecar.core.role import Role
from sidecar.core.supervision import Supervision
from sidecar.messages.causes import Cause
from sidecar.messages.phase import Phase
from sidecar.messages.stalls import LookRequest, Stall
from sidecar.messages.waiter import Command
from sidecar.messages.wire import Answer, Blocker, Evidence, Flaw, History, Launch, Report
from sidecar.stalls.inquiry import Inquiry


class Participant(ABC):
    def __init__(self, role: Role, state: PodState, now: float) -> None:
        self.role, self.state = role, state
        self.rank, self.size = role.identity.rank, role.identity.size
        self.supervised = role.restarts is not None
        self.resumed_at = now  # above 0 if the sidecar has restarted
        self.peers = {rank: Peer(now) for rank in role.watched}
        self.command = Supervision(self)
        self.inquiry = Inquiry(self)
        self.unmet = dict.fromkeys(role.requirements, "not checked yet")
        self.not_listening = tuple(
            Blocker(Cause.NOT_LISTENING, str(p)) for p in role.expected_ports
        )
        self.checking = False  # the built-in checks of the trainer have not ended
        self.left_at: float | None = None
        self.onsets = Onsets(now)
        self.losses = 0  # how often a watched peer vanished after release without a goodbye
        self.revision = 0  # grows with every change
        self.due: float | None = None  # when `changed` must be called, though nothing is seen
        self._cut_short = False
        self._awaited = set(role.watched)
        self._silent: set[int] = set()
        self._give_up_at: float | None = None

    @property
    def phase(self) -> Phase:
        stored = self.state.phase
        return stored if self.left_at is None or stored is Phase.FINISHED else Phase.GONE

    @property
    def history(self) -> History:
        return self.state.history

    @property
    def released(self) -> bool:
        """Whether the gate is open. Only --restarts ever closes it again."""
        return self.state.is_open

    @property
    def leaving(self) -> bool:
        return self.left_at is not None or self.state.phase is Phase.FINISHED

    @property
    def peers_awaited(self) -> int:
        """How many of the watched peers this pod still waits for."""
        return len(self._awaited)

    @property
    def is_unblocked(self) -> bool:
        return not (self._awaited or self.leaving or self.blockers())

    @property
    @abstractmethod
    def all_unblocked(self) -> bool:
        """Whether every rank is ready now, --expect-port aside."""

    @property
    def whole(self) -> bool:
        between_attempts = self.supervised and not self.released
        return self.all_unblocked and not self.not_listening and not between_attempts

    @property
    def leader_is_gone(self) -> bool:
        """Whether the launch environment would point at a leader that is no longer there."""
        return False

    @property
    def hears_of_rounds(self) -> bool:
        """False under a leader of version 5127225, which numbers no rounds."""
        return True

    @property
    def closed_links(self) -> tuple[int, ...]:
        return tuple(rank for rank, peer in self._port_tested if peer.port_is_open is False)

    @property
    def stall(self) -> Stall | None:
        """As this pod has found it. A member otherwise has it from the leader's status."""
        return self.inquiry.stall or (asker.stall if (asker := self._asker) else None)

    @property
    def question(self) -> LookRequest | None:
        """What this pod's watcher is to answer."""
        return self.inquiry.question or (asker.question if (asker := self._asker) else None)

    def waited(self, now: float) -> float:
        state = self.state
        return (state.released_at or 0.0 if self.released else now) - state.waiting_since

    def blockers(self) -> tuple[Blocker, ...]:
        found = [Blocker(Cause.REQUIREMENT, label, why) for label, why in self.unmet.items()]
        found += self.command.blockers()
        if self.role.strict and not self.released:
            if self.state.flaws or self.closed_links:
                found.append(Blocker(Cause.PREFLIGHT))
            elif self.checking or self._has_untried_port():
                found.append(Blocker(Cause.CHECK, "the built-in checks", "still running"))
        return tuple(found)

    def brief_report(self) -> Report:
        """The short report that neighbours get."""
        return Report(**self._brief_fields())

    def report(self) -> Report:
        return self.brief_report()

    def observe(self, rank: int, seen: Observation, now: float) -> None:
        peer, answer, state = self.peers[rank], seen.answer, self.state
        is_news = peer.is_news(seen)
        if answer:
            peer.heard = now if seen.heard is None else seen.heard
            peer.started = peer.heard - answer.age
            if rank != self.rank:
                if is_news:
                    self._learn(answer.report)
                self._hear(rank, answer, now)
        if is_news:
            was_present = peer.cause is None
            self._before_update(peer, seen)
            peer.update(seen, now)
            self._review(rank, now)
            if peer.report and rank != self.rank:
                self.inquiry.hear(rank, peer.report.watch, peer.started, peer.cause is None)
            vanished = peer.lost_at is not None and not peer.said_goodbye
            (self._silent.add if vanished else self._silent.discard)(rank)
            if was_present and peer.cause and not peer.said_goodbye and self.state.launch:
                self.losses += 1
        if is_news or self.state is not state:
            self.changed(now)

    def requirement(self, label: str, why_not: str | None, now: float) -> None:
        """A requirement met once stays met until release."""
        if why_not == self.unmet.get(label) or not (label in self.unmet or self.state.launch):
            return
        if why_not is None:
            del self.unmet[label]
        else:
            self.unmet[label] = why_not
        self.changed(now)

    def checked(self, flaws: tuple[Flaw, ...], pending: bool, now: float) -> None:
        if (flaws, pending) != (self.state.flaws, self.checking):
            self.checking = pending
            self.store(flaws=flaws)
            self.changed(now)

    def port_tried(self, rank: int, is_open: bool, now: float) -> None:
        peer = self.peers[rank]
        is_news = self.role.strict or not is_open or peer.port_is_open is False
        peer.port_is_open = is_open
        if is_news:
            self.changed(now)

    def listens(self, missing: tuple[Blocker, ...], now: float) -> None:
        if missing != self.not_listening:
            self.not_listening = missing
            self.changed(now)

    def leave(self, now: float) -> None:
        if self.left_at is not None:
            return
        state = self.state
        self._cut_short = bool(
            state.runner or state.down or self.supervised or not self.role.may_finish
        )
        self._apply(self.command.pod_leaves(now), now)
        self.left_at = now
        self.changed(now)

    def hear_waiter(self, waiter: Command, now: float) -> None:
        self._apply(self.command.hear(waiter, now), now)
        self.changed(now)

    def waiter_hung_up(self, now: float) -> None:
        self._apply(self.command.hung_up(now), now)
        self.changed(now)

    def lock_seen(self, locked: bool, now: float) -> None:
        before = (self.command.locked, self.state)
        self._apply(self.command.lock_seen(locked, now), now)
        if before != (locked, self.state):
            self.changed(now)

    def store(self, **changes: Any) -> None:
        self.state = apply(self.state, Noted(changes), 0.0)

    def changed(self, now: float) -> None:
        """Update the phase, the history and the release after anything has changed."""
        self.revision += 1
        self.due = None
        self.inquiry.hear(self.rank, self.command.watch, 0.0, True)
        if self._judges:
            self._judge(now)
        else:
            self.inquiry.rest()
        if self.supervised:
            self._apply([PhaseEvent.CHANGED], now)
        if self.state.arrived is None and not self.blockers():
            self.store(arrived=now)
        self._decide(now)
        self.due = min(filter(None, [self.due, self.inquiry.due]), default=None)
        events = self.command.choose_runner(now)
        self._apply(events, now)
        self._note_onsets(now)
        if any(not isinstance(event, Noted) for event in events):
            self.changed(now)  # The command turns out to have ended already.

    @property
    def _judges(self) -> bool:
        return self.state.phase is not Phase.FINISHED

    @property
    def _asker(self) -> Report | None:
        peer = self.peers.get(self.inquiry.asker)
        return peer.report if peer and not peer.cause and self.inquiry.asker != self.rank else None

    @abstractmethod
    def _decide(self, now: float) -> None: ...

    def _hear(self, rank: int, answer: Answer, now: float) -> None:
        """Called while `peers` still holds what was known before."""
        return

    def _before_update(self, peer: Peer, seen: Observation) -> None:
        return

    def _peer_is_unblocked(self, rank: int, peer: Peer) -> bool:
        return peer.cause is None

    def _review(self, rank: int, now: float) -> None:
        is_unblocked = self._peer_is_unblocked(rank, self.peers[rank])
        (self._awaited.discard if is_unblocked else self._awaited.add)(rank)

    def _note_onsets(self, now: float) -> None:
        state = self.state
        faults = self.blockers() + (self.not_listening if self.released else ())
        facts = (state.digests, *state.evidence, *state.flaws, *self.closed_links)
        self.onsets.note(faults, (*facts, GOODBYE) if self.leaving else facts, now)

    def _learn(self, report: Report) -> None:
        is_newcomer, history = not self.history.round, report.history
        # A newcomer takes no history from a pod on its way out, which may be of a deleted job.
        if not history or (is_newcomer and report.phase is Phase.GONE):
            return
        self.store(history=rules.merge(self.history, history))
        if is_newcomer and history.given_up and not rules.any_finished(history):
            self.store(retries_after=history.round)

    def _apply(self, events: list[PodEvent], now: float) -> None:
        for event in events:
            self.state = apply(self.state, event, now)

    def _consider(self, evidence: Evidence, at: float, now: float) -> None:
        if not self.inquiry.holds(evidence, at, now):
            self._record(evidence, at)

    def _record(self, evidence: Evidence, at: float) -> None:
        when, judge = self.role.epoch + at, self.state.incarnation
        self.store(history=rules.with_evidence(self.history, evidence, when, judge, self._silent))

    def _judge(self, now: float) -> None:
        for evidence in self.state.evidence:
            self._consider(evidence, evidence.at, now)
        for evidence, at in self.inquiry.step(now):
            self._record(evidence, at)
        restarts = self.role.restarts
        reason = "" if restarts is None else rules.reason_to_give_up(self.history, restarts)
        if not reason or self.history.given_up:
            self._give_up_at = None
            return
        # Wait a moment for earlier evidence, because the culprit cannot be corrected after giving
        # up.
        if self._give_up_at is None:
            self._give_up_at = now + 0.5 + self.size / 1000
        if now < self._give_up_at and not self.leaving:
            self.due = self._give_up_at
        elif self.leaving or not self._may_be_disrupted():
            self.store(history=replace(self.history, given_up=reason))

    def _may_be_disrupted(self) -> bool:
        """Whether a pod that has not answered since the failure could still make it a free one."""
        return False

    def _release(self, launch: Launch, leader: str, now: float) -> None:
        if self.history.round != self.state.round:
            self.store(round=self.history.round, evidence=())
        self.store(launch=launch, leader=leader)
        self._apply([PhaseEvent.ADMITTED], now)

    def _brief_fields(self) -> dict[str, Any]:
        state = self.state
        return {
            "identity": self.role.identity,
            "incarnation": state.incarnation,
            "opened": self.released,
            "leaving": self.leaving,
            "phase": self.phase,
            "round": state.round,
            "cut_short": self._cut_short,
            "busy": self.supervised and bool(state.runner),
            "node": self.role.node,
            "spare_port": 0 if state.launch else self.role.spare_port,
        }

    @cached_property
    def _port_tested(self) -> list[tuple[int, Peer]]:
        # The leader watches every rank, but tests the ports of only the lowest.
        ranks = self.role.watched[:32]
        return [(rank, self.peers[rank]) for rank in ranks if tests_ports(self.rank, rank)]

    def _has_untried_port(self) -> bool:
        return any(
            peer.port_is_open is None and peer.report and peer.report.spare_port and not peer.cause
            for _, peer in self._port_tested
        )
