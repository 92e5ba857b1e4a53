"""A supervisor's surroundings: made-up processes, and a socket that is sometimes slow.

Every decision is made by the real `lifecycle.decide`.
"""

import math
import signal

from sidecar.messages.waiter import Command
from sidecar.report import history_text
from sidecar.wait_client import lifecycle
from sidecar.wait_client.lifecycle import Action, Event, Stage, State
from tests.rig.sim.watcher import Watcher


class Tree:
    """One run of a command. It takes `stop_time` to end on a signal, and may leave a process."""

    def __init__(self, waiter, is_alive):
        self._waiter, self._clock = waiter, waiter.clock
        self.is_alive = self.command_lives = is_alive
        self.stop_time = waiter.chance.random() * 0.3
        self.stop_status = waiter.chance.choice([0, 1, -signal.SIGTERM])
        self.has_leftover = waiter.chance.random() < 0.5
        self.frozen_until = 0.0  # No signal ends it before then.
        self.writes_until = 0.0
        self.raised = None  # When a worker raised, and whether it still lives.
        self.was_asked = self.was_killed = False
        self.watcher = Watcher(waiter)

    def end(self, status):
        """Returns whether the command was there to end."""
        if not self.command_lives:
            return False
        self.command_lives, self._waiter.ended_at = False, self._clock.now
        self._waiter.handle(Event.COMMAND_ENDED, status=status, leaving=self._waiter.pod.is_deleted)
        if not self.has_leftover:
            self._empty()
        return True

    def ask_command(self):
        self._later(self.stop_time, self.end, self.stop_status)

    def ask_leftovers(self):
        if not self.was_asked:
            self.was_asked = True
            self._later(self.stop_time, self._empty)

    def kill(self):
        if not self.was_killed:
            self.was_killed = True
            self._later(0.001, self.end, -signal.SIGKILL)
            self._later(0.002, self._empty)

    def vanish(self):
        self.is_alive = self.command_lives = False

    def _later(self, seconds, action, *args):
        self._clock.after(seconds + max(0, self.frozen_until - self._clock.now), action, *args)

    def _empty(self):
        if self.is_alive and not self.command_lives:
            self.is_alive = False
            self._waiter.handle(Event.ALL_ENDED)


