"""This pod's command: what its waiter's words mean for the pod, and what the waiter must do.

A waiter that *supervises* stays the command's parent and reports its end. One that does not
becomes the command, and is never heard from again. The *runner* is the supervisor that was told to
start the command, until every process of it has ended.

It is given the pod's state. It returns events, and `pod_state.py` applies them.
"""

from dataclasses import replace
from typing import NamedTuple

from sidecar.core import history as rules
from sidecar.core.pod_events import Compared, Fact, PhaseEvent, PodEvent, Retries, RunnerChosen
from sidecar.messages.causes import Cause, FailureCause
from sidecar.messages.order import Order, Policy, shell_code
from sidecar.messages.phase import Phase
from sidecar.messages.role import Role
from sidecar.messages.stalls import LookRequest, Watch
from sidecar.messages.stored import Down, End, PodState
from sidecar.messages.waiter import OTHERS_EXIT_CODE, Command, describe
from sidecar.messages.wire import Blocker, Evidence
from sidecar.stalls import looks
from sidecar.stalls.processes import Watched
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
# A controller that names a failed pod takes any that it sees. The kubelet needs two one-second
# ticks to report a pod, and the controller gathers reports for one more.
_CULPRITS_HEAD_START = 4.0


class Situation(NamedTuple):
    """What an order depends on."""

    state: PodState
    all_unblocked: bool
    leader_is_gone: bool
    question: LookRequest | None


