"""Three processes, so that each signal reaches the command once, and its tree outlives none.

    front -> cleaner -> supervisor -> command

The *front* is the one that was started. It gets the signals and gives the exit code. A pipe carries
each signal to the supervisor, and its closing tells the supervisor that the front was killed.

The *supervisor* stays in the front's process group, so a signal that it gets too was meant for the
whole group. The command has a group of its own, which is then given that signal. On a terminal it
stays in the front's, for job control to work, and has had such a signal already.

The *cleaner* is in no group but its own. If the other two are killed together, it ends the tree.
"""

import contextlib
import os
import signal
import time
from typing import Dict, List

from sidecar.messages.order import shell_code
from sidecar.wait_client.tree import (
    PASSED_ON,
    adopt_orphans,
    ignored_at_start,
    kill_descendants,
    status_of,
)


class Front:
    def __init__(self) -> None:
        """Returns in the front, where `cleaner` is a process id, and in the supervisor."""
        self.on_terminal = _has_terminal()
        self.pipe, self._to_supervisor = os.pipe()
        os.set_blocking(self._to_supervisor, False)
        self._direct: Dict[int, float] = {}
        for number in [*PASSED_ON, signal.SIGCHLD]:
            if signal.getsignal(number) == signal.SIG_IGN:
                ignored_at_start.add(number)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, it would lose the exit code.
        adopt_orphans()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
        self.cleaner = os.fork()
        os.close(self.pipe if self.cleaner else self._to_supervisor)
        if not self.cleaner:
            _fork_supervisor()
        for number in PASSED_ON:
            signal.signal(number, self.pass_on if self.cleaner else self._note)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def pass_on(self, number: int, _: object = None) -> None:
        with contextlib.suppress(OSError):
            os.write(self._to_supervisor, bytes([number]))

    def exit_code(self) -> int:
        """On a thread of the front, whose main thread takes the signals."""
        return _outlast(self.cleaner)

    def relay(self) -> int:
        """In a front with nothing else to do. A handler could miss a signal just before a wait."""
        awaited = [*PASSED_ON, signal.SIGCHLD]
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        while True:
            pid, raw = os.waitpid(-1, os.WNOHANG)  # A container's first process gets orphans too.
            if pid == self.cleaner:
                return _passed_up(raw)
            number = signal.SIGCHLD if pid else signal.sigwaitinfo(awaited).si_signo
            if number != signal.SIGCHLD:
                self.pass_on(number)

    def signals(self) -> List[int]:
        """In the supervisor, once the pipe is readable. There are none if the front has died."""
        return list(os.read(self.pipe, 256))

    def was_for_the_group(self, number: int) -> bool:
        return time.monotonic() - self._direct.pop(number, float("-inf")) < 1

    def _note(self, number: int, _: object) -> None:
        self._direct[number] = time.monotonic()


def hold_closed_descriptors() -> None:
    """Keep our sockets from becoming stdin, stdout or stderr. The command finds those closed."""
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            os.open(os.devnull, os.O_RDWR)  # It takes the lowest number that is free.


def _fork_supervisor() -> None:
    """Only the child returns."""
    adopt_orphans()
    supervisor = os.fork()
    if supervisor:
        os.setpgid(0, 0)
        os._exit(_outlast(supervisor))
    adopt_orphans()


def _outlast(child: int) -> int:
    while True:
        pid, raw = os.wait()
        if pid == child:
            return _passed_up(raw)


def _passed_up(raw: int) -> int:
    if os.WIFSIGNALED(raw):
        kill_descendants()
    return shell_code(status_of(raw))


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