class Waiter:
    def __init__(self, pod, timeout=math.inf, may_start_anyway=False, after_init=False, then=None):
        """With `then` it is an init container's. It has no command, and calls that as it passes."""
        self.pod, self.clock, self.chance = pod, pod.clock, pod.group.chance
        self.name = f"w{next(pod.group.numbers)}"
        self.then, now = then, self.clock.now
        heard_by = now + 2 if after_init and pod.role.restarts is None else math.inf
        self.state = State(timeout, may_start_anyway, now, after_init, heard_by)
        self.tree, self.ended_at = Tree(self, is_alive=False), 0.0
        self.results, self.checks_fail_until, self._is_checking = {}, 0.0, False
        self.told = None  # The pod's state when the latest order was given.
        self.exit = None  # Its exit code and its termination message.
        self._said = self._heard = self._order = self._tick = None
        self._ordered_at = 0.0
        self.clock.after(0, self.handle, Event.TICK)

    def connect(self):
        self._said = None
        self._say()

    def signal(self, number):
        self.handle(Event.SIGNAL, last_signal=number, leaving=self.pod.is_deleted)

    def handle(self, event, **facts):
        if self.pod.waiter is not self:
            return
        group, before = self.pod.group, self.state.stage
        facts.update(now=self.clock.now, connected=bool(self.pod.sidecar), raised=self.tree.raised)
        facts.update(busy=self.clock.now < self.tree.writes_until)
        self.state, actions = lifecycle.decide(self.state, event, **facts)
        if self.then and self.state.stage is Stage.RUNNING:
            self._say()
            self.die()
            self.then()
            return
        for action in actions:
            group.on_action(self, action)
            self._do(action)
        self._say()
        if self.state.stage is Stage.EXITED:
            code = lifecycle.exit_code(self.state._replace(leaving=self.pod.is_deleted))
            restarts = self.pod.role.restarts or 0
            self.exit = code, self.told and history_text.attempt(self.told.history, restarts, "")
            self.pod.ended = self
            self.die()
        else:
            self._set_tick()
        if self.state.stage is not before:
            group.on_stage(self)

    def die(self):
        self.pod.waiter = None
        self.tree.vanish()

        def hung_up(sidecar):
            sidecar.driver.participant.waiter_hung_up(sidecar.now())
            sidecar.recall()

        self.pod.tell(hung_up, self._pause())

    def tell(self, sidecar):
        """Called in the sidecar, whenever its core has changed."""
        core = sidecar.driver.participant
        if self._heard and self._heard[0] is sidecar:
            order = core.order(self._heard[1])
            if (sidecar, order) != self._order:
                self._order = sidecar, order
                self._ordered_at = max(self._ordered_at, self.clock.now + self._lag()) + 1e-6
                self.clock.after(self._ordered_at - self.clock.now, self._obey, order, core.state)

    def _obey(self, order, told):
        if self.state.order.action != "exit":
            self.told = told
        self.handle(Event.TICK, order=order)

    def _do(self, action):
        is_heeded = self.state.last_signal != signal.SIGUSR2
        if action in (Action.START, Action.START_ANYWAY):
            self.tree, self.results = Tree(self, is_alive=True), {}
        elif action is Action.CHECK and self.pod.role.checks:
            self._check()
        elif action is Action.ASK_COMMAND or (action is Action.PASS_SIGNAL and is_heeded):
            self.tree.ask_command()
        elif action is Action.ASK_LEFTOVERS:
            self.tree.ask_leftovers()
        elif action is Action.KILL:
            self.tree.kill()

    def _check(self):
        def finish(results):
            why = "exit 1" * (self.clock.now < self.checks_fail_until)
            results.update(dict.fromkeys(self.pod.role.checks, (why, "" if why else "abc")))
            self._is_checking = False
            self.handle(Event.TICK)

        if not self._is_checking and not self.has_passed_checks:
            self._is_checking = True
            self.clock.after(self.chance.uniform(0.05, 0.6), finish, self.results)

    @property
    def has_passed_checks(self):
        return all(not self.results.get(check, "?")[0] for check in self.pod.role.checks)

    def _set_tick(self):
        """It wakes less often than a real one, which spares the simulator's time."""
        if self._tick:
            self._tick.cancel()
        pause = max(lifecycle.next_tick(self.state) - self.clock.now, 0)
        self._tick = self.clock.after(4 * pause + 0.001, self.handle, Event.TICK)

    def _say(self):
        is_stuck = self.state.stage is Stage.KILLING and self.tree.frozen_until > self.clock.now
        watched = self.tree.watcher.report() if self.state.order.policy.diagnose else None
        said = lifecycle.words(self.state), dict(self.results), is_stuck, watched
        if said == self._said:
            return
        self._said = said
        command = Command(
            self.name,
            has_command=not self.then,
            supervises=not self.then,
            ended_at=max(0, self.ended_at - self.pod.born),
            unkillable="process 7 (python) cannot be killed" * is_stuck,
            watched=watched,
            **said[0],
        ).with_results(self.pod.role.checks, self.results)

        def hear(sidecar):
            self._heard = sidecar, command
            sidecar.driver.participant.hear_waiter(command, sidecar.now())
            sidecar.driver.settle()

        self.pod.tell(hear, self._pause())

    def _pause(self):
        """A pod's socket keeps its order, from one waiter to the next too."""
        pod = self.pod
        pod.last_word = max(pod.last_word, self.clock.now + self._lag()) + 1e-6
        return pod.last_word - self.clock.now

    def _lag(self):
        return 0.001 if self.chance.random() < 0.9 else self.chance.random() * 0.05
