"""The command and every process that it starts, even one that leaves its group or its parent."""

import contextlib
import os
import re
import signal
import time
from typing import Callable, Dict, List, Optional, Set, Tuple

from sidecar.wait_client.environment import become
from sidecar.wait_client.kernel import process_stat, read_link, read_text
from sidecar.wait_client.output import say

# Every signal but those that report a process's own faults or children, or serve job control.
_OUR_OWN = "KILL STOP CHLD PIPE XFSZ SEGV BUS FPE ILL TRAP SYS TSTP TTIN TTOU"
PASSED_ON = set(range(1, 32)) - {getattr(signal, "SIG" + name) for name in _OUR_OWN.split()}
PASSED_ON.update(range(signal.SIGRTMIN, signal.SIGRTMAX + 1))

ignored_at_start: Set[int] = set()  # As under nohup. The command inherits that.
blocked_at_start: Set[int] = set()
_outsiders: Set[Tuple[str, int]] = set()  # Each with its inode in /proc, in case an id is reused.

_SET_CHILD_SUBREAPER = 36
_TO_DRAIN_A_PIPE, _TO_DIE = 0.5, 1.0


def adopt_orphans() -> None:
    """Become the parent of any orphaned descendant.

    Then having no children means that nothing is left.
    """
    try:
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    except (ImportError, OSError, AttributeError):
        say("this Python lacks ctypes, so a process that the command abandons cannot be ended")


def _children_by_parent() -> Dict[int, List[int]]:
    """A process outside our tree can never enter it, so each of those is read only once."""
    inodes = {each.name: each.inode() for each in os.scandir("/proc") if each.name.isdigit()}
    _outsiders.intersection_update(inodes.items())
    children: Dict[int, List[int]] = {}
    for pid in sorted(int(name) for name, _ in inodes.items() - _outsiders):
        fields = read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
        if fields:
            children.setdefault(int(fields[1]), []).append(pid)
    # 0 is the parent of a namespace's first process.
    outside = [p for p in children if not p or (str(p), inodes.get(str(p))) in _outsiders]
    for parent in outside:
        found = set(children.pop(parent, [])) - {os.getpid()}
        _outsiders.update((str(pid), inodes[str(pid)]) for pid in found)
        outside += found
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


def spawn(child: Callable[[], object], own_group: bool) -> int:
    """Run `child` in a new process, which treats signals as this one did when it was started.

    The caller has blocked SIGTERM and SIGINT, or the child could lose one that came early.
    """
    pid = os.fork()
    if not pid:
        try:
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):  # We handle only these.
                if number in ignored_at_start:
                    signal.signal(number, signal.SIG_IGN)
                elif callable(signal.getsignal(number)):
                    signal.signal(number, signal.SIG_DFL)
            if own_group:
                os.setpgid(0, 0)
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked_at_start)
            child()
        finally:
            os._exit(126)
    if own_group:  # It is set here too, because the child may not have run yet.
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
    return pid


def status_of(raw: int) -> int:
    """An exit code, or minus a signal."""
    return -os.WTERMSIG(raw) if os.WIFSIGNALED(raw) else os.WEXITSTATUS(raw)


def kill_descendants() -> None:
    """They may fork as they die, so go on until none is left, or one will not die."""
    for _ in range(500):
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        for pid in descendants():
            send_signal(pid, signal.SIGKILL)
        time.sleep(0.01)


def _described(pids: List[int]) -> str:
    name = read_text(f"/proc/{pids[0]}/comm").strip() or "?"
    return f"process {pids[0]} ({name})" + f" and {len(pids) - 1} more" * (len(pids) > 1)


def _pipe(pid: int, descriptor: int) -> str:
    target = read_link(f"/proc/{pid}/fd/{descriptor}")
    return target if target.startswith("pipe:") else ""


