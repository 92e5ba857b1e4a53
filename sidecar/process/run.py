"""`muster run`: a sidecar, a deadline and the command, under one process."""

import asyncio
import contextlib
import logging
import os
import resource
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sidecar import wait_client
from sidecar.config.settings import Settings
from sidecar.process.serve import announce, running
from sidecar.runtime import launch
from sidecar.runtime.sidecar import Sidecar

log = logging.getLogger("muster")

_ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_PASSED_ON = (*_ENDING, signal.SIGUSR1, signal.SIGUSR2)


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    timeout: float
    on_timeout: str
    file_limits: tuple[int, int]  # as they were before the sidecar raised them


async def run(job: Job, settings: Settings, sock: socket.socket, callers: int) -> int:
    announce(settings)
    async with running(Sidecar(settings, resume=False), sock, callers) as sidecar:
        return await _Supervisor(job, sidecar).run()


class _Supervisor:
    def __init__(self, job: Job, sidecar: Sidecar) -> None:
        self._job, self._sidecar = job, sidecar
        self._loop = asyncio.get_running_loop()
        self._outcome: asyncio.Future[int] = self._loop.create_future()
        self._child: subprocess.Popen[bytes] | None = None

    async def run(self) -> int:
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                self._loop.add_signal_handler(number, self._on_signal, number)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignored, it would lose the exit code
        self._sidecar.failed.add_done_callback(self._on_failure)
        waiting = asyncio.create_task(self._wait())
        waiting.add_done_callback(self._on_failure)
        try:
            return await self._outcome
        finally:
            waiting.cancel()

    async def _wait(self) -> None:
        sidecar, job, story = self._sidecar, self._job, wait_client.RecentSummaries()
        while (values := launch.environment(sidecar.barrier)) is None:
            story.note(sidecar.view.summary(sidecar.now()), sidecar.view.progress.present)
            left = job.timeout - sidecar.now() if job.timeout else 1.0
            if left <= 0 and job.on_timeout == "start":
                story.tell(job.timeout, wait_client.STARTING_ANYWAY)
                break
            if left <= 0:
                self._finish(story.give_up(job.timeout))
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(left, 1.0)):
                    await sidecar.opened.wait()
        if not job.command:
            self._finish(0)
        elif not self._outcome.done():
            if sidecar.barrier.rank == 0:
                await asyncio.sleep(0.001)  # let the answers to the members go out first
            self._start(wait_client.merged(wait_client.inherited(), values or {}))

    def _start(self, environment: Mapping[str, str]) -> None:
        raised = resource.getrlimit(resource.RLIMIT_NOFILE)

        def restore_limit() -> None:
            resource.setrlimit(resource.RLIMIT_NOFILE, self._job.file_limits)

        # A hook rules out the quick vfork, so it is used only where there is something to undo.
        hook = None if raised == self._job.file_limits else restore_limit
        try:
            self._child = subprocess.Popen(
                self._job.command, env=environment, close_fds=False, preexec_fn=hook
            )
        except OSError as error:
            self._finish(wait_client.cannot_run(self._job.command[0], error))
            return
        self._loop.run_in_executor(None, _reap, self._child).add_done_callback(
            lambda reaped: self._finish(reaped.result())
        )

    def _on_signal(self, number: int) -> None:
        if self._child is None:
            if number in _ENDING:
                self._finish(128 + number)
        elif not self._outcome.done():
            if number == signal.SIGTERM:
                self._sidecar.say_goodbye()
            if not (number in (signal.SIGINT, signal.SIGQUIT) and _in_foreground()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self._child.pid, number)

    def _on_failure(self, failed: asyncio.Future[None]) -> None:
        """Once the command runs, a fault of ours must not end it."""
        if not failed.cancelled() and (error := failed.exception()):
            log.error("internal error", exc_info=error)
            if self._child is None:
                self._finish(1)

    def _finish(self, code: int) -> None:
        if not self._outcome.done():
            self._outcome.set_result(code)


def _reap(child: subprocess.Popen[bytes]) -> int:
    """The child's exit code. As a container's first process, we also collect the orphans."""
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            child.returncode = code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def _in_foreground() -> bool:
    """Then the terminal has sent its Ctrl-C to the command already."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
