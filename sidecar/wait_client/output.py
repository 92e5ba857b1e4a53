"""What a waiter tells people: its log, and the container's termination message."""

import mmap
import os
import re
import select
import time
from typing import List, NoReturn

_MEMORY, _BEGAN = 30.0, time.time()
# It changes whenever Muster writes to the log. Under `muster run`, two processes share it.
_WRITE_MARK = mmap.mmap(-1, 8)


def write_to_log(line: bytes) -> None:
    """The command may share this log, and our lines must not pass for its progress."""
    _WRITE_MARK[:] = os.urandom(8)
    os.write(2, line)
    _WRITE_MARK[:] = os.urandom(8)


def write_mark() -> bytes:
    return _WRITE_MARK[:]


def as_text(text: str) -> str:
    """A file's name or a variable may hold bytes that are no text, which JSON cannot carry."""
    return text.encode(errors="replace").decode()


def say(text: str) -> None:
    """A line that a full pipe has no room for is dropped, so that nothing else waits for it."""
    printable = re.sub("[^ -~]", lambda found: ascii(found.group())[1:-1], text[:1000])
    try:
        if select.select([], [2], [], 0.1)[1]:
            write_to_log(f"muster: {printable[:4000]}\n".encode())
    except OSError:
        return  # nobody is reading


def refuse_without_command() -> NoReturn:
    say(
        "the sidecar has an option that needs the trainer's own waiter, such as --restarts or "
        "--check; give it --state-dir and the command after --, as the exec gate does"
    )
    raise SystemExit(2)


def leave_message(lines: List[str]) -> None:
    """One that the command has left stays, because a program may parse it."""
    path = os.environ.get("MUSTER_TERMINATION_LOG")
    try:  # the kubelet provides the default one; do not create it elsewhere
        flags = os.O_WRONLY | os.O_NONBLOCK | (os.O_CREAT if path else 0)
        with open(os.open(path or "/dev/termination-log", flags, 0o644), "wb") as log:
            old = os.fstat(log.fileno())
            if not old.st_size or old.st_mtime < _BEGAN:
                log.truncate(log.write("\n".join(lines).encode(errors="replace")))
    except OSError:
        return


class Summaries:
    """The recent summaries: which to show, and which one explains a timeout.

    When one pod times out it stops counting, and then the others see that pod as the problem.
    """

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet  # the sidecar writes to the same log
        self._best = self._latest = "the sidecar has not answered"
        self._present, self._when = -1, 0.0
        self._shown, self._shown_at = "", time.monotonic() - 0.5
        self._quiet_for = 30.0

    def note(self, summary: str, present: int = -1, timeless: str = "") -> None:
        """Show changes, at most one a second, and an ever rarer reminder.

        `timeless` is the summary without its running times, if it has any.
        """
        now, news, self._latest = time.monotonic(), timeless or summary, summary
        if present >= self._present or now - self._when > _MEMORY:
            self._best, self._present, self._when = summary, present, now
        if news != self._shown and now - self._shown_at >= 1:
            self._quiet_for = 30.0
        elif now - self._shown_at >= self._quiet_for:
            self._quiet_for = min(self._quiet_for * 2, 900.0)
        else:
            return
        self._shown, self._shown_at = news, now
        if not self.quiet:
            say(summary)

    def forget(self) -> None:
        self._present = -1

    def go_on(self, timeout: float) -> None:
        self._tell(f"not released within {timeout:g}s; starting anyway")

    def give_up(self, timeout: float, own: str = "") -> None:
        """Say that the deadline passed.

        `own` is a problem of this pod that the summary may have left out.
        """
        lines = self._tell(f"not released within {timeout:g}s")
        leave_message([*lines, own] if own else lines)

    def _tell(self, outcome: str) -> List[str]:
        lines = [self._best] + ["now: " + self._latest] * (self._latest != self._best)
        for line in [outcome, *lines]:
            say(line)
        return lines