class Tree:
    """The latest run of the command."""

    def __init__(self) -> None:
        self.pid, self.unkillable = 0, ""
        self.status: Optional[int] = None
        self._is_alive = self._is_empty = False
        self._ended_at = self._killed_at = 0.0
        self._asked: Set[int] = set()
        self._last_fed: Dict[str, float] = {}  # When each pipe was last seen to have a writer.

    @property
    def ended_ago(self) -> float:
        return time.monotonic() - self._ended_at if self._ended_at else 0.0

    def start(self, command: List[str], environment: Dict[str, str], own_group: bool) -> None:
        self.pid, self.status, self._is_alive, self._is_empty = 0, None, True, False
        self._ended_at, self._killed_at, self._asked = 0.0, 0.0, set()
        try:
            self.pid = spawn(lambda: become(command, environment), own_group)
        except OSError as error:
            say(f"cannot start a process for {command[0]!r}: {error.strerror}")

    def reap(self) -> bool:
        """Collect the processes that have ended. Returns whether the command was one of them."""
        status = 126 if self._is_alive and not self.pid else None
        while self._is_alive:
            try:
                pid, raw = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self._is_alive, self._is_empty, self.unkillable = False, True, ""
                break
            if not pid:
                break
            status = status_of(raw) if pid == self.pid else status
        if status is None or self.status is not None:
            return False
        self.status, self._ended_at = status, time.monotonic()
        return True

    def has_just_emptied(self) -> bool:
        is_empty, self._is_empty = self._is_empty, False
        return is_empty

    def pass_on(self, number: int, to_group: bool) -> None:
        """If the command shares our group, a signal for that group has reached it already."""
        if self.status is not None or not self.pid:
            return
        with contextlib.suppress(OSError):
            group = os.getpgid(self.pid)
            if not to_group or group not in (self.pid, os.getpgrp()):
                os.kill(self.pid, number)
                return
            if number == signal.SIGTERM:
                stats = {pid: process_stat(pid) for pid in descendants()}
                self._asked.update(p for p, stat in stats.items() if stat and stat.group == group)
            if group == self.pid:
                os.killpg(group, number)

    def heeds(self, number: int) -> bool:
        """Whether the command has a handler for the signal, or has blocked it to wait for it."""
        masks = re.findall(r"Sig(?:Cgt|Blk):\s*(\w+)", read_text(f"/proc/{self.pid}/status"))
        return not masks or any(int(mask, 16) >> number - 1 & 1 for mask in masks)

    def ask_command(self) -> None:
        if self.status is None and self.pid:
            self._ask(self.pid)

    def ask_leftovers(self) -> None:
        """A process that still has its parent is left to that parent, as a data loader is.

        One that reads another's output, as `tee` does, is left to end with its input.
        """
        if not self._is_alive:  # Reading /proc would only delay the restart.
            return
        now = time.monotonic()
        for pid in descendants():
            for pipe in {_pipe(pid, 1), _pipe(pid, 2)} - {"", _pipe(pid, 0)}:
                self._last_fed[pipe] = now
        for pid in _children_by_parent().get(os.getpid(), []):
            if now - self._last_fed.get(_pipe(pid, 0), float("-inf")) > _TO_DRAIN_A_PIPE:
                self._ask(pid)

    def kill(self, grace: float) -> None:
        pids, now = descendants(), time.monotonic()
        if pids and not self._killed_at:
            self._killed_at = now
            say(f"killing {_described(pids)}, which did not end within --stop-grace {grace:g}")
        elif pids and not self.unkillable and now - self._killed_at > _TO_DIE:
            self.unkillable = f"{_described(pids)} cannot be killed"
            say(f"{self.unkillable} (is it frozen, or stuck in a driver or on a disk?)")
        for pid in pids:
            send_signal(pid, signal.SIGKILL)

    def _ask(self, pid: int) -> None:
        if pid not in self._asked:
            self._asked.add(pid)
            send_signal(pid, signal.SIGTERM)
            send_signal(pid, signal.SIGCONT)
