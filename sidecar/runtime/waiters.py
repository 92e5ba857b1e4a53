"""The waiters that are connected over the pod's own socket. No network request comes this way.

Each side sends its whole state as a line of JSON, whenever that changes. `wait_client/link.py` is
the other end.
"""

import asyncio
import contextlib
import logging
import math
import re
import signal
import socket
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from sidecar.config.settings import Settings
from sidecar.core.participant import Participant
from sidecar.messages.order import LINK_VERSION, News, Order, order_to_json
from sidecar.messages.states import Cause
from sidecar.messages.waiter import Command, Results, Watched
from sidecar.probes.checks import Place, TrainerFacts
from sidecar.report import history_text
from sidecar.runtime import launch
from sidecar.runtime.driver import Driver
from sidecar.runtime.watch.own_pod import TrainerChecks
from sidecar.wait_client.kernel import read_text

log = logging.getLogger("muster")

_MOST_WAITERS, _LONGEST_LINE = 32, 1 << 20
# torchrun kills its workers this long after a SIGTERM, unless that variable says otherwise.
_TORCHRUN_GRACE, _TORCHRUN_GRACE_NAME = 30, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
_ONE_SUPERVISOR = "another waiter supervises this pod, and --restarts allows one to a pod"


@dataclass(frozen=True)
class _Words:
    command: Command
    ended_ago: float = 0.0
    results: Results | None = None
    trainer: TrainerFacts | None = None
    watched: Any = None


_WORDS = TypeAdapter(_Words)


@cache
def _watched_schema() -> TypeAdapter[Watched]:
    return TypeAdapter(Watched)


def _read_watched(words: _Words) -> Watched | None:
    """Much of this comes from the trainer, so a fault in it must not end the connection."""
    with contextlib.suppress(ValueError):
        return _watched_schema().validate_python(words.watched) if words.watched else None
    return None


def _oom_kills_on_node() -> int:
    return sum(map(int, re.findall(r"oom_kill (\d+)", read_text("/proc/vmstat"))))


@dataclass(eq=False)
class _Line:
    sock: socket.socket
    unsent: bytes = b""  # Each order replaces the last, so only the latest is kept.
    sending: asyncio.Task[None] | None = None
    command: Command | None = None
    order: Order | None = None
    # The latest counts, oldest first. A container that is killed takes a while to hang up.
    oom_kills: list[int] = field(default_factory=lambda: [_oom_kills_on_node()])

    async def read(self) -> AsyncIterator[bytes]:
        """Every line up to the end. A stream would drop the last ones when a write fails."""
        unread = b""
        while len(unread) < _LONGEST_LINE:
            if not (data := await asyncio.get_running_loop().sock_recv(self.sock, 1 << 16)):
                return
            *lines, unread = (unread + data).split(b"\n")
            for line in lines:
                yield line

    async def send(self) -> None:
        with contextlib.suppress(OSError):
            while text := self.unsent:
                self.unsent = b""
                await asyncio.get_running_loop().sock_sendall(self.sock, text)


