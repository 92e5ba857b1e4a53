"""`--check` and `--agree`: shell commands, one at a time, each with a time limit and a cap.

Their output goes to this pod's log and nowhere else. The sidecar gets a digest, or a few words.
"""

import contextlib
import os
import resource
import signal
import time
from typing import Dict, List, Optional, Sequence, Tuple

from sidecar.messages.order import check_label, shell_code
from sidecar.wait_client.environment import become, inherited
from sidecar.wait_client.output import say
from sidecar.wait_client.tree import adopt_orphans, kill_descendants, send_signal, spawn, status_of

_MOST_OUTPUT, _LINES_SHOWN = 1 << 20, 10
_FIRST_RETRY, _LAST_RETRY = 2.0, 30.0
_SHELL_CODES = {126: "cannot be run", 127: "not found"}


def _keep(line: List[str], descriptors: List[int]) -> None:
    """Be the parent of one check, so that whatever it starts ends with it or on SIGTERM."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGCHLD])
    adopt_orphans()
    for target, source in enumerate(descriptors):
        os.dup2(source, target)
    os.closerange(3, 256)  # Our copy of the waiter's socket and lock must not outlive it.
    pid = os.fork()
    if not pid:
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.setpgid(0, 0)
        become(line, inherited({}))
    status = None
    while status is None:
        number = signal.sigwait([signal.SIGTERM, signal.SIGCHLD])
        ended, raw = os.waitpid(pid, os.WNOHANG)
        status = status_of(raw) if ended else 1 if number == signal.SIGTERM else None
    kill_descendants()
    if status < 0:  # End by the same signal, without leaving a core file.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.kill(os.getpid(), -status)
    os._exit(shell_code(status))


class _Run:
    def __init__(self, name: str, limit: float) -> None:
        self.name, self._limit, self._deadline = name, limit, time.monotonic() + limit
        (out, to_out), (errors, to_errors) = os.pipe(), os.pipe()
        nothing = os.open(os.devnull, os.O_RDONLY)
        # As UTF-8 whatever the locale, which in many images is ASCII.
        line = ["/bin/sh", "-c", os.fsdecode(name.partition(" ")[2].encode())]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGINT])
        try:
            self._pid = spawn(lambda: _keep(line, [nothing, to_out, to_errors]), own_group=True)
        except OSError:
            os.close(out)
            os.close(errors)
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            for descriptor in (nothing, to_out, to_errors):
                os.close(descriptor)
        self.output, self.errors = bytearray(), bytearray()
        self.pipes = {out: self.output, errors: self.errors}
        for descriptor in self.pipes:
            os.set_blocking(descriptor, False)

    def outcome(self) -> Optional[str]:
        """None while it runs; then why it failed, or nothing."""
        ended, raw = os.waitpid(self._pid, os.WNOHANG)
        for descriptor, text in list(self.pipes.items()):
            with contextlib.suppress(BlockingIOError):
                while len(text) <= _MOST_OUTPUT and descriptor in self.pipes:
                    data = os.read(descriptor, 1 << 16)
                    text += data
                    if not data:
                        os.close(descriptor)
                        del self.pipes[descriptor]
        if len(self.output) + len(self.errors) > _MOST_OUTPUT:
            why = f"printed over {_MOST_OUTPUT >> 20} MiB"
        elif ended:
            status = status_of(raw)
            why = f"exit {status}" * (status > 0) + f"killed by signal {-status}" * (status < 0)
            why += f", {_SHELL_CODES[status]}" if status in _SHELL_CODES else ""
        elif time.monotonic() >= self._deadline:
            why = f"no end within {self._limit:g}s"
        else:
            return None
        self.end(is_reaped=bool(ended))
        return why

    def end(self, is_reaped: bool = False) -> None:
        for descriptor in self.pipes:
            os.close(descriptor)
        if not is_reaped:
            send_signal(self._pid, signal.SIGTERM)
            os.waitpid(self._pid, 0)  # It gives up on a process that cannot be killed.


class Checks:
    def __init__(self) -> None:
        self.results: Dict[str, Tuple[str, str]] = {}  # why it failed, or else its digest
        self._run: Optional[_Run] = None
        self._due: Dict[str, float] = {}
        self._pauses: Dict[str, float] = {}
        self._shown: Dict[str, Tuple[str, str]] = {}

    @property
    def pipes(self) -> List[int]:
        return list(self._run.pipes) if self._run else []

    def trouble(self, names: Sequence[str]) -> str:
        failed = [(name, why) for name, (why, _) in self.results.items() if why]
        return next((f"{check_label(names, name)}: {why}" for name, why in failed), "")

    def step(self, names: Sequence[str], limit: float, disputed: bool) -> None:
        """Run the next command that is due.

        While ranks disagree, each --agree is run again, because someone may fix the cause.
        """
        why = self._run.outcome() if self._run else None
        if self._run and why is not None:
            self._finish(self._run, why)
        for name in names:
            result = self.results.get(name)
            again = result is None or result[0] or (disputed and name.startswith("--agree"))
            if not self._run and again and time.monotonic() >= self._due.get(name, 0):
                self._run = _Run(name, limit)
                self.results.setdefault(name, ("still running", ""))

    def reset(self) -> None:
        """Forget the results, because the checks run again before each attempt."""
        if self._run:
            self._run.end()
        self._run, self._pauses, self.results, self._due = None, {}, {}, {}

    def _finish(self, run: _Run, why: str) -> None:
        import hashlib

        digest = hashlib.sha256(bytes(run.output).strip()).hexdigest()[:16]
        result = self.results[run.name] = (why, "" if why else digest)
        pause = self._pauses.get(run.name, _FIRST_RETRY)
        self._run, self._due[run.name] = None, time.monotonic() + pause
        self._pauses[run.name] = min(pause * 2, _LAST_RETRY)
        if self._shown.get(run.name) != result:
            self._shown[run.name] = result
            say(f"{run.name}: {why or 'passed'}")
            text = bytes(run.output[-2000:] + run.errors[-2000:]).decode(errors="replace")
            for line in text.splitlines()[-_LINES_SHOWN:]:
                say(f"  | {line}")
