"""This pod's command: what its waiter's words mean for the pod, and what the waiter must do.

A waiter that *supervises* stays the command's parent and reports its end. One that does not
becomes the command, and is never heard from again. The *runner* is the supervisor that was told to
start the command, until every process of it has ended.

Nothing here changes the pod. It returns events, and `pod_state.py` applies them.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from sidecar.core import history as rules
from sidecar.core.pod_state import Noted, PhaseEvent, PodEvent
from sidecar.messages.causes import Cause
from sidecar.messages.phase import Phase
from sidecar.messages.stalls import Origin, Watch
from sidecar.messages.waiter import OTHERS_EXIT_CODE, Command, describe
from sidecar.messages.wire import Blocker, Evidence
from sidecar.stalls import looks
from sidecar.stalls.processes import Watched
from sidecar.text import plain
from sidecar.wait_client.lifecycle import Order, shell_code

if TYPE_CHECKING:
    from sidecar.core.participant import Participant

_DIED, _RESTARTED = "its supervisor died", "its container was restarted"
_UNSEEN, _LOST_STATE = "its exit was not seen", "its sidecar lost its state"
_TERMINATED, _SHUT_DOWN = "it was told to shut down", "its pod was shut down"
_DISRUPTIONS = (_TERMINATED, _SHUT_DOWN, _LOST_STATE)
_TO_RECONNECT = 1.0
# A controller that names a failed pod takes any that it sees. The kubelet needs two one-second
# ticks to report a pod, and the controller gathers reports for one more.
_CULPRITS_HEAD_START = 4.0


class Supervision:
    def __init__(self, pod: "Participant") -> None:
        self._pod = pod
        self.waiter: Command | None = None  # The one that is connected, and speaks for the pod.
        self.locked = False  # Some waiter holds the state directory's lock.
        self._watch: Watch | None = None

    @property
    def watch(self) -> Watch | None:
        """What the leader is told of a command that is running."""
        return self._watch if self.waiter and self._pod.phase is Phase.RELEASED else None

    @property
    def needs_lock(self) -> bool:
        """Whether the lock is worth a look. A waiter that is connected speaks for itself."""
        pod = self._pod
        if pod.released:
            return bool(pod.state.runner) and not self.waiter
        return pod.role.needs_waiter or pod.role.needs_connection or bool(pod.state.runner)

    def blockers(self) -> list[Blocker]:
        pod, waiter = self._pod, self.waiter
        role, state = pod.role, pod.state
        if pod.released:
            if state.down and waiter and waiter.idle:
                return list(waiter.unmet)
            return [Blocker(Cause.COMMAND, detail=state.down)] if state.down else []
        if state.runner or (waiter and waiter.running and not waiter.started_anyway):
            if waiter and waiter.unkillable:
                return [Blocker(Cause.STOPPING, "unkillable", waiter.unkillable)]
            return [Blocker(Cause.STOPPING)]
        if state.went_on and not pod.supervised:
            return []
        if waiter and waiter.started_anyway:
            # If its command has failed, it is about to exit and would fail every later attempt.
            return [Blocker(Cause.WAITER)] if waiter.status else []
        if waiter and not waiter.terminated:
            return list(waiter.unmet)
        if role.needs_connection:
            return [Blocker(Cause.WAITER, "unconnected" if self.locked and not waiter else "")]
        return [Blocker(Cause.WAITER)] if role.needs_waiter and not self.locked else []

    def lock_seen(self, locked: bool, now: float) -> list[PodEvent]:
        """A supervisor holds the lock for life. One that left unseen may well have succeeded."""
        pod, self.locked = self._pod, locked
        if locked or self.waiter or now - pod.resumed_at < _TO_RECONNECT:
            return []
        return [Noted(runner="", down=_UNSEEN)] if self._is_runner_missed else []

    def hung_up(self, now: float) -> list[PodEvent]:
        waiter, self.waiter = self.waiter, None
        if waiter and waiter.waiter == self._pod.state.runner and self._is_runner_missed:
            return [*self._failure(_DIED, now), Noted(runner="")]
        return []

    def hear(self, waiter: Command, now: float) -> list[PodEvent]:
        state, before, self.waiter = self._pod.state, self.waiter, waiter
        events: list[PodEvent] = []
        self._watch = None
        if waiter.watched and waiter.running and waiter.status is None and state.launch:
            self._watch = looks.watch(waiter.watched, state.launch.addresses, state.born or 0, now)
        if waiter.went_on and not state.launch:
            events.append(Noted(went_on=True))
        if waiter.has_command and not waiter.unmet and not waiter.running:
            events.append(Noted(digests=waiter.digests))
        if self._is_ahead(waiter):
            return [*events, Noted(runner="")]
        if waiter.waiter == state.runner:
            return events + self._hear_runner(waiter, now)
        is_new = waiter.supervises and waiter.idle and not (before and before.idle)
        return events + self._hear_newcomer(now) if is_new else events

    def pod_leaves(self, now: float) -> list[PodEvent]:
        return self._failure(_SHUT_DOWN, now)[:1] if self._pod.supervised else []

    def choose_runner(self, now: float) -> list[PodEvent]:
        """Choose the supervisor that may start the command.

        That is stored before it is told, so that its death is always noticed.
        """
        pod, waiter = self._pod, self.waiter
        if not waiter or not waiter.supervises or pod.state.runner or not self._may_start(waiter):
            return []
        if self._is_ahead(waiter):
            return [] if waiter.running else self._failure(_LOST_STATE, now)
        if not pod.supervised and not pod.hears_of_rounds:
            return [Noted(runner=waiter.waiter, down="", evidence=())]
        # If our state had fallen behind, the command may have run in this round already.
        return [Noted(runner=waiter.waiter, down=""), *self._hear_runner(waiter, now)]

    def order(self, waiter: Command) -> Order:
        pod = self._pod
        state, role = pod.state, pod.role
        order = Order("wait", state.round, 0, 0, role.restarts, role.stop_grace, role.diagnose)
        if waiter.running and (asked := pod.question):
            order = order._replace(question=asked.number, after_failure=asked.after_failure)
        if pod.supervised:
            return self._order_under_restarts(waiter, order)
        if waiter.status is not None:
            return self._order_after_the_end(waiter.status, order)
        if waiter.supervises and self.waiter and self.waiter.waiter == waiter.waiter:
            starts = waiter.waiter == state.runner
        else:  # It becomes the command, or is in a second container.
            starts = self._may_start(replace(waiter, supervises=False))
        return order._replace(action="start") if starts else order

    def _order_after_the_end(self, status: int, order: Order) -> Order:
        """Under --diagnose, a pod stays until the cause is known and has become an Event."""
        pod = self._pod
        if pod.role.diagnose and status and pod.state.evidence:
            if not rules.has_ended(pod.history, pod.state.round) and not pod.leader_is_gone:
                return order._replace(awaits_cause=True)
            order = order._replace(delay=self._exit_delay())
        return order._replace(action="exit", exit_code=shell_code(status))

    def _exit_delay(self) -> float:
        """There is none where no kubelet is watching."""
        pod, wait = self._pod, self._pod.role.event_wait
        is_culprit = any(failure.rank == pod.rank for failure in pod.history.failures[-1:])
        return wait + _CULPRITS_HEAD_START if wait and not is_culprit else wait

    def _order_under_restarts(self, waiter: Command, order: Order) -> Order:
        pod = self._pod
        state, is_runner = pod.state, waiter.waiter == pod.state.runner
        if state.phase is Phase.FINISHED and waiter.status == 0:
            # The last failure may be so recent that it has yet to become an Event.
            ran = waiter.ended_at - (state.released_at or 0)
            delay = max(0, pod.role.event_wait - ran) if pod.history.failures else 0
            return order._replace(action="start" if waiter.running else "exit", delay=round(delay))
        if is_runner and state.phase is Phase.RELEASED:
            return order._replace(action="start")
        if self._is_ahead(waiter):
            order = order._replace(round=waiter.round)
        if pod.history.failures:
            order = order._replace(delay=order.stop_grace + rules.back_off(pod.history))
        if is_runner or (waiter.running and not waiter.started_anyway):
            # On a pod that is shutting down, the kubelet decides how long the command has.
            return order if pod.left_at is not None else order._replace(action="stop")
        if state.phase is Phase.GIVEN_UP:
            code = self._own_exit_code() or OTHERS_EXIT_CODE
            return order._replace(action="exit", exit_code=code, delay=self._exit_delay())
        return order

    def _is_ahead(self, waiter: Command) -> bool:
        """Whether it ran in a round that we lack, because our state could not be stored."""
        return self._pod.supervised and waiter.round > self._pod.state.round

    @property
    def _is_runner_missed(self) -> bool:
        """Without --restarts, one that was told to shut down is kept until another comes."""
        state = self._pod.state
        return bool(state.runner) and (self._pod.supervised or not state.down)

    def _may_start(self, waiter: Command) -> bool:
        pod = self._pod
        if not pod.released or waiter.terminated:
            return False
        if waiter.unmet and not waiter.went_on and waiter.round < max(1, pod.state.round):
            return False
        if pod.supervised:
            return pod.phase is Phase.RELEASED
        if waiter.status is not None:
            return False
        if waiter.supervises and pod.state.down:
            goodbyes = pod.history.goodbyes
            if rules.any_finished(pod.history) or goodbyes.ended != "0":
                return True  # The group will never be whole, so holding it would be a hang.
            is_unnamed = pod.state.evidence and pod.hears_of_rounds
            return pod.all_unblocked and not is_unnamed and not pod.leader_is_gone
        if waiter.live and not pod.all_unblocked:
            return False
        # A waiter that was held with the others starts with them, even if the leader has gone.
        return waiter.saw_shut or not waiter.has_command or not pod.leader_is_gone

    def _hear_runner(self, waiter: Command, now: float) -> list[PodEvent]:
        pod, status = self._pod, None if waiter.stopped else waiter.status
        if waiter.terminated and not pod.supervised:
            # The pod may be going, and then this is no failure.
            return [] if status is None else [Noted(down=_TERMINATED)]
        is_current = waiter.round == pod.state.round or waiter.started_anyway or not pod.supervised
        events: list[PodEvent] = []
        if waiter.terminated:
            events = self._failure(_TERMINATED, now)
        elif not is_current:
            return []  # Our order to start is still on its way.
        elif status:
            events = self._own_failure(waiter, status)
        elif status == 0:
            events = [PhaseEvent.SUCCEEDED]
        elif waiter.stopped:  # Only a sidecar that has forgotten its own order is still released.
            events = self._failure(_LOST_STATE, now)
        has_ended = not waiter.running and (not waiter.idle or waiter.stopped)
        return [*events, Noted(runner="")] if has_ended else events

    def _hear_newcomer(self, now: float) -> list[PodEvent]:
        pod, state = self._pod, self._pod.state
        if state.phase is Phase.FINISHED and not pod.supervised:
            evidence = Evidence(state.round, pod.rank, pod.role.node, describe(0), now, 0)
            return [PhaseEvent.RAN_AGAIN, evidence, Noted(runner="", down=evidence.how)]
        how = _TERMINATED if state.down == _TERMINATED else _RESTARTED
        failure = self._failure(how, now) if state.runner or state.down == _UNSEEN else []
        events: list[PodEvent] = [*failure, Noted(runner=""), PhaseEvent.RETURNED]
        if pod.role.may_finish and rules.any_finished(pod.history):
            events.append(Noted(retries_after=0))  # A Job never runs a finished rank again.
        return events

    def _own_failure(self, waiter: Command, status: int) -> list[PodEvent]:
        role, seen = self._pod.role, waiter.watched or Watched()
        processes = seen.processes if role.diagnose else None
        end = looks.explain(status, processes, seen.oom_killed, role.fatal_exit_codes)
        raised_at = waiter.ended_at if end.at is None else end.at - (self._pod.state.born or 0)
        at = min(max(raised_at, 0.0), waiter.ended_at)
        return self._failure(plain(end.how, 260), at, end.code, end.origin)

    def _failure(
        self, how: str, at: float, code: int | None = None, origin: Origin = Origin.OWN
    ) -> list[PodEvent]:
        pod, role = self._pod, self._pod.role
        fatal, disruption = code in role.fatal_exit_codes, how in _DISRUPTIONS
        evidence = Evidence(
            pod.state.round, pod.rank, role.node, how, at, code, fatal, disruption, origin
        )
        if pod.phase is Phase.RELEASED:
            return [evidence, Noted(down=how)]
        # A command that ended before our order to stop came may have been the first to fail.
        return [evidence] if pod.phase is Phase.STOPPING and code is not None else []

    def _own_exit_code(self) -> int | None:
        """The code of this pod's command, if that was the first to fail."""
        pod = self._pod
        culprits = [failure.rank for failure in pod.history.failures[-1:]]
        own = (e.exit_code for e in pod.state.evidence if [e.rank] == culprits == [pod.rank])
        return next(own, None)
