"""Two processes, so that the command's tree outlives neither.

The *front* is the one that was started: it gets the signals, and gives the exit code. Its child is
the supervisor, which is the command's parent. A pipe carries each signal from one to the other, and
its closing tells the supervisor that the front was killed.

Each signal must reach the command once. So the supervisor and the command have process groups of
their own, and see only what the front passes on. On a terminal they stay in the front's group, for
job control to work; there, a signal that the supervisor got too has reached the command already.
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
        """Returns in both processes. `supervisor` is 0 in the child."""
        self.on_terminal = _has_terminal()
        self.pipe, self._to_supervisor = os.pipe()
        os.set_blocking(self._to_supervisor, False)
        self._direct: Dict[int, float] = {}
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignored, it would lose the exit code
        adopt_orphans()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
        self.supervisor = os.fork()
        if self.supervisor:
            os.close(self.pipe)
        else:
            os.close(self._to_supervisor)
            adopt_orphans()
            if not self.on_terminal:
                os.setpgid(0, 0)
        for number in PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self.pass_on if self.supervisor else self._note)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def pass_on(self, number: int, _: object = None) -> None:
        with contextlib.suppress(OSError):
            os.write(self._to_supervisor, bytes([number]))

    def exit_code(self) -> int:
        """In the front. As a container's first process, it also collects the orphans."""
        while True:
            pid, raw = os.wait()
            if pid == self.supervisor:
                if os.WIFSIGNALED(raw):
                    kill_descendants()
                return shell_code(status_of(raw))

    def signals(self) -> Optional[List[int]]:
        """In the supervisor, once the pipe is readable. None if the front has died."""
        return list(os.read(self.pipe, 256)) or None

    def has_reached(self, number: int, pid: int) -> bool:
        """Whether that signal was sent to the whole group, and `pid` is in it."""
        got_it = time.monotonic() - self._direct.pop(number, float("-inf")) < 1
        try:
            return got_it and self.on_terminal and os.getpgid(pid) == os.getpgrp()
        except OSError:
            return False

    def _note(self, number: int, _: object) -> None:
        self._direct[number] = time.monotonic()


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
