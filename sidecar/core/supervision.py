"""This pod's command: what its waiter's words mean for the pod, and what the waiter must do.

A waiter that *supervises* stays the command's parent and reports its end. One that does not
becomes the command, and is never heard from again. The *runner* is the supervisor that was told to
start the command, until every process of it has ended.

It is given the pod's state. It returns events, and `pod_state.py` applies them. What differs with
and without --restarts is in `supervision_policies.py`.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

from sidecar.core.pod_state import Compared, Fact, PhaseEvent, PodEvent, RunnerChosen
from sidecar.messages.order import Order, Policy
from sidecar.messages.pod_options import PodOptions
from sidecar.messages.stalls import LookRequest, Watch
from sidecar.messages.states import Cause, FailureCause, Phase
from sidecar.messages.stored import Down, End, PodState
from sidecar.messages.waiter import Command, Watched, describe
from sidecar.messages.wire import Blocker, Evidence
from sidecar.stalls import endings, looks
from sidecar.text import plain

_HOW = {
    End.UNSEEN: "its exit was not seen",
    End.SUPERVISOR_DIED: "its supervisor died",
    End.CONTAINER_RESTARTED: "its container was restarted",
    End.STATE_LOST: "its sidecar lost its state",
    End.TERMINATED: "it was told to shut down",
    End.POD_SHUT_DOWN: "its pod was shut down",
}
_EVICTIONS = (End.TERMINATED, End.POD_SHUT_DOWN)
_TO_RECONNECT = 1.0


class Situation(NamedTuple):
    """What an order depends on."""

    state: PodState
    all_unblocked: bool
    leader_is_gone: bool
    question: LookRequest | None


class Supervision(ABC):
    def __init__(self, options: PodOptions, resumed_at: float) -> None:
        self._options, self._rank, self._resumed_at = options, options.identity.rank, resumed_at
        given = {name: getattr(options, name) for name in Policy._fields}
        self._policy = Policy(**given)._replace(restarts=options.restarts is not None)
        self.waiter: Command | None = None  # The one that is connected, and speaks for the pod.
        self.locked = False  # Some waiter holds the state directory's lock.
        self._watch: Watch | None = None
        self._pod_is_leaving = False

    def watch(self, state: PodState) -> Watch | None:
        """What the leader is told of a command that is running."""
        return self._watch if self.waiter and self._is_in(state, Phase.RELEASED) else None

    def needs_lock(self, state: PodState) -> bool:
        """Whether the lock is worth a look. A waiter that is connected speaks for itself."""
        if state.is_open:
            return bool(state.runner) and not self.waiter
        return self._options.needs_waiter or self._options.needs_connection or bool(state.runner)

    def blockers(self, state: PodState) -> list[Blocker]:
        options, waiter = self._options, self.waiter
        if state.is_open:
            if state.down and waiter and waiter.idle:
                return list(waiter.unmet)
            return [Blocker(Cause.COMMAND, detail=state.down.how)] if state.down else []
        if state.runner or (waiter and waiter.running and not waiter.started_anyway):
            if waiter and waiter.unkillable:
                return [Blocker(Cause.STOPPING, "unkillable", waiter.unkillable)]
            return [Blocker(Cause.STOPPING)]
        if self._has_let_trainer_go(state):
            return []
        if waiter and waiter.started_anyway:
            # If its command has failed, it is about to exit and would fail every later attempt.
            return [Blocker(Cause.WAITER)] if waiter.status else []
        if waiter and not waiter.terminated:
            return list(waiter.unmet)
        if options.needs_connection:
            return [Blocker(Cause.WAITER, "unconnected" if self.locked and not waiter else "")]
        return [Blocker(Cause.WAITER)] if options.needs_waiter and not self.locked else []

    def lock_seen(self, state: PodState, locked: bool, now: float) -> list[PodEvent]:
        """A supervisor holds the lock for life. One that left unseen may well have succeeded."""
        self.locked = locked
        if locked or self.waiter or now - self._resumed_at < _TO_RECONNECT:
            return []
        return [Fact.RUNNER_ENDED, down(End.UNSEEN)] if self._misses_runner(state) else []

    def hung_up(self, state: PodState, now: float) -> list[PodEvent]:
        waiter, self.waiter = self.waiter, None
        if waiter and waiter.waiter == state.runner and self._misses_runner(state):
            return [*self._ended(state, End.SUPERVISOR_DIED, now), Fact.RUNNER_ENDED]
        return []

    def hear(self, state: PodState, waiter: Command, now: float) -> list[PodEvent]:
        before, self.waiter = self.waiter, waiter
        events: list[PodEvent] = []
        self._watch = None
        if waiter.watched and waiter.running and waiter.status is None and state.launch:
            self._watch = looks.watch(waiter.watched, state.launch.addresses, state.born or 0)
        if waiter.without_release and not state.launch:
            events.append(Fact.STARTED_ANYWAY)
        if waiter.has_command == state.unwrapped:
            events.append(Fact.WRAPPED if waiter.has_command else Fact.UNWRAPPED)
        if waiter.has_command and not waiter.unmet and not waiter.running:
            events.append(Compared(waiter.digests))
        if self._is_ahead(state, waiter):
            return [*events, Fact.RUNNER_ENDED]
        if waiter.waiter == state.runner:
            return events + self._hear_runner(state, waiter, now)
        is_new = waiter.idle and not (before and before.idle)
        return events + self._hear_newcomer(state, waiter, now) if is_new else events

    def pod_leaves(self, state: PodState, now: float) -> list[PodEvent]:
        self._pod_is_leaving = True
        return []

    def due(self, state: PodState) -> float | None:
        """When `step` must be called, though nothing is seen."""
        return None

    def may_step(self, state: PodState) -> bool:
        wants_runner = self.waiter and self.waiter.supervises and state.is_open and not state.runner
        return bool(wants_runner) or self.due(state) is not None

    def step(self, pod: Situation, now: float) -> list[PodEvent]:
        """Choose the supervisor that may start the command.

        That is stored before it is told, so that its death is always noticed.
        """
        state, waiter = pod.state, self.waiter
        if not waiter or not self._may_start(pod, waiter):
            return []
        if self._is_ahead(state, waiter):
            return [] if waiter.running else self._ended(state, End.STATE_LOST, now)
        # If our state had fallen behind, the command may have run in this round already.
        return [RunnerChosen(waiter.waiter), *self._hear_runner(state, waiter, now)]

    def order(self, pod: Situation, waiter: Command) -> Order:
        order = Order("wait", pod.state.round, self._policy)
        if waiter.running and (asked := pod.question):
            order = order._replace(question=asked.number, compare=asked.compare)
        return self._order(pod, waiter, order)

    @abstractmethod
    def _order(self, pod: Situation, waiter: Command, order: Order) -> Order: ...

    @abstractmethod
    def _hear_runner(self, state: PodState, waiter: Command, now: float) -> list[PodEvent]: ...

    @abstractmethod
    def _hear_newcomer(self, state: PodState, waiter: Command, now: float) -> list[PodEvent]: ...

    @abstractmethod
    def _has_let_trainer_go(self, state: PodState) -> bool:
        """Whether the pod counts with no waiter, because its trainer runs or is about to."""

    def _is_in(self, state: PodState, phase: Phase) -> bool:
        return state.phase is phase and not self._pod_is_leaving

    def _is_ahead(self, state: PodState, waiter: Command) -> bool:
        """Whether it ran in an attempt that we lack, because our state could not be stored."""
        return False

    def _misses_runner(self, state: PodState) -> bool:
        return bool(state.runner)

    def _may_start(self, pod: Situation, waiter: Command) -> bool:
        must_pass = not waiter.without_release and waiter.round < max(1, pod.state.round)
        return pod.state.is_open and not waiter.terminated and not (waiter.unmet and must_pass)

    def _outcome(self, state: PodState, waiter: Command, now: float) -> list[PodEvent]:
        """What the runner's command has come to by itself."""
        if waiter.stopped:  # Only a sidecar that has forgotten its own order is still released.
            events = self._ended(state, End.STATE_LOST, now)
        elif waiter.status or waiter.raised:
            events = self._own_failure(state, waiter)
        else:
            events = [PhaseEvent.SUCCEEDED] if waiter.status == 0 else []
        return events + runner_ended(waiter)

    def _predecessor_ended(self, state: PodState, now: float) -> list[PodEvent]:
        last = state.down and state.down.end
        end = End.TERMINATED if last is End.TERMINATED else End.CONTAINER_RESTARTED
        failure = self._ended(state, end, now) if state.runner or last is End.UNSEEN else []
        return [*failure, Fact.RUNNER_ENDED, PhaseEvent.RETURNED]

    def _exit_0(self, state: PodState, at: float) -> Evidence:
        """The command had finished, and the workload has started its container again."""
        return self._evidence(state, describe(0), at, FailureCause.EXIT, code=0)

    def _own_failure(self, state: PodState, waiter: Command) -> list[PodEvent]:
        seen = waiter.watched or Watched()
        end = endings.explain(waiter.status, seen, self._options.fatal_exit_codes)
        raised_at = waiter.ended_at if end.at is None else end.at - (state.born or 0)
        at = min(max(raised_at, 0.0), waiter.ended_at)
        evidence = self._evidence(state, plain(end.how, 260), at, end.cause, end.code)
        return self._failure(state, replace(evidence, origin=end.origin), End.EXITED)

    def _ended(self, state: PodState, end: End, now: float) -> list[PodEvent]:
        """The command has ended, and not by itself. A disruption spends none of the restarts."""
        cause = FailureCause.EVICTION if end in _EVICTIONS else FailureCause.UNKNOWN
        evidence = self._evidence(state, _HOW[end], now, cause)
        disruption = end in _EVICTIONS or end is End.STATE_LOST
        return self._failure(state, replace(evidence, disruption=disruption), end)

    def _evidence(
        self, state: PodState, how: str, at: float, cause: FailureCause, code: int | None = None
    ) -> Evidence:
        fatal = code in self._options.fatal_exit_codes
        return Evidence(
            state.round, self._rank, self._options.node, how, at, code, fatal, cause=cause
        )

    def _failure(self, state: PodState, evidence: Evidence, end: End) -> list[PodEvent]:
        if self._is_in(state, Phase.RELEASED):
            return [evidence, Down(end, evidence.how)]
        # A command that ended before our order to stop came may have been the first to fail.
        return [evidence] if self._is_in(state, Phase.STOPPING) and end is End.EXITED else []


def down(end: End) -> Down:
    return Down(end, _HOW[end])


def runner_ended(waiter: Command) -> list[PodEvent]:
    return [Fact.RUNNER_ENDED] if not waiter.running and (not waiter.idle or waiter.stopped) else []
