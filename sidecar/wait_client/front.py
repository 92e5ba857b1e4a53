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
import re
import signal
from typing import List, Tuple

from sidecar.messages.order import shell_code
from sidecar.wait_client.kernel import read_text
from sidecar.wait_client.tree import (
    PASSED_ON,
    adopt_orphans,
    blocked_at_start,
    descendants,
    ignored_at_start,
    kill_descendants,
    status_of,
)

_FROM_INSIDE = 0x80  # It is added to the number of a signal that the command's own tree has sent.
_KILL_0 = r"kill( +-[-\w]+)* +(0|-\$\$)"


class Front:
    def __init__(self) -> None:
        """Returns in the front, where `cleaner` is a process id, and in the supervisor.

        Both keep the signals blocked, and take them when they are ready to.
        """
        self.on_terminal, self.is_first_process = _has_terminal(), os.getpid() == 1
        self.pipe, self._to_supervisor = os.pipe()
        os.set_blocking(self._to_supervisor, False)
        for number in [*PASSED_ON, signal.SIGCHLD]:
            if signal.getsignal(number) == signal.SIG_IGN:
                ignored_at_start.add(number)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, it would lose the exit code.
        adopt_orphans()
        blocked_at_start.update(signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON))
        self.cleaner = os.fork()
        os.close(self.pipe if self.cleaner else self._to_supervisor)
        if self.cleaner:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        else:
            _fork_supervisor()

    def relay(self) -> int:
        """In the front: pass signals on until the supervisor has ended, and return its code."""
        while True:
            pid, raw = os.waitpid(-1, os.WNOHANG)  # A container's first process gets orphans too.
            if pid == self.cleaner:
                return _passed_up(raw)
            sent = None if pid else signal.sigwaitinfo([*PASSED_ON, signal.SIGCHLD])
            if sent and sent.si_signo != signal.SIGCHLD:
                is_inside = self.on_terminal and sent.si_pid in descendants()
                with contextlib.suppress(OSError):
                    os.write(self._to_supervisor, bytes([sent.si_signo | _FROM_INSIDE * is_inside]))

    def signals(self) -> List[Tuple[int, bool]]:
        """In the supervisor, once the pipe is readable: each, and whether it was for the group.

        One that the command sent to its own group, as `kill 0` does, is its own business.
        """
        found, numbers = [], os.read(self.pipe, 256)
        if not numbers:  # The front has been killed.
            kill_descendants()
            raise SystemExit(128 + signal.SIGKILL)
        for number in numbers:
            for_the_group = bool(signal.sigtimedwait([number & ~_FROM_INSIDE], 0))
            if not (for_the_group and number & _FROM_INSIDE):
                found.append((number & ~_FROM_INSIDE, for_the_group))
        return found


def kills_own_group(command: List[str], at_end: bool = False) -> bool:
    """Whether it is a script with `kill 0`, which only a container's first process survives."""
    texts = [*command, *(read_text(path, 1 << 16) for path in command[:3] if os.path.isfile(path))]
    pattern = rf"[;&\n]\s*{_KILL_0}[\s;]*$" if at_end else rf"\b{_KILL_0}(?![\w.])"
    return any(re.search(pattern, text) for text in texts)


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
