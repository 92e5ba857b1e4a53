"""This pod's command: what its waiter's words mean for the pod, and what the waiter must do.

A waiter that *supervises* stays the command's parent and reports its end. One that does not
becomes the command, and is never heard from again.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from sidecar.core import history as rules
from sidecar.core.barrier import Event, Phase
from sidecar.core.causes import Cause
from sidecar.core.command import OTHERS_EXIT_CODE, Command, Order, describe, exit_code
from sidecar.core.messages import Blocker

if TYPE_CHECKING:
    from sidecar.core.participant import Participant

_DIED, _RESTARTED = "its supervisor died", "its container was restarted"
_ENDED_UNSEEN = "its supervisor had ended"
_TERMINATED = "it was told to shut down"


class Supervision:
    def __init__(self, pod: "Participant") -> None:
        self._pod = pod
        self.waiter: Command | None = None  # the one that is connected, and speaks for the pod
        self.locked = False  # some waiter holds the state directory's lock

    @property
    def has_stopped(self) -> bool:
        return not self._pod.state.runner

    def blockers(self) -> list[Blocker]:
        pod, waiter = self._pod, self.waiter
        role, state = pod.role, pod.state
        if pod.released:
            if state.down and waiter and waiter.idle:
                return list(waiter.unmet)
            return [Blocker(Cause.COMMAND, detail=state.down)] if state.down else []
        if state.runner or (waiter and waiter.running and not waiter.went_on):
            return [Blocker(Cause.STOPPING)]
        if state.went_on and not pod.supervised:
            return []
        if waiter and not waiter.terminated:
            return list(waiter.unmet)
        if role.needs_connection:
            return [Blocker(Cause.WAITER, "unconnected" if self.locked and not waiter else "")]
        return [Blocker(Cause.WAITER)] if role.needs_waiter and not self.locked else []

    def lock_seen(self, locked: bool, now: float) -> None:
        """A supervisor holds the lock for life, so a restarted sidecar can tell that it died."""
        pod, before = self._pod, (self.locked, self._pod.state)
        self.locked = locked
        if not locked and self.waiter is None and (pod.state.runner or pod.supervised):
            self._lose_runner(_ENDED_UNSEEN, now)
        if before != (locked, pod.state):
            pod.changed(now)

    def hung_up(self, now: float) -> None:
        waiter, self.waiter = self.waiter, None
        if waiter and waiter.waiter == self._pod.state.runner:
            self._lose_runner(_DIED, now)
        self._pod.changed(now)

    def hear(self, waiter: Command, now: float) -> None:
        pod, self.waiter = self._pod, waiter
        if waiter.went_on and not pod.state.launch:
            pod.store(went_on=True)
        if waiter.has_command and not waiter.unmet and not waiter.running:
            pod.store(digests=waiter.digests)
        if waiter.waiter == pod.state.runner:
            self._hear_runner(waiter, now)
        elif waiter.supervises and waiter.idle:
            self._hear_newcomer(now)
        pod.changed(now)

    def hand_over(self) -> None:
        """Who may start the command is stored first, so that its death is always noticed."""
        pod, waiter = self._pod, self.waiter
        if waiter and waiter.supervises and not pod.state.runner and self._may_start(waiter):
            pod.store(runner=waiter.waiter, down="")
            if not pod.supervised and not pod.hears_of_rounds:
                pod.store(evidence=())

    def order(self, waiter: Command) -> Order:
        pod = self._pod
        state, is_runner = pod.state, waiter.waiter == pod.state.runner
        if not pod.supervised:
            if waiter.status is not None:
                return Order("exit", exit_code=exit_code(waiter.status))
            if waiter.supervises and self.waiter and self.waiter.waiter == waiter.waiter:
                return Order("start" if is_runner else "wait", state.round)
            starts = self._may_start(replace(waiter, supervises=False))  # as in a second container
            return Order("start" if starts else "wait", state.round)
        if is_runner and state.phase is Phase.RELEASED:
            return Order("start", state.round)
        if state.phase is Phase.FINISHED and waiter.status == 0:
            return Order("start" if waiter.running else "exit", state.round)  # "start": carry on
        if is_runner or (waiter.running and not waiter.went_on):
            # On a pod that is shutting down, the kubelet decides how long the command has.
            return Order("wait" if pod.left_at is not None else "stop", state.round)
        if state.phase is Phase.GIVEN_UP:
            return Order("exit", exit_code=self._last_exit_code())
        return Order("wait", state.round)

    def _may_start(self, waiter: Command) -> bool:
        pod = self._pod
        if not pod.released or waiter.terminated or (waiter.unmet and not waiter.went_on):
            return False
        if pod.supervised:
            return pod.phase is Phase.RELEASED
        if waiter.status is not None:
            return False
        if waiter.supervises and pod.state.down:
            goodbyes = pod.history.goodbyes
            if rules.any_finished(pod.history) or goodbyes.ended != "0":
                return True  # the group will never be whole, so holding it would be a hang
            is_unnamed = pod.state.evidence and pod.hears_of_rounds
            return pod.gathered and not is_unnamed and not pod.leader_is_gone
        if waiter.live and not pod.gathered:
            return False
        # One that was counted goes with the rest, whatever has become of the leader.
        return waiter.saw_shut or not waiter.has_command or not pod.leader_is_gone

    def _hear_runner(self, waiter: Command, now: float) -> None:
        pod = self._pod
        if pod.supervised and waiter.terminated:
            self._fail(_TERMINATED, now)
        if pod.supervised and waiter.round != pod.state.round:
            return  # our order to start is still on its way
        if waiter.status is not None and not waiter.stopped:
            if waiter.terminated:
                pod.store(down=_TERMINATED)  # the pod may be going, and then that is no failure
                if not pod.supervised:
                    return
            elif waiter.status:
                self._fail(describe(waiter.status), waiter.ended_at, exit_code(waiter.status))
            elif not pod.state.evidence or not pod.supervised:
                pod.move(Event.SUCCEEDED)
        if not waiter.running and (waiter.status is not None or waiter.stopped):
            pod.store(runner="")

    def _hear_newcomer(self, now: float) -> None:
        pod = self._pod
        if pod.state.runner:
            self._fail(pod.state.down or _RESTARTED, now)
            pod.store(runner="")
        elif pod.phase is Phase.FINISHED:
            pod.move(Event.RETURNED)
            if pod.supervised:
                pod.store(waiting_since=now)
            else:
                pod.move(Event.RELEASED)
                self._fail(describe(0), now, 0)

    def _lose_runner(self, how: str, now: float) -> None:
        pod = self._pod
        if pod.supervised or not pod.state.down:
            self._fail(how, now)
            pod.store(runner="")

    def _fail(self, how: str, at: float, code: int | None = None) -> None:
        pod = self._pod
        if pod.supervised and pod.phase is Phase.STOPPING and code is not None:
            pod.record_own_failure(how, at, code)
        elif pod.phase is Phase.RELEASED:
            pod.record_own_failure(how, at, code)
            pod.store(down=how)

    def _last_exit_code(self) -> int:
        pod = self._pod
        culprits = [failure.rank for failure in pod.history.failures[-1:]]
        own = [e.exit_code for e in pod.state.evidence if [e.rank] == culprits == [pod.rank]]
        return (own and own[0]) or OTHERS_EXIT_CODE
