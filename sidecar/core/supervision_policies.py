"""What differs in supervising a command with and without --restarts."""

from dataclasses import replace

from sidecar.core import history as rules
from sidecar.core.pod_state import Fact, PhaseEvent, PodEvent, Retries, RunnerChosen
from sidecar.core.supervision import Situation, Supervision, down, runner_ended
from sidecar.messages.order import Order, shell_code
from sidecar.messages.states import Phase
from sidecar.messages.stored import Down, End, PodState
from sidecar.messages.waiter import OTHERS_EXIT_CODE, Command

# A controller that names a failed pod takes any that it sees. The culprit's sidecar stays for its
# Event, the kubelet needs two one-second ticks to report a pod, and the controller one more.
_CULPRITS_HEAD_START = 7.0


class Watching(Supervision):
    """It stops nobody. A failure is only named, and the workload deals with it."""

    def _has_let_trainer_go(self, state: PodState) -> bool:
        return state.started_anyway

    def _misses_runner(self, state: PodState) -> bool:
        """One that was told to shut down is kept until another comes."""
        return bool(state.runner) and not state.down

    def _may_start(self, pod: Situation, waiter: Command) -> bool:
        state = pod.state
        if not super()._may_start(pod, waiter) or waiter.status is not None:
            return False
        if waiter.after_init:
            return True
        if waiter.supervises and state.down:
            if state.history.any_finished or state.history.goodbyes.ended != "0":
                return True  # The group will never be whole, so holding it would be a hang.
            return pod.all_unblocked and not state.evidence and not pod.leader_is_gone
        if waiter.live and not pod.all_unblocked:
            return False
        # A waiter that was held with the others starts with them, even if the leader has gone.
        return waiter.saw_shut or not waiter.has_command or not pod.leader_is_gone

    def _order(self, pod: Situation, waiter: Command, order: Order) -> Order:
        state = pod.state
        if waiter.status is not None:
            # The cause may be on another pod. It belongs in this one's termination message.
            is_named = rules.has_ended(state.history, state.round) or pod.leader_is_gone
            if self._options.diagnose and state.down and state.evidence and not is_named:
                return order._replace(awaits_cause=True)
            return order._replace(action="exit", exit_code=shell_code(waiter.status))
        if waiter.supervises and self.waiter and self.waiter.waiter == waiter.waiter:
            starts = waiter.waiter == state.runner
        else:  # It becomes the command, or is in a second container.
            starts = self._may_start(pod, replace(waiter, supervises=False))
        return order._replace(action="start") if starts else order

    def _hear_runner(self, state: PodState, waiter: Command, now: float) -> list[PodEvent]:
        if waiter.terminated:  # The pod may be going, and then this is no failure.
            return [] if waiter.status is None else [down(End.TERMINATED)]
        if state.down and waiter.status is None and not waiter.raised:
            return [RunnerChosen(waiter.waiter)]  # The script has dealt with an exception.
        return self._outcome(state, waiter, now)

    def _hear_newcomer(self, state: PodState, waiter: Command, now: float) -> list[PodEvent]:
        if not waiter.supervises:
            return []
        if state.phase is not Phase.FINISHED:
            return self._predecessor_ended(state, now)
        evidence = self._exit_0(state, now)
        return [PhaseEvent.RAN_AGAIN, evidence, Fact.RUNNER_ENDED, Down(End.EXITED, evidence.how)]


class Restarting(Supervision):
    """Each round is an attempt, and a failure anywhere ends it everywhere."""

    def pod_leaves(self, state: PodState, now: float) -> list[PodEvent]:
        # With no wrapper, nothing tells a pod that has finished from one that is evicted.
        events = [] if state.unwrapped else self._ended(state, End.POD_SHUT_DOWN, now)[:1]
        return events + super().pod_leaves(state, now)

    def due(self, state: PodState) -> float | None:
        """When a rank that had finished, and whose container has come back, ends the attempt.

        A StatefulSet restarts a server that exits 0. The others get a grace, to finish too.
        """
        is_back = state.phase is Phase.WAITING and 0 < state.round == state.history.round
        if not is_back or state.evidence or state.history.has_failed or self._options.may_finish:
            return None
        return state.waiting_since + self._options.stop_grace

    def step(self, pod: Situation, now: float) -> list[PodEvent]:
        if (due := self.due(pod.state)) is not None and now >= due:
            return [self._exit_0(pod.state, pod.state.waiting_since)]
        return super().step(pod, now)

    def _has_let_trainer_go(self, state: PodState) -> bool:
        """A wrapper that has yet to come will join whichever attempt is running by then."""
        return state.unwrapped and bool(state.launch or state.started_anyway)

    def _is_ahead(self, state: PodState, waiter: Command) -> bool:
        return waiter.round > state.round

    def _may_start(self, pod: Situation, waiter: Command) -> bool:
        return super()._may_start(pod, waiter) and self._is_in(pod.state, Phase.RELEASED)

    def _order(self, pod: Situation, waiter: Command, order: Order) -> Order:
        state, history = pod.state, pod.state.history
        is_runner = waiter.waiter == state.runner
        if state.phase is Phase.FINISHED and waiter.status == 0:
            return order._replace(action="start" if waiter.running else "exit")
        if (is_runner or not waiter.has_command) and state.phase is Phase.RELEASED:
            return order._replace(action="start")
        order = order._replace(gate_gave_way=state.started_anyway and not state.launch)
        if self._is_ahead(state, waiter):
            order = order._replace(round=waiter.round)
        if history.failures:  # A rank may use one grace to finish a write, and one for SIGTERM.
            order = order._replace(delay=2 * self._options.stop_grace + rules.back_off(history))
        if is_runner or (waiter.running and not waiter.started_anyway):
            # On a pod that is shutting down, the kubelet decides how long the command has.
            return order if self._pod_is_leaving else order._replace(action="stop")
        return self._order_to_give_up(state, order) if state.phase is Phase.GIVEN_UP else order

    def _order_to_give_up(self, state: PodState, order: Order) -> Order:
        is_culprit = any(failure.rank == self._rank for failure in state.history.failures[-1:])
        own = (each.exit_code for each in state.evidence if is_culprit and each.rank == self._rank)
        delay = _CULPRITS_HEAD_START if self._options.has_kubelet and not is_culprit else 0.0
        code = next(own, None) or OTHERS_EXIT_CODE
        return order._replace(action="exit", exit_code=code, delay=delay)

    def _hear_runner(self, state: PodState, waiter: Command, now: float) -> list[PodEvent]:
        if waiter.terminated:
            return self._ended(state, End.TERMINATED, now) + runner_ended(waiter)
        if waiter.round != state.round and not waiter.started_anyway:
            return []  # Our order to start is still on its way.
        return self._outcome(state, waiter, now)

    def _hear_newcomer(self, state: PodState, waiter: Command, now: float) -> list[PodEvent]:
        if waiter.has_command and state.unwrapped:
            return []  # It carries on from this pod's init container, and is no retry.
        events = self._predecessor_ended(state, now)
        if self._options.may_finish and state.history.any_finished:
            events.append(Retries(after=0))  # A Job never runs a finished rank again.
        return events
