"""A waiter that is connected to its sidecar. It does the I/O, and `lifecycle.py` decides."""

import os
import select
import signal
import time
from typing import Any, List, NamedTuple, Optional

from sidecar.messages.order import Order
from sidecar.wait_client.checks import Checks
from sidecar.wait_client.diagnostics import Diagnostics
from sidecar.wait_client.environment import become, container_facts
from sidecar.wait_client.front import Front
from sidecar.wait_client.lifecycle import (
    Action,
    Event,
    Stage,
    State,
    decide,
    exit_code,
    next_tick,
    words,
)
from sidecar.wait_client.link import Link
from sidecar.wait_client.output import Summaries, leave_message, say
from sidecar.wait_client.request import Json
from sidecar.wait_client.tree import Tree, ignored_at_start, kill_descendants

NEEDS_A_COMMAND = (
    "the sidecar has an option that needs the trainer's own waiter, such as --restarts or --check; "
    "give it --state-dir and the command after --, as the exec gate does"
)

_RETRY = 0.05


class Job(NamedTuple):
    command: List[str]
    timeout: float
    on_timeout: str
    supervise: bool = False
    live: bool = False


class Supervisor:
    def __init__(
        self, job: Job, link: Link, summaries: Summaries, since: float, front: Optional[Front]
    ) -> None:
        """Without a `front`, it makes one if and when it turns out to supervise."""
        self._job, self._link, self._summaries, self._front = job, link, summaries, front
        self._state = State(job.timeout or float("inf"), job.on_timeout == "start", since)
        self._name, self._facts = os.urandom(8).hex(), container_facts() if job.command else None
        self._checks, self._tree = Checks(), Tree()
        self._diagnostics = Diagnostics(link.directory.path)
        self._has_heard = False
        self._failure = ""
        self._wakeup, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> int:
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

    def _listen(self) -> None:
        """Sleep until something happens, and take it in."""
        link, front, tree = self._link, self._front, self._tree
        diagnostics, is_leaving = self._diagnostics, link.directory.says_leaving
        link.connect()
        self._report()
        sock, poll = link.sock, select.poll()
        others = ([sock.fileno()] if sock else []) + ([front.pipe] if front else [])
        for descriptor in [self._wakeup, *others, *self._checks.pipes, *diagnostics.pipes]:
            poll.register(descriptor, select.POLLIN)
        pause = (
            min(next_tick(self._state), diagnostics.next_step) - time.monotonic()
            if sock
            else _RETRY
        )
        ready = dict(poll.poll(max(0.0, pause) * 1000 + 1))
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
        for number in self._signals(front) if front and front.pipe in ready else []:
            if number in ignored_at_start:  # The command may have set a handler since.
                tree.pass_on(number, to_group=False)
            else:
                self._handle(Event.SIGNAL, last_signal=number, leaving=is_leaving())
        if tree.reap():
            diagnostics.command_ended()
            self._handle(Event.COMMAND_ENDED, status=tree.status, leaving=is_leaving())
        if tree.has_just_emptied():
            self._handle(Event.ALL_ENDED)
        if sock and sock.fileno() in ready:
            self._take(link.receive())
        if not link.sock and self._state.stage in (Stage.HELD, Stage.ENDED):
            self._summaries.note(link.trouble)
        diagnostics.step(self._state.order, link.has_room)
        self._handle(Event.TICK)

    def _handle(self, event: Event, **facts: Any) -> None:
        facts.update(now=time.monotonic(), connected=bool(self._link.sock))
        self._state, actions = decide(self._state, event, **facts)
        self._report()  # This comes first, so that the rank that failed first is heard first.
        for action in actions:
            self._do(action)

    def _do(self, action: Action) -> None:
        state, tree = self._state, self._tree
        order, policy = state.order, state.order.policy
        if action is Action.START:
            self._start(order.environment or {})
        elif action is Action.START_ANYWAY:
            self._summaries.go_on(state.timeout)
            self._start({})
        elif action is Action.CHECK:
            self._checks.step(policy.checks, policy.check_timeout, order.news.ranks_disagree)
        elif action is Action.PASS_SIGNAL and self._front:
            tree.pass_on(state.last_signal, self._front.was_for_the_group(state.last_signal))
        elif action is Action.ASK_COMMAND:
            tree.ask_command()
        elif action is Action.ASK_LEFTOVERS:
            tree.ask_leftovers()
        elif action is Action.KILL:
            tree.kill(policy.stop_grace)
        elif action is Action.TIME_OUT:
            self._summaries.give_up(state.timeout, tree.unkillable or self._checks.trouble)

    def _start(self, launch: Json) -> None:
        self._checks.reset()
        self._summaries.forget()
        command, self._failure = self._job.command, ""
        if command and self._front:
            changes = self._diagnostics.command_starts(self._state.order)
            self._tree.start(command, launch, not self._front.on_terminal, changes)
        if launch and not self._summaries.quiet:
            say(self._state.order.news.summary)
        if not (command and self._front):
            raise SystemExit(become(command, launch) if command else 0)

    def _report(self) -> None:
        job, state = self._job, self._state
        command = words(state)
        command.update(waiter=self._name, has_command=bool(job.command), live=job.live)
        command.update(supervises=job.supervise, unkillable=self._tree.unkillable)
        facts = self._facts if state.stage is Stage.HELD else None
        line = {"command": command, "results": dict(self._checks.results), "trainer": facts}
        line["watched"] = self._diagnostics.report
        self._link.send(line, {"ended_ago": self._tree.ended_ago})

    def _take(self, order: Optional[Order]) -> None:
        if order is None:
            return
        job, policy, news = self._job, order.policy, order.news
        is_first, self._has_heard = not self._has_heard, True
        if is_first and self._summaries.quiet:  # The sidecar of `muster run` has only now loaded.
            self._state = self._state._replace(since=time.monotonic())
        must_stay = policy.restarts or policy.diagnose
        if not job.command and (must_stay or policy.checks):
            say(NEEDS_A_COMMAND)
            raise SystemExit(2)
        if job.command and not self._front and (must_stay or job.supervise):
            try:
                self._front = Front()
            except OSError as error:
                say(f"cannot start a process to supervise the command: {error.strerror}")
                raise SystemExit(126) from None
            if self._front.cleaner:
                self._link.let_go()
                raise SystemExit(self._front.relay())
            signal.signal(signal.SIGCHLD, lambda *_: None)
        if order.action != "start" and news.failure != self._failure:
            self._failure = news.failure
            if self._failure and not self._summaries.quiet:
                say(self._failure)
        if order.action in ("wait", "stop") and self._state.stage in (Stage.HELD, Stage.KILLING):
            self._summaries.note(news.summary, news.present, news.timeless_summary)
        self._handle(Event.TICK, order=order)

    def _signals(self, front: Front) -> List[int]:
        numbers = front.signals()
        if not numbers:  # The process that was started has been killed.
            kill_descendants()
            raise SystemExit(128 + signal.SIGKILL)
        return numbers
