"""Signs that the command works: it prints, touches its progress file, writes or computes."""

import contextlib
import os
import time
from typing import Dict, List, Optional, Sequence, Tuple

from sidecar.wait_client.disk import SlowDisk
from sidecar.wait_client.kernel import io_counts, process_stat
from sidecar.wait_client.output import write_mark

PATIENCE = 60.0  # How long a wait lasts before it is reported, without --stall-after.

_IN_MODIFY = 2
_BUSY_SHARE = 0.05  # Of a core. The threads of a blocked trainer use about a fifth of that.
_HEAVY_WRITING = 64 << 10  # bytes a second; heartbeats and metrics stay well below it


class OutputWatch:
    """Tells of writes to the command's output through inotify, so no pipe of ours is in the way."""

    def __init__(self) -> None:
        self.is_watching, self._events = False, -1
        with contextlib.suppress(ImportError, OSError, AttributeError):
            import ctypes

            self._libc = ctypes.CDLL(None)
            self._events = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.add(os.getpid())

    def add(self, pid: int) -> None:
        """A socket gives no events, and /dev/null gives everybody's."""
        for path in (f"/proc/{pid}/fd/1", f"/proc/{pid}/fd/2") if self._events >= 0 else ():
            with contextlib.suppress(OSError):
                name = os.readlink(path)
                if name != os.devnull and not name.startswith("socket:"):
                    watch = self._libc.inotify_add_watch(self._events, path.encode(), _IN_MODIFY)
                    self.is_watching |= watch >= 0

    def was_written(self) -> bool:
        """Since the last call."""
        try:
            return bool(os.read(self._events, 1 << 16))
        except OSError:
            return False

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)


class FileWatch:
    """The file may be on a volume that hangs, which must not hang the supervisor."""

    def __init__(self, path: str) -> None:
        self.path, self._disk = path, SlowDisk()
        self.version: Tuple[int, ...] = ()  # It is empty while the file is missing.
        self.has_changed()

    def has_changed(self) -> bool:
        """Since the last call."""
        before, self.version = self.version, self._disk.call(self._read_version, self.version, 0.05)
        return self.version != before

    def _read_version(self) -> Tuple[int, ...]:
        try:
            status = os.stat(self.path)
        except OSError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_size


class ProgressWatch:
    """For --stall-after. It keeps output apart, because a hung trainer may go on printing."""

    def __init__(self, progress_file: Optional[str]) -> None:
        self.file = FileWatch(progress_file) if progress_file else None
        self.output = None if progress_file else OutputWatch()
        self.worked_at = self.printed_at = self._checked_at = time.monotonic()
        self._mark = write_mark()
        self._written: Dict[int, int] = {}
        self._printed: Dict[int, Tuple[int, int]] = {}

    @property
    def is_watching(self) -> bool:
        return self.output.is_watching if self.output else True

    def check(self, pids: List[int], buffered: Dict[int, int], was_quiet: bool) -> None:
        """`buffered` has, for each worker, a number that changes with its unwritten output."""
        now, mark_before = time.monotonic(), self._mark
        before, self._written = self._written, {pid: io_counts(pid)["wchar"] for pid in pids}
        wrote = sum(max(0, count - before.get(pid, count)) for pid, count in self._written.items())
        is_heavy = wrote >= _HEAVY_WRITING * (now - self._checked_at)
        if (self.file and self.file.has_changed()) or is_heavy:
            self.worked_at = now
        self._checked_at = now
        if not self.output:
            return
        for pid in set(buffered) - set(self._printed):
            self.output.add(pid)  # It may be redirected to a file.
        printed = {pid: (mark, io_counts(pid, True)["wchar"]) for pid, mark in buffered.items()}
        if printed != self._printed:
            self._printed, self.printed_at = printed, now
        if self.output.was_written():
            # inotify does not say who wrote, and our own report of a stall must not end it.
            self._mark = write_mark()
            if self._mark == mark_before or (wrote > 0 and not was_quiet):
                self.printed_at = now

    def close(self) -> None:
        if self.output:
            self.output.close()


class Effort:
    """What each worker and the processes under it have done so far."""

    def __init__(self, workers: Sequence[int], pids: Sequence[int]) -> None:
        self.at = time.monotonic()
        self._of = {pid: [0.0, 0, io_counts(pid, True)["wchar"]] for pid in workers}
        owners: Dict[int, int] = {}
        for pid in pids:  # A parent comes before its children.
            stat = process_stat(pid)
            owner = pid if pid in self._of else stat and owners.get(stat.parent)
            if stat and owner:
                owners[pid], counts = owner, io_counts(pid)
                self._of[owner][0] += stat.cpu
                self._of[owner][1] += counts["rchar"] + counts["wchar"]

    def idle_since(self, before: "Effort") -> List[int]:
        """The workers that have hardly computed or moved data, and whose main thread is silent."""
        seconds, idle = self.at - before.at, []
        for pid in set(self._of) & set(before._of):
            cpu, moved, said = (abs(a - b) for a, b in zip(self._of[pid], before._of[pid]))
            if cpu < _BUSY_SHARE * seconds and moved < _HEAVY_WRITING * seconds and not said:
                idle.append(pid)
        return idle
