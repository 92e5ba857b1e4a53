"""What every pod does, whatever its rank: it moves through the phases in `pod_state.py`.

Times are seconds since this pod's sidecar first started. Every method costs the same at any size,
except where a round begins or ends.
"""

from dataclasses import replace
from typing import Any

from sidecar.core import history as rules
from sidecar.core import joining
from sidecar.core.judge import Judge
from sidecar.core.peers import Peers, noted
from sidecar.core.pod_state import (
    Checked,
    Fact,
    Launched,
    Learned,
    PhaseEvent,
    PodEvent,
    Retries,
    apply,
)
from sidecar.core.supervision import Situation
from sidecar.core.supervision_policies import Restarting, Watching
from sidecar.messages.facts import GOODBYE, Facts, Onsets, Peer
from sidecar.messages.observation import Observation
from sidecar.messages.order import Order
from sidecar.messages.pod_options import PodOptions
from sidecar.messages.stalls import LookRequest, Stall
from sidecar.messages.states import Cause, Phase
from sidecar.messages.stored import PodState
from sidecar.messages.waiter import Command
from sidecar.messages.wire import Answer, Blocker, Evidence, Flaw, History, Launch, Report


class Participant:
    def __init__(self, options: PodOptions, state: PodState, now: float) -> None:
        self.options, self.state = options, state
        self.rank, self.size = options.identity.rank, options.identity.size
        self.supervised = options.restarts is not None
        self.resumed_at = now  # above 0 if the sidecar has restarted
        self.peers = Peers(options, now)
        self.supervision = (Restarting if self.supervised else Watching)(options, now)
        self._judge = Judge(options, state.incarnation, self.peers.silent)
        self.inquiry = self._judge.inquiry
        self.unmet = dict.fromkeys(options.requirements, "not checked yet")
        ports = map(str, options.expected_ports)
        self.not_listening = tuple(Blocker(Cause.NOT_LISTENING, port) for port in ports)
        self.checking = False  # the built-in checks of the trainer have not ended
        self.left_at: float | None = None
        self.onsets = Onsets(now)
        self.revision = 0  # grows with every change
        self.due: float | None = None  # when `changed` must be called, though nothing is seen
        self._facts: tuple[int, Facts] | None = None
        self._cut_short = False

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
    def is_unblocked(self) -> bool:
        return not (self.peers.awaited or self.leaving or self.blockers())

    @property
    def all_unblocked(self) -> bool:
        """Whether every rank is ready now, --expect-port aside."""
        return self.is_unblocked

    @property
    def whole(self) -> bool:
        between_attempts = self.supervised and not self.released
        return self.all_unblocked and not self.not_listening and not between_attempts

    @property
    def leader(self) -> Report | None:
        """For a member, the leader's latest report. It is None while the leader is missing."""
        return None

    @property
    def is_counted(self) -> bool:
        """False while the leader counts another pod at this rank."""
        return True

    @property
    def leader_is_gone(self) -> bool:
        """Whether the launch environment would point at a leader that is no longer there."""
        return False

    @property
    def giving_up(self) -> str:
        return rules.reason_to_give_up(self.history, self.options.restarts)

    @property
    def stall(self) -> Stall | None:
        """As this pod has found it. A member otherwise has it from the leader's status."""
        return self.inquiry.stall or (asker.stall if (asker := self._asker) else None)

    @property
    def question(self) -> LookRequest | None:
        """What this pod's watcher is to answer."""
        return self.inquiry.question or (asker.question if (asker := self._asker) else None)

    def blockers(self) -> tuple[Blocker, ...]:
        found = [Blocker(Cause.REQUIREMENT, label, why) for label, why in self.unmet.items()]
        found += self.supervision.blockers(self.state)
        if self.options.strict and not self.released:
            if self.state.flaws or self.peers.closed_links:
                found.append(Blocker(Cause.PREFLIGHT))
            elif self.checking or self.peers.has_untried_port:
                found.append(Blocker(Cause.CHECK, "the built-in checks", "still running"))
        return tuple(found)

    def brief_report(self) -> Report:
        """The short report that neighbours get."""
        return Report(**self._brief_fields())

    def report(self) -> Report:
        return self.brief_report()

    def facts(self) -> Facts:
        """On the leader this looks at every rank, so take it only when something is to be shown."""
        if not self._facts or self._facts[0] != self.revision:
            self._facts = self.revision, self._gather_facts()
        return self._facts[1]

    def _gather_facts(self) -> Facts:
        return Facts(
            self.options,
            self.state,
            self.phase,
            self.peers,
            self.onsets,
            self.resumed_at,
            leaving=self.leaving,
            cut_short=self._cut_short,
            whole=self.whole,
            blockers=self.blockers(),
            not_listening=self.not_listening,
            closed_links=self.peers.closed_links,
            giving_up=self.giving_up,
            stall=self.stall,
            stall_count=self.inquiry.stall_count,
            waiting=self.inquiry.waiting,
            leader=self.leader,
            is_counted=self.is_counted,
        )

    def order(self, waiter: Command) -> Order:
        return self.supervision.order(self._situation(), waiter)

    def observe(self, rank: int, seen: Observation, now: float) -> None:
        peer, answer, state = self.peers[rank], seen.answer, self.state
        is_news = self.peers.is_news(rank, seen)
        if answer:
            peer.heard = now if seen.heard is None else seen.heard
            peer.started = peer.heard - answer.age
            if rank != self.rank:
                if is_news:
                    self._learn(answer.report, now)
                self._hear(rank, answer, now)
        if is_news:
            self._before_update(peer, seen)
            self.peers.take(rank, seen, self.state.launch is not None, now)
            self._review(rank)
            if (report := peer.report) and rank != self.rank:
                self.inquiry.hear(rank, report.node, report.watch, peer.started, not peer.cause)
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
            self._apply([Checked(flaws)], now)
            self.changed(now)

    def port_tried(self, rank: int, is_open: bool, now: float) -> None:
        is_news = self.options.strict or not is_open or rank in self.peers.closed_links
        self.peers.note_port(rank, is_open)
        if is_news:
            self.changed(now)

    def listens(self, missing: tuple[Blocker, ...], now: float) -> None:
        if missing != self.not_listening:
            self.not_listening = missing
            self.changed(now)

    def leave(self, now: float) -> None:
        if self.left_at is not None:
            return
        is_unfinished = bool(self.state.runner or self.state.down)
        self._cut_short = is_unfinished or self.supervised or not self.options.may_finish
        self._apply(self.supervision.pod_leaves(self.state, now), now)
        self.left_at = now
        self.changed(now)

    def hear_waiter(self, waiter: Command, now: float) -> None:
        self._apply(self.supervision.hear(self.state, waiter, now), now)
        self.changed(now)

    def waiter_hung_up(self, now: float) -> None:
        self._apply(self.supervision.hung_up(self.state, now), now)
        self.changed(now)

    def lock_seen(self, locked: bool, now: float) -> None:
        before = (self.supervision.locked, self.state)
        self._apply(self.supervision.lock_seen(self.state, locked, now), now)
        if before != (locked, self.state):
            self.changed(now)

    def changed(self, now: float) -> None:
        """Update the phase, the history and the release after anything has changed."""
        self.revision += 1
        self.due = None
        watch = self.supervision.watch(self.state)
        self.inquiry.hear(self.rank, self.options.node, watch, 0.0, True)
        if self._judges:
            self._remember(self._judge.step(self.history, self.state.evidence, self.leaving, now))
            self._consider_giving_up(now)
        else:
            self._judge.rest()
        if self.supervised:
            self._apply([PhaseEvent.CHANGED], now)
        if self.state.arrived is None and not self.blockers():
            self._apply([Fact.ARRIVED], now)
        self._decide(now)
        if self.peers.running and not self.state.launch:
            self._join(now)
        times = self.due, self.inquiry.due, self.supervision.due(self.state)
        self.due = min(filter(None, times), default=None)
        may_step = self.supervision.may_step(self.state)
        events = self.supervision.step(self._situation(), now) if may_step else []
        self._apply(events, now)
        self._note_onsets(now)
        if any(isinstance(event, PhaseEvent | Evidence) for event in events):
            self.changed(now)  # The command turns out to have ended already.

    def _join(self, now: float) -> None:
        patience = joining.patience(self.options, self.history)
        if patience is None or self.leaving or not self.is_counted or self.blockers():
            return
        if now >= (due := next(iter(self.peers.running.values())) + patience):
            self._release(joining.launch(self.options, self.peers), "", now)
        else:
            self.due = min(due, self.due or due)

    def _situation(self) -> Situation:
        return Situation(self.state, self.all_unblocked, self.leader_is_gone, self.question)

    @property
    def _judges(self) -> bool:
        return self.state.phase is not Phase.FINISHED

    @property
    def _asker(self) -> Report | None:
        asker = self.history.lowest_running
        peer = self.peers.get(asker)
        return peer.report if peer and not peer.cause and asker != self.rank else None

    def _decide(self, now: float) -> None:
        return  # A member does not decide on a release.

    def _hear(self, rank: int, answer: Answer, now: float) -> None:
        """Called while `peers` still holds what was known before."""
        return

    def _before_update(self, peer: Peer, seen: Observation) -> None:
        return

    def _peer_is_unblocked(self, rank: int, peer: Peer) -> bool:
        return peer.cause is None

    def _review(self, rank: int) -> None:
        is_unblocked = self._peer_is_unblocked(rank, self.peers[rank])
        (self.peers.awaited.discard if is_unblocked else self.peers.awaited.add)(rank)

    def _note_onsets(self, now: float) -> None:
        state = self.state
        faults = self.blockers() + (self.not_listening if self.released else ())
        facts = (state.digests, *state.evidence, *state.flaws, *self.peers.closed_links)
        self.onsets = noted(self.onsets, faults, facts + (GOODBYE,) * self.leaving, now)

    def _learn(self, report: Report, now: float) -> None:
        is_newcomer, history = not self.history.round, report.history
        # A newcomer takes no history from a pod on its way out, which may be of a deleted job.
        if not history or (is_newcomer and report.phase is Phase.GONE):
            return
        self._remember(rules.merge(self.history, history))
        if is_newcomer and history.given_up and not history.any_finished:
            self._apply([Retries(history.round)], now)

    def _apply(self, events: list[PodEvent], now: float) -> None:
        for event in events:
            self.state = apply(self.state, event, now)

    def _remember(self, history: History) -> None:
        if history is not self.state.history:
            self.state = apply(self.state, Learned(history), 0.0)

    def _record(self, evidence: Evidence, at: float) -> None:
        self._remember(self._judge.record(self.history, evidence, at))

    def _consider_giving_up(self, now: float) -> None:
        if (due := self._judge.give_up_at) is None:
            return
        if self.leaving or (now >= due and not self._may_be_disrupted()):
            self._remember(replace(self.history, given_up=self.giving_up))
        elif now < due:
            self.due = due

    def _may_be_disrupted(self) -> bool:
        """Whether a pod that has not answered since the failure could still make it a free one."""
        return False

    def _release(self, launch: Launch, leader: str, now: float) -> None:
        self._apply([Launched(launch, leader), PhaseEvent.ADMITTED], now)

    def _brief_fields(self) -> dict[str, Any]:
        state = self.state
        return {
            "identity": self.options.identity,
            "incarnation": state.incarnation,
            "opened": self.released,
            "leaving": self.leaving,
            "phase": self.phase,
            "round": state.round,
            "cut_short": self._cut_short,
            "busy": self.supervised and bool(state.runner),
            "node": self.options.node,
            "master_port": state.launch.master_port if state.launch else 0,
            "spare_port": 0 if state.launch else self.options.spare_port,
        }
