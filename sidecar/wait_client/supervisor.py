"""A waiter that is connected to its sidecar. It does the I/O, and `lifecycle.py` decides."""

import os
import select
import signal
import time
from typing import Any, List, NamedTuple, Optional, Sequence

from sidecar.messages.order import Order
from sidecar.wait_client.checks import Checks
from sidecar.wait_client.diagnostics import Diagnostics
from sidecar.wait_client.environment import become, container_facts, inherited
from sidecar.wait_client.front import Front, kills_own_group
from sidecar.wait_client.lifecycle import (
    Action,
    Event,
    Stage,
    State,
    decide,
    exit_code,
    may_be_spared,
    next_tick,
    words,
)
from sidecar.wait_client.link import Link
from sidecar.wait_client.liveness import StandIn
from sidecar.wait_client.output import Summaries, leave_message, refuse_without_command, say
from sidecar.wait_client.request import Json
from sidecar.wait_client.tree import Tree, ignored_at_start
from sidecar.wait_client.work import Work

DEFAULT_TIMEOUT = "600"
_RETRY = 0.05


class Job(NamedTuple):
    command: List[str]
    timeout: float
    on_timeout: str
    supervise: bool = False
    live: bool = False
    after_init: bool = False
    no_launch_env: bool = False
    answer_probe: Sequence[str] = ()

    @property
    def watches(self) -> bool:
        return self.supervise or self.after_init

    @property
    def patience(self) -> float:
        """How long a silent sidecar may hold a command whose pod has passed its gate."""
        if self.after_init and self.no_launch_env:
            return 2.0
        return 30.0 if self.after_init and self.on_timeout == "start" else float("inf")


