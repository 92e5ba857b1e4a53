"""The command and every process that it starts, even one that leaves its group or its parent."""

import contextlib
import os
import signal
import time
from typing import Dict, List, Mapping, Optional, Set

from sidecar.wait_client.environment import become
from sidecar.wait_client.output import say

ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
PASSED_ON = (*ENDING, signal.SIGUSR1, signal.SIGUSR2)

_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Then no descendant can slip away, and having no child means having no descendant."""
    try:
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    except (ImportError, OSError, AttributeError):
        say("this Python lacks ctypes, so a process that the command abandons cannot be ended")


def _children_by_parent() -> Dict[int, List[int]]:
    children: Dict[int, List[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            parent = int(stat.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    return children


def descendants() -> List[int]:
    children = _children_by_parent()
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def send_signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def spawn(
    command: List[str], launch: Mapping[str, str], own_group: bool, pipes: Mapping[int, int]
) -> int:
    """`pipes` gives the child's descriptors that are to differ from ours."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
    pid = os.fork()
    if not pid:
        try:
            for number in PASSED_ON:
                if signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, signal.SIG_DFL)
            if own_group:
                os.setpgid(0, 0)
            for target, source in pipes.items():
                os.dup2(source, target)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            become(command, launch)
        finally:
            os._exit(126)
    if own_group:  # here too, as the child may not have run yet
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return pid


def status_of(raw: int) -> int:
    """An exit code, or minus a signal."""
    return -os.WTERMSIG(raw) if os.WIFSIGNALED(raw) else os.WEXITSTATUS(raw)


def shell_code(status: int) -> int:
    return status if status >= 0 else 128 - status


def kill_descendants() -> None:
    """They may fork as they die, so go on until none is left, or one will not die."""
    for _ in range(500):
        for pid in descendants():
            send_signal(pid, signal.SIGKILL)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.01)


class Tree:
    """One run of the command."""

    def __init__(self, command: List[str], launch: Mapping[str, str], own_group: bool) -> None:
        self.pid = spawn(command, launch, own_group, {})
        self.is_alive = True
        self.status: Optional[int] = None
        self.ended_at = 0.0
        self.kill_at: Optional[float] = None
        self._asked: Set[int] = set()

    def reap(self) -> None:
        while self.is_alive:
            try:
                pid, raw = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self.is_alive = False
                return
            if not pid:
                break
            if pid == self.pid:
                self.status, self.ended_at = status_of(raw), time.monotonic()
        if not self.is_alive or self.kill_at is None:
            return
        if time.monotonic() >= self.kill_at:
            for pid in descendants():
                send_signal(pid, signal.SIGKILL)
        else:  # one that was forked as its parent was stopped has not been asked yet
            self._ask(_children_by_parent().get(os.getpid(), []))

    def pass_on(self, number: int, to_group: bool) -> None:
        """If the command shares our group, a signal for that group has reached it already."""
        if self.status is not None or (number == signal.SIGTERM and self.pid in self._asked):
            return
        with contextlib.suppress(OSError):
            group = os.getpgid(self.pid)
            if not to_group or group not in (self.pid, os.getpgrp()):
                os.kill(self.pid, number)
            elif group == self.pid:
                os.killpg(group, number)

    def stop(self, grace: float) -> None:
        """SIGTERM to each process once, and SIGKILL to whatever is left after `grace`."""
        if self.is_alive and self.kill_at is None:
            self.kill_at = time.monotonic() + grace
            self._ask(descendants())

    def _ask(self, pids: List[int]) -> None:
        for pid in pids:
            if pid not in self._asked:
                self._asked.add(pid)
                send_signal(pid, signal.SIGTERM)
                send_signal(pid, signal.SIGCONT)