class Supervision:
    def __init__(self, role: Role, resumed_at: float) -> None:
        self._role, self._rank, self._resumed_at = role, role.identity.rank, resumed_at
        self._supervised = role.restarts is not None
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
        return self._role.needs_waiter or self._role.needs_connection or bool(state.runner)

    def blockers(self, state: PodState) -> list[Blocker]:
        role, waiter = self._role, self.waiter
        if state.is_open:
            if state.down and waiter and waiter.idle:
                return list(waiter.unmet)
            return [Blocker(Cause.COMMAND, detail=state.down.how)] if state.down else []
        if state.runner or (waiter and waiter.running and not waiter.started_anyway):
            if waiter and waiter.unkillable:
                return [Blocker(Cause.STOPPING, "unkillable", waiter.unkillable)]
            return [Blocker(Cause.STOPPING)]
        if state.started_anyway and not self._supervised:
            return []
        if waiter and waiter.started_anyway:
            # If its command has failed, it is about to exit and would fail every later attempt.
            return [Blocker(Cause.WAITER)] if waiter.status else []
        if waiter and not waiter.terminated:
            return list(waiter.unmet)
        if role.needs_connection:
            return [Blocker(Cause.WAITER, "unconnected" if self.locked and not waiter else "")]
        return [Blocker(Cause.WAITER)] if role.needs_waiter and not self.locked else []

    def lock_seen(self, state: PodState, locked: bool, now: float) -> list[PodEvent]:
        """A supervisor holds the lock for life. One that left unseen may well have succeeded."""
        self.locked = locked
        if locked or self.waiter or now - self._resumed_at < _TO_RECONNECT:
            return []
        return [Fact.RUNNER_ENDED, _down(End.UNSEEN)] if self._misses_runner(state) else []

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
            self._watch = looks.watch(waiter.watched, state.launch.addresses, state.born or 0, now)
        if waiter.without_release and not state.launch:
            events.append(Fact.STARTED_ANYWAY)
        if waiter.has_command and not waiter.unmet and not waiter.running:
            events.append(Compared(waiter.digests))
        if self._is_ahead(state, waiter):
            return [*events, Fact.RUNNER_ENDED]
        if waiter.waiter == state.runner:
            return events + self._hear_runner(state, waiter, now)
        is_new = waiter.supervises and waiter.idle and not (before and before.idle)
        return events + self._hear_newcomer(state, now) if is_new else events

    def pod_leaves(self, state: PodState, now: float) -> list[PodEvent]:
        events = self._ended(state, End.POD_SHUT_DOWN, now)[:1] if self._supervised else []
        self._pod_is_leaving = True
        return events

    def wants_runner(self, state: PodState) -> bool:
        return bool(self.waiter and self.waiter.supervises and state.is_open and not state.runner)

    def choose_runner(self, pod: Situation, now: float) -> list[PodEvent]:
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
        state, role = pod.state, self._role
        policy = Policy(self._supervised, role.stop_grace, diagnose=role.diagnose)
        order = Order("wait", state.round, policy)
        if waiter.running and (asked := pod.question):
            order = order._replace(question=asked.number, after_failure=asked.after_failure)
        if self._supervised:
            return self._order_under_restarts(state, waiter, order)
        if waiter.status is not None:
            return self._order_after_the_end(pod, waiter.status, order)
        if waiter.supervises and self.waiter and self.waiter.waiter == waiter.waiter:
            starts = waiter.waiter == state.runner
        else:  # It becomes the command, or is in a second container.
            starts = self._may_start(pod, replace(waiter, supervises=False))
        return order._replace(action="start") if starts else order

    def _order_after_the_end(self, pod: Situation, status: int, order: Order) -> Order:
        """Under --diagnose, a pod stays until the cause is known and has become an Event."""
        state = pod.state
        if self._role.diagnose and status and state.evidence:
            if not rules.has_ended(state.history, state.round) and not pod.leader_is_gone:
                return order._replace(awaits_cause=True)
            order = order._replace(delay=self._exit_delay(state))
        return order._replace(action="exit", exit_code=shell_code(status))

    def _exit_delay(self, state: PodState) -> float:
        """There is none where no kubelet is watching."""
        wait = self._role.event_wait
        is_culprit = any(failure.rank == self._rank for failure in state.history.failures[-1:])
        return wait + _CULPRITS_HEAD_START if wait and not is_culprit else wait

    def _order_under_restarts(self, state: PodState, waiter: Command, order: Order) -> Order:
        history, is_runner = state.history, waiter.waiter == state.runner
        if state.phase is Phase.FINISHED and waiter.status == 0:
            # The last failure may be so recent that it has yet to become an Event.
            ran = waiter.ended_at - (state.released_at or 0)
            delay = max(0, self._role.event_wait - ran) if history.failures else 0
            return order._replace(action="start" if waiter.running else "exit", delay=round(delay))
        if is_runner and state.phase is Phase.RELEASED:
            return order._replace(action="start")
        if self._is_ahead(state, waiter):
            order = order._replace(round=waiter.round)
        if history.failures:
            order = order._replace(delay=self._role.stop_grace + rules.back_off(history))
        if is_runner or (waiter.running and not waiter.started_anyway):
            # On a pod that is shutting down, the kubelet decides how long the command has.
            return order if self._pod_is_leaving else order._replace(action="stop")
        if state.phase is Phase.GIVEN_UP:
            code = self._own_exit_code(state) or OTHERS_EXIT_CODE
            return order._replace(action="exit", exit_code=code, delay=self._exit_delay(state))
        return order

    def _is_in(self, state: PodState, phase: Phase) -> bool:
        return state.phase is phase and not self._pod_is_leaving

    def _is_ahead(self, state: PodState, waiter: Command) -> bool:
        """Whether it ran in a round that we lack, because our state could not be stored."""
        return self._supervised and waiter.round > state.round

    def _misses_runner(self, state: PodState) -> bool:
        """Without --restarts, one that was told to shut down is kept until another comes."""
        return bool(state.runner) and (self._supervised or not state.down)

    def _may_start(self, pod: Situation, waiter: Command) -> bool:
        state = pod.state
        if not state.is_open or waiter.terminated:
            return False
        if waiter.unmet and not waiter.without_release and waiter.round < max(1, state.round):
            return False
        if self._supervised:
            return self._is_in(state, Phase.RELEASED)
        if waiter.status is not None:
            return False
        if waiter.supervises and state.down:
            if state.history.any_finished or state.history.goodbyes.ended != "0":
                return True  # The group will never be whole, so holding it would be a hang.
            return pod.all_unblocked and not state.evidence and not pod.leader_is_gone
        if waiter.live and not pod.all_unblocked:
            return False
        # A waiter that was held with the others starts with them, even if the leader has gone.
        return waiter.saw_shut or not waiter.has_command or not pod.leader_is_gone

    def _hear_runner(self, state: PodState, waiter: Command, now: float) -> list[PodEvent]:
        status = None if waiter.stopped else waiter.status
        if waiter.terminated and not self._supervised:
            # The pod may be going, and then this is no failure.
            return [] if status is None else [_down(End.TERMINATED)]
        is_current = waiter.round == state.round or waiter.started_anyway or not self._supervised
        events: list[PodEvent] = []
        if waiter.terminated:
            events = self._ended(state, End.TERMINATED, now)
        elif not is_current:
            return []  # Our order to start is still on its way.
        elif status:
            events = self._own_failure(state, waiter, status)
        elif status == 0:
            events = [PhaseEvent.SUCCEEDED]
        elif waiter.stopped:  # Only a sidecar that has forgotten its own order is still released.
            events = self._ended(state, End.STATE_LOST, now)
        has_ended = not waiter.running and (not waiter.idle or waiter.stopped)
        return [*events, Fact.RUNNER_ENDED] if has_ended else events

    def _hear_newcomer(self, state: PodState, now: float) -> list[PodEvent]:
        if state.phase is Phase.FINISHED and not self._supervised:
            evidence = self._evidence(state, describe(0), now, FailureCause.EXIT, code=0)
            down = Down(End.EXITED, evidence.how)
            return [PhaseEvent.RAN_AGAIN, evidence, Fact.RUNNER_ENDED, down]
        last = state.down and state.down.end
        end = End.TERMINATED if last is End.TERMINATED else End.CONTAINER_RESTARTED
        failure = self._ended(state, end, now) if state.runner or last is End.UNSEEN else []
        events: list[PodEvent] = [*failure, Fact.RUNNER_ENDED, PhaseEvent.RETURNED]
        if self._role.may_finish and state.history.any_finished:
            events.append(Retries(after=0))  # A Job never runs a finished rank again.
        return events

    def _own_failure(self, state: PodState, waiter: Command, status: int) -> list[PodEvent]:
        role, seen = self._role, waiter.watched or Watched()
        processes = seen.processes if role.diagnose else None
        end = looks.explain(status, processes, seen.oom_killed, role.fatal_exit_codes)
        raised_at = waiter.ended_at if end.at is None else end.at - (state.born or 0)
        at = min(max(raised_at, 0.0), waiter.ended_at)
        cause = FailureCause.SIGNAL if status < 0 else FailureCause.EXIT
        evidence = self._evidence(state, plain(end.how, 260), at, cause, end.code)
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
        fatal = code in self._role.fatal_exit_codes
        return Evidence(state.round, self._rank, self._role.node, how, at, code, fatal, cause=cause)

    def _failure(self, state: PodState, evidence: Evidence, end: End) -> list[PodEvent]:
        if self._is_in(state, Phase.RELEASED):
            return [evidence, Down(end, evidence.how)]
        # A command that ended before our order to stop came may have been the first to fail.
        return [evidence] if self._is_in(state, Phase.STOPPING) and end is End.EXITED else []

    def _own_exit_code(self, state: PodState) -> int | None:
        """The code of this pod's command, if that was the first to fail."""
        culprits = [failure.rank for failure in state.history.failures[-1:]]
        own = (e.exit_code for e in state.evidence if [e.rank] == culprits == [self._rank])
        return next(own, None)


def _down(end: End) -> Down:
    return Down(end, _HOW[end])
