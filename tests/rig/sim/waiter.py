"""A supervisor and its command, which speak to the core as the wait client does."""

from dataclasses import replace

from sidecar.core.command import Command
from sidecar.core.diagnosis import history_text


class Waiter:
    def __init__(self, pod, stops_within=0.3):
        self._pod, self._clock, self._chance = pod, pod.clock, pod.group.chance
        self._stops_within = stops_within
        self.state = Command(f"w{next(pod.group.numbers)}", supervises=True)
        self.attempts = []  # those that it started
        self.exit = None  # its exit code, and its termination message
        self._heard = self._order = None
        self._ordered_at = 0.0
        self._is_stopping = False
        self.connect()

    @property
    def is_running(self):
        return self.state.running

    def connect(self):
        self._say()

    def end_command(self, status):
        """By itself. What it leaves behind takes a moment to stop."""
        if self.is_running and self.state.status is None:
            self._is_stopping = True
            self._say(status=status, ended_at=self._clock.now - self._pod.born)
            self._clock.after(self._chance.random() * self._stops_within, self._stopped)
            return True
        return False

    def terminate(self):
        self._is_stopping = True
        self._say(terminated=True)
        self._clock.after(self._chance.random() * 3, self._stopped)

    def die(self):
        self.state, self._pod.waiter = replace(self.state, running=False), None

        def hung_up(sidecar):
            sidecar.driver.barrier.command.hung_up(sidecar.now())
            sidecar.recall()

        self._pod.tell(hung_up, self._pause())

    def tell(self, sidecar):
        """Called in the sidecar, whenever its core has changed."""
        core = sidecar.driver.barrier
        if self._heard and self._heard[0] is sidecar:
            order = core.command.order(self._heard[1])
            if (sidecar, order) != self._order:
                self._order = sidecar, order
                told = history_text.attempt(core.history, core.role.restarts or 0)
                self._ordered_at = max(self._ordered_at, self._clock.now + self._lag())
                wait = self._ordered_at - self._clock.now + 1e-9
                self._clock.after(wait, self._obey, order, core.history.attempt, told)

    def _obey(self, order, attempt, told):
        state = self.state
        if self._pod.waiter is not self or state.terminated:
            return
        is_new = order.round != state.round and (
            self._pod.role.restarts is not None or not state.round
        )
        if order.action == "start" and is_new and not state.running:
            self._is_stopping = False
            self.attempts.append(attempt)
            self._say(round=order.round, running=True, status=None, stopped=False)
            self._pod.group.on_start(self._pod, order.round, attempt)
        elif order.action == "stop" and not state.running:
            self._say(round=order.round, stopped=True)
        elif order.action == "stop" and not self._is_stopping:
            self._is_stopping, self.state = True, replace(state, stopped=True)
            self._clock.after(self._chance.random() * self._stops_within, self._stopped)
        elif order.action == "exit" and not state.running:
            self.exit = order.exit_code, told
            self._pod.ended = self
            self.die()

    def _stopped(self):
        if self._pod.waiter is self:
            self._say(running=False, status=-15 if self.state.status is None else self.state.status)
            if self.state.terminated:
                self.die()
                self._clock.after(0.05, self._pod.shut_down)

    def _say(self, **changes):
        state = self.state = replace(self.state, **changes)

        def hear(sidecar):
            self._heard = sidecar, state
            sidecar.driver.barrier.command.hear(state, sidecar.now())
            sidecar.driver.settle()

        self._pod.tell(hear, self._pause())

    def _pause(self):
        """A pod's socket keeps its order, from one waiter to the next too."""
        pod = self._pod
        pod.last_word = max(pod.last_word, self._clock.now + self._lag()) + 1e-6
        return pod.last_word - self._clock.now

    def _lag(self):
        return 0.001 if self._chance.random() < 0.9 else self._chance.random() * 0.05