class Supervisor:
    def __init__(
        self, job: Job, link: Link, summaries: Summaries, since: float, front: Optional[Front]
    ) -> None:
        """Without a `front`, it makes one if and when it turns out to supervise."""
        self._job, self._link, self._summaries, self._front = job, link, summaries, front
        timeout, heard_by = job.timeout or float("inf"), since + job.patience
        self._state = State(timeout, job.on_timeout == "start", since, job.after_init, heard_by)
        self._name, self._facts = os.urandom(8).hex(), container_facts() if job.command else None
        self._checks, self._tree, self._work = Checks(), Tree(), Work()
        self._stand_in = StandIn(job.answer_probe, link.directory)
        self._diagnostics = Diagnostics(link.directory.path)
        self._has_heard = False
        self._failure, self._for_the_group = "", False  # The second is of the latest signal.
        self._wakeup, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> int:
        if self._job.watches:  # The sidecar is told so, and may answer only after the start.
            self._stay_as_parent()
        trouble = ""
        try:
            while self._state.stage is not Stage.EXITED:
                try:
                    self._listen()
                except (OSError, MemoryError) as error:  # Our trouble must not end the trainer.
                    if repr(error) != trouble:
                        trouble = repr(error)
                        say(f"the waiter will carry on after this error: {trouble}")
                    time.sleep(_RETRY)
        finally:
            self._checks.reset()
        code = exit_code(self._state._replace(leaving=self._link.directory.says_leaving()))
        if code and self._failure and not self._state.timed_out:
            leave_message([self._failure])
        return code

    def _stay_as_parent(self) -> None:
        if self._front or not self._job.command:
            return
        try:
            self._front = Front()
        except OSError as error:
            say(f"cannot start a process to supervise the command: {error.strerror}")
            raise SystemExit(126) from None
        if self._front.cleaner:
            self._link.let_go()
            raise SystemExit(self._front.relay())
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def _listen(self) -> None:
        """Sleep until something happens, and take it in."""
        link, front, tree = self._link, self._front, self._tree
        diagnostics, is_leaving = self._diagnostics, link.directory.says_leaving
        link.connect()
        self._report()
        sock, ready = link.sock, self._sleep()
        for number, self._for_the_group in front.signals() if front and front.pipe in ready else []:
            if number in ignored_at_start:  # The command may have set a handler since.
                tree.pass_on(number, to_group=False)
            else:
                unheeded = bool(front and front.is_first_process) and not tree.heeds(number)
                facts = {"last_signal": number, "unheeded": unheeded, "busy": True}
                self._handle(Event.SIGNAL, leaving=is_leaving(), **facts)
        if tree.reap():
            diagnostics.command_ended()
            self._handle(Event.COMMAND_ENDED, status=self._status(), leaving=is_leaving())
        if tree.has_just_emptied():
            self._work.remove_locks()
            self._handle(Event.ALL_ENDED)
        order = self._read_order() if sock and sock.fileno() in ready else None
        state = self._state
        if not link.sock and state.stage in (Stage.HELD, Stage.ENDED):
            self._summaries.note(link.trouble)
        if time.monotonic() >= self._next_sample:
            self._work.sample()
        order = order or state.order
        diagnostics.step(order, link.has_room)
        busy = may_be_spared(state, order) and (
            self._work.is_busy(order.policy.stop_grace) or diagnostics.may_be_saving()
        )
        self._handle(Event.TICK, order=order, busy=busy)
        is_held = self._state.stage not in (Stage.RUNNING, Stage.SHUTTING_DOWN)
        if is_held and self._has_heard and self._job.command:
            self._stand_in.step()

    def _status(self) -> Optional[int]:
        """As a container's first process, a script that ends with `kill 0` would have exited 0."""
        status, is_first = self._tree.status, self._front and self._front.is_first_process
        is_own_doing = status == -signal.SIGTERM and not self._state.terminated
        is_success = is_first and is_own_doing and kills_own_group(self._job.command, True)
        return 0 if is_success else status

    def _sleep(self) -> List[int]:
        """Returns the descriptors that are readable."""
        sock, front, poll = self._link.sock, self._front, select.poll()
        own = [self._wakeup] + ([sock.fileno()] if sock else []) + ([front.pipe] if front else [])
        for descriptor in own + self._checks.pipes + self._diagnostics.pipes + self._stand_in.pipes:
            poll.register(descriptor, select.POLLIN)
        due = min(next_tick(self._state), self._diagnostics.next_step, self._next_sample)
        pause = min(due - time.monotonic(), 60 if sock else _RETRY)
        ready = [descriptor for descriptor, _ in poll.poll(max(0.0, pause) * 1000 + 1)]
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
        return ready

    @property
    def _next_sample(self) -> float:
        may_be_stopped = self._state.order.policy.restarts and self._state.stage is Stage.RUNNING
        return self._work.next_sample if may_be_stopped else float("inf")

    def _handle(self, event: Event, **facts: Any) -> None:
        facts.update(now=time.monotonic(), connected=bool(self._link.sock))
        facts.update(raised=self._diagnostics.raised)
        before = self._state.stage
        self._state, actions = decide(self._state, event, **facts)
        if self._state.stage is not before:
            self._report()  # This comes first, so that the rank that failed first is heard first.
        for action in actions:
            self._do(action)

    def _do(self, action: Action) -> None:
        state, tree = self._state, self._tree
        order, policy = state.order, state.order.policy
        if action is Action.START:
            self._start({} if self._job.no_launch_env else order.environment or {})
        elif action is Action.START_ANYWAY:
            if not (state.after_init and self._has_heard):  # The init container has said so.
                self._summaries.go_on(min(state.timeout, self._job.patience))
            self._start({})
        elif action is Action.CHECK:
            self._checks.step(policy.checks, policy.check_timeout, order.news.ranks_disagree)
        elif action is Action.PASS_SIGNAL:
            tree.pass_on(state.last_signal, self._for_the_group)
        elif action is Action.ASK_COMMAND:
            tree.ask_command()
        elif action is Action.ASK_LEFTOVERS:
            tree.ask_leftovers()
        elif action is Action.KILL:
            tree.kill(policy.stop_grace)
        elif action is Action.TIME_OUT:
            own_trouble = tree.unkillable or self._checks.trouble(policy.checks)
            self._summaries.give_up(state.timeout, own_trouble)

    def _start(self, launch: Json) -> None:
        self._checks.reset()
        self._stand_in.close()
        self._summaries.forget()
        command, self._failure, self._work = self._job.command, "", Work()
        environment = inherited(launch)  # After a fork, each page that this touches is copied.
        if command and self._front:
            environment.update(self._diagnostics.command_starts(self._state.order))
            self._tree.start(command, environment, not self._front.on_terminal)
        if launch and not self._summaries.quiet:
            say(self._state.order.news.summary)
        if not (command and self._front):
            raise SystemExit(become(command, environment) if command else 0)

    def _report(self) -> None:
        job, state = self._job, self._state
        if state.stopped and state.stage is Stage.STOPPING and state.now < state.since + _RETRY:
            return  # Most commands stop at once, and then one line says it all.
        command = words(state)
        command.update(waiter=self._name, has_command=bool(job.command), live=job.live)
        command.update(supervises=job.watches, unkillable=self._tree.unkillable)
        facts = self._facts if state.stage is Stage.HELD else None
        line = {"command": command, "results": dict(self._checks.results), "trainer": facts}
        line["watched"] = None if state.stopped else self._diagnostics.report
        self._link.send(line, {"ended_ago": self._tree.ended_ago})

    def _read_order(self) -> Optional[Order]:
        order = self._link.receive()
        if order is None:
            return None
        job, policy, news = self._job, order.policy, order.news
        is_first, self._has_heard = not self._has_heard, True
        if is_first and self._summaries.quiet:  # The sidecar of `muster run` has only now loaded.
            self._state = self._state._replace(since=time.monotonic())
        if policy.checks and not job.command:
            refuse_without_command()
        if policy.always_supervises:
            self._stay_as_parent()
        if order.action != "start" and news.failure != self._failure:
            self._failure = news.failure
            if self._failure and not self._summaries.quiet:
                say(self._failure)
        is_held = self._state.stage in (Stage.HELD, Stage.KILLING)
        if news.summary and is_held and order.action in ("wait", "stop"):
            self._summaries.note(news.summary, news.present, news.timeless_summary)
        return order