class Waiters:
    def __init__(
        self,
        host: Driver,
        settings: Settings,
        check_lock: Callable[[], None],
        own: socket.socket | None,
    ) -> None:
        """Under `muster run`, this process has a waiter of its `own`."""
        self._host, self._check_lock, self._own = host, check_lock, own
        self._checks = TrainerChecks(host, Place(settings, host.machine.resolver))
        self._checking: asyncio.Task[None] | None = None
        self._lines: list[_Line] = []
        self._speaker: _Line | None = None  # The waiter whose reports are passed to the core.
        self._has_turned_away = False

    @property
    def any_held(self) -> bool:
        return any(
            line.command and line.command.idle and not line.command.without_release
            for line in self._lines
        )

    async def accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        while True:
            try:
                sock, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # out of descriptors, for now
                await asyncio.sleep(0.1)
                continue
            if len(self._lines) < _MOST_WAITERS:
                self._host.spawn(self.serve(sock))
            else:
                sock.close()

    async def serve(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self._lines.append(line := _Line(sock))
        reminding = self._host.spawn(self._keep_informed(line))
        try:
            with contextlib.suppress(OSError, ValueError, AttributeError):
                async for text in line.read():
                    if (version := from_json(text).get("version")) != LINK_VERSION:
                        self._turn_away(line, version)
                        break
                    await self._hear(line, _WORDS.validate_json(text))
        finally:
            for task in filter(None, [reminding, line.sending]):
                task.cancel()
            sock.close()
            self._lines.remove(line)
        if line is self._speaker:
            self._speaker = None
            # Check the lock first, so that the lock of the waiter that left is not counted.
            self._check_lock()
            self._name_an_oom(line)
            self._host.participant.waiter_hung_up(self._host.now())
            self._elect()
            self._host.settle()

    def tell(self) -> None:
        for line in self._lines:
            if line.command and (order := self._host.participant.order(line.command)) != line.order:
                # The summary is costly, and a restart must not wait for it.
                self._send(line, order, with_summary=order.action == "start" or not line.order)
                soon = self._host.intervals.inform_waiter(is_idle=True)
                asyncio.get_running_loop().call_later(soon, self._remind, line)

    def _turn_away(self, line: _Line, version: object) -> None:
        if not self._has_turned_away:
            self._has_turned_away = True
            log.warning("a waiter is of another release of Muster; run this one's muster-wait.py")
        if version:
            line.sock.send(to_json({"version": LINK_VERSION}) + b"\n")

    def _name_an_oom(self, line: _Line) -> None:
        """With cgroup v2 the kernel kills the whole container, so the waiter cannot tell us."""
        last, now = line.command, self._host.now()
        has_killed = _oom_kills_on_node() > line.oom_kills[0]
        if has_killed and last and last.running and last.status is None:
            seen = Watched(vanished_in_oom=True)
            last = replace(last, status=-signal.SIGKILL, ended_at=now, watched=seen)
            self._host.participant.hear_waiter(last, now)

    async def _hear(self, line: _Line, words: _Words) -> None:
        host, said, options = self._host, words.command, self._host.participant.options
        was_shut = not host.participant.released or bool(line.command and line.command.saw_shut)
        if said.terminated and line.sock is self._own:
            host.say_goodbye()
        line.command = replace(
            said.with_results(options.checks, words.results or {}),
            supervises=said.has_command and (said.supervises or options.always_supervises),
            saw_shut=was_shut,
            ended_at=max(0.0, host.now() - words.ended_ago),
            watched=_read_watched(words),
        )
        if words.trainer and options.preflight and line is self._first_choice():
            await self._checks.check_now(words.trainer)
            if not self._checking or self._checking.done():
                self._checking = host.spawn(self._checks.keep_checking(words.trainer))
        self._elect(heard=line)
        host.settle()
        if line is not self._speaker:  # Its words changed nothing, so it has had no order.
            self.tell()

    def _first_choice(self) -> _Line | None:
        """A supervisor before a plain waiter, and that before one with no command."""
        fit = [
            (not line.command.supervises, not line.command.has_command, index)
            for index, line in enumerate(self._lines)
            if line.command
            and (line.command.has_command or not self._host.participant.options.checks)
        ]
        return self._lines[min(fit)[2]] if fit else None

    def _elect(self, heard: _Line | None = None) -> None:
        chosen = self._first_choice()
        if chosen and chosen.command and (chosen is heard or chosen is not self._speaker):
            self._speaker = chosen
            self._host.participant.hear_waiter(chosen.command, self._host.now())

    async def _keep_informed(self, line: _Line) -> None:
        """Repeat the summary, because the waiter prints only some and may have skipped one."""
        while True:
            is_idle = not (line.command and line.command.running)
            await asyncio.sleep(self._host.intervals.inform_waiter(is_idle))
            line.oom_kills = [*line.oom_kills[-4:], _oom_kills_on_node()]
            self._remind(line)

    def _remind(self, line: _Line) -> None:
        if line in self._lines and line.order and line.order.action != "start":
            self._send(line, line.order, with_summary=True)

    def _send(self, line: _Line, order: Order, with_summary: bool) -> None:
        host, pod, grace = self._host, self._host.participant, order.policy.stop_grace
        line.order, news = order, self._summary(line) if with_summary else News()
        environment = launch.environment(pod) if order.action == "start" else None
        if environment and grace > _TORCHRUN_GRACE:
            environment = environment | {_TORCHRUN_GRACE_NAME: str(math.ceil(grace))}
        order = order._replace(environment=environment, news=news._replace(failure=_failure(pod)))
        line.unsent = to_json(order_to_json(order) | {"version": LINK_VERSION}) + b"\n"
        if not line.sending or line.sending.done():
            line.sending = host.spawn(line.send())

    def _summary(self, line: _Line) -> News:
        seen = self._host.view.snapshot(self._host.now())
        is_second = line.command and line.command.supervises and line is not self._first_choice()
        if seen.pod.supervised and is_second:
            return News(_ONE_SUPERVISOR, present=seen.group.present)
        disagree = any(finding.cause is Cause.DISAGREE for finding in seen.group.findings)
        return News(seen.summary, seen.timeless_summary, seen.group.present, "", disagree)


def _failure(pod: Participant) -> str:
    history, options = pod.history, pod.options
    if options.restarts is not None:
        return history_text.attempt(history, options.restarts, pod.giving_up)
    has_failed = options.diagnose and history.has_failed
    return history_text.failure(history.failures[-1]) if has_failed else ""
