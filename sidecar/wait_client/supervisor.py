"""A waiter that is connected to its sidecar. It starts and stops the command as it is told.

`core/supervision.py` has the rules. Only the deadline is kept here, so that it holds whatever
happens to the sidecar.
"""

import os
import select
import signal
import time
from typing import List, NamedTuple, Optional

from sidecar.wait_client.commands import Commands
from sidecar.wait_client.environment import become, container_facts
from sidecar.wait_client.front import Front
from sidecar.wait_client.link import Link
from sidecar.wait_client.output import Summaries, leave_message, say
from sidecar.wait_client.request import Json
from sidecar.wait_client.tree import ENDING, Tree, kill_descendants, shell_code

NEEDS_A_COMMAND = (
    "the sidecar has --restarts, --check or --agree, which need the trainer's own waiter; "
    "give it --state-dir and the command after --, as the exec gate does"
)

_TICK, _SOON = 0.25, 0.05
# How long the end of a command waits to be heard. Under --restarts, silence could stop the rest.
_BRIEFLY, _PATIENTLY = 2.0, 30.0


class Job(NamedTuple):
    command: List[str]
    timeout: float
    on_timeout: str
    supervise: bool = False
    live: bool = False


class Supervisor:
    def __init__(
        self,
        job: Job,
        link: Link,
        summaries: Summaries,
        deadline: float,
        front: Optional[Front] = None,
    ) -> None:
        """Without a `front`, it makes one if and when it turns out to supervise."""
        self._job, self._link, self._summaries, self._front = job, link, summaries, front
        self._deadline, self._name = deadline, os.urandom(8).hex()
        self._facts = container_facts() if job.command else None
        self._commands = Commands()
        self._order: Json = {}
        self._tree: Optional[Tree] = None
        self._round, self._story = 0, ""
        self._stopped = self._terminated = self._went_on = self._was_alive = False
        self._got_sigterm = False
        self._ends_until = 0.0  # a command that ends before then was ended from outside
        self._wakeup, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> int:
        try:
            while True:
                self._link.connect()
                code = self._step()
                self._report()
                if code is None:
                    code = self._listen()
                if code is not None:
                    return code
        finally:
            self._commands.reset()

    @property
    def _restarts(self) -> bool:
        return self._order.get("restarts") is not None

    @property
    def _awaits_a_release(self) -> bool:
        tree = self._tree
        return not tree or bool(self._restarts and self._round and (self._stopped or tree.status))

    def _step(self) -> Optional[int]:
        tree, order = self._tree, self._order
        if tree and tree.is_alive:
            self._mind(tree)
        if tree and tree.status is not None and not self._must_outlast(tree):
            code = self._after(tree, tree.status)
            if code is not None:
                return code
        elif tree:
            return None
        if order.get("action") == "exit":
            return self._end(int(order["exit_code"]))
        if order.get("action") == "stop" and order["round"] != self._round:
            self._round, self._stopped = order["round"], True  # it was never started
        is_new = not tree or (self._restarts and order.get("round") != self._round)
        if order.get("action") == "start" and is_new:
            return self._start(order["round"], order["environment"])
        if order.get("commands") and self._awaits_a_release:
            self._commands.step(order["commands"], order["command_timeout"], order["disputed"])
        is_late = time.monotonic() >= self._deadline and self._awaits_a_release
        return self._time_out() if is_late else None

    def _mind(self, tree: Tree) -> None:
        order, is_ending = self._order, self._terminated or time.monotonic() < self._ends_until
        tree.reap()
        if order.get("action") == "start" and self._went_on and not self._round:
            self._round = order["round"]
        if order.get("action") == "stop" and not self._terminated and tree.kill_at is None:
            self._stopped = tree.status is None
            tree.stop(order["stop_grace"])
        if tree.status is not None:
            self._terminated = (is_ending and not self._stopped) or self._terminated
            if self._restarts or self._terminated:
                self._report()  # first, for the sake of who is named
                tree.stop(order.get("stop_grace", 10))

    def _must_outlast(self, tree: Tree) -> bool:
        """Without --restarts, what a command leaves running on purpose is none of our business."""
        return tree.is_alive and (self._restarts or self._terminated)

    def _after(self, tree: Tree, status: int) -> Optional[int]:
        """The command has ended. None to wait for the sidecar's word."""
        if self._was_alive:
            self._was_alive, self._deadline = False, self._new_deadline()
            self._summaries.forget()
        if self._got_sigterm and self._restarts:
            # The rank must be replaced, but a Job takes 0 for done, and Kubeflow 1 for fatal.
            return self._end(128 + signal.SIGTERM)
        if self._terminated:
            return self._end(shell_code(status))
        action, is_attempt = self._order.get("action"), self._restarts and self._round
        if is_attempt and not status and action in ("wait", "stop"):
            self._stopped = True  # it ended well, but the attempt had failed elsewhere
        if self._awaits_a_release:
            return None
        is_heard = self._link.sock and not self._went_on
        patience = _PATIENTLY if is_attempt else _BRIEFLY if is_heard else 0
        if action == "exit" or time.monotonic() - tree.ended_at >= patience:
            return shell_code(status)
        return None

    def _start(self, number: int, launch: Json) -> Optional[int]:
        self._commands.reset()
        if not self._job.command or not self._front:
            self._report()
            self._tell_start(launch)
            return become(self._job.command, launch) if self._job.command else 0
        self._round, self._stopped, self._was_alive = number, False, True
        self._tree = Tree(self._job.command, launch, own_group=not self._front.on_terminal)
        self._tell_start(launch)
        return None

    def _tell_start(self, launch: Json) -> None:
        if launch and not self._summaries.quiet:
            say(self._order["summary"])

    def _time_out(self) -> Optional[int]:
        if self._job.on_timeout == "fail" or self._round:
            return self._summaries.give_up(self._job.timeout, self._commands.trouble)
        self._summaries.go_on(self._job.timeout)
        self._went_on = True
        return self._start(0, {})

    def _end(self, code: int) -> int:
        if self._story and code:
            leave_message([self._story])
        return code

    def _new_deadline(self) -> float:
        return time.monotonic() + (self._job.timeout or float("inf"))

    def _report(self) -> None:
        tree, job = self._tree, self._job
        running = bool(tree and (tree.status is None or self._must_outlast(tree)))
        command = {
            "waiter": self._name,
            "has_command": bool(job.command),
            "supervises": job.supervise,
            "live": job.live,
            "went_on": self._went_on,
            "round": self._round,
            "running": running,
            "status": tree.status if tree else None,
            "stopped": self._stopped,
            "terminated": self._terminated,
        }
        is_to_start = not running and not self._went_on and (not tree or self._restarts)
        state = {
            "command": command,
            "results": dict(self._commands.results),
            "trainer": self._facts if is_to_start else None,
        }
        ended_ago = time.monotonic() - tree.ended_at if tree and tree.ended_at else 0
        self._link.send(state, {"ended_ago": ended_ago})

    def _listen(self) -> Optional[int]:
        """Sleep until something happens, and take it in."""
        sock, front, tree = self._link.sock, self._front, self._tree
        watched = [self._wakeup, *self._commands.pipes]
        watched += ([sock.fileno()] if sock else []) + ([front.pipe] if front else [])
        poll = select.poll()
        for descriptor in watched:
            poll.register(descriptor, select.POLLIN)
        ready = dict(poll.poll(max(0.0, self._pause()) * 1000 + 1))
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
        if front and front.pipe in ready:
            return self._take_signals(front)
        if sock and sock.fileno() in ready:
            return self._take_order(self._link.receive())
        if not sock and not (tree and tree.status is None):
            self._summaries.note("the sidecar has gone (is `muster serve` restarting?)")
        return None

    def _pause(self) -> float:
        tree, now = self._tree, time.monotonic()
        if not self._link.sock or (tree and tree.is_alive and tree.kill_at is not None):
            return _SOON
        if self._awaits_a_release and not self._was_alive:
            return min(_TICK, self._deadline - now)
        return _TICK if tree and tree.status is not None else 60.0

    def _take_order(self, order: Optional[Json]) -> Optional[int]:
        if order is None:
            return None
        is_first, self._order = not self._order, order
        if is_first and self._summaries.quiet:  # `muster run`, whose sidecar has only now loaded
            self._deadline = self._new_deadline()
        if is_first and not self._job.command and (self._restarts or order["commands"]):
            say(NEEDS_A_COMMAND)
            return 2
        if self._job.command and not self._front and (self._restarts or self._job.supervise):
            self._front = Front()
            if self._front.cleaner:
                self._link.let_go()
                return self._front.exit_code()
            signal.signal(signal.SIGCHLD, lambda *_: None)
        if order["story"] != self._story and order["action"] != "start":
            self._story = order["story"]
            if self._story and not self._summaries.quiet:
                say(self._story)
        elif order["action"] == "start":
            self._story = ""
        if order["action"] == "wait" and not self._was_alive:
            self._summaries.note(order["summary"], order["present"], order.get("timeless_summary"))
        return None

    def _take_signals(self, front: Front) -> Optional[int]:
        numbers, tree = front.signals(), self._tree
        if numbers is None:
            kill_descendants()
            return 128 + signal.SIGKILL
        for number in numbers:
            if not tree or not self._was_alive:
                if number in ENDING:  # the signal that ended a command may reach us after its end
                    status = tree.status if tree and not self._stopped else None
                    return self._end(128 + number if status is None else shell_code(status))
                continue
            tree.pass_on(number, front.was_for_the_group(number))
            if number == signal.SIGTERM:
                self._terminated = self._got_sigterm = True
                if tree.status is None:
                    tree.kill_at = None  # whoever sent it decides how long the command has
            elif number in ENDING:
                self._ends_until = time.monotonic() + self._order.get("stop_grace", 10)
        return None
