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
from typing import Dict, List, Optional

from sidecar.wait_client.tree import (
    PASSED_ON,
    adopt_orphans,
    kill_descendants,
    shell_code,
    status_of,
)


class Front:
    def __init__(self) -> None:
        """Returns in the front, where `cleaner` is a process id, and in the supervisor."""
        self.on_terminal = _has_terminal()
        self.pipe, self._to_supervisor = os.pipe()
        os.set_blocking(self._to_supervisor, False)
        self._direct: Dict[int, float] = {}
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignored, it would lose the exit code
        adopt_orphans()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
        self.cleaner = os.fork()
        os.close(self.pipe if self.cleaner else self._to_supervisor)
        if not self.cleaner:
            _fork_supervisor()
        for number in PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self.pass_on if self.cleaner else self._note)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def pass_on(self, number: int, _: object = None) -> None:
        with contextlib.suppress(OSError):
            os.write(self._to_supervisor, bytes([number]))

    def exit_code(self) -> int:
        """In the front. As a container's first process, it also collects the orphans."""
        return _outlast(self.cleaner)

    def signals(self) -> Optional[List[int]]:
        """In the supervisor, once the pipe is readable. None if the front has died."""
        return list(os.read(self.pipe, 256)) or None

    def was_for_the_group(self, number: int) -> bool:
        return time.monotonic() - self._direct.pop(number, float("-inf")) < 1

    def _note(self, number: int, _: object) -> None:
        self._direct[number] = time.monotonic()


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
            if os.WIFSIGNALED(raw):
                kill_descendants()
            return shell_code(status_of(raw))


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
