"""When the command last made progress: it printed, changed its progress file, or wrote a lot."""

import contextlib
import os
import time
from typing import Dict, List, Optional, Tuple

from sidecar.wait_client.disk import SlowDisk
from sidecar.wait_client.kernel import bytes_written
from sidecar.wait_client.output import write_mark

_IN_MODIFY = 2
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
        self._path, self._disk = path, SlowDisk()
        self._version = self._disk.call(self._read_version, None, 0.05)

    @property
    def exists(self) -> bool:
        return bool(self._version)

    def has_changed(self) -> bool:
        """Since the last call."""
        before = self._version
        self._version = self._disk.call(self._read_version, before, 0.05)
        return self._version != before

    def _read_version(self) -> Optional[Tuple[int, ...]]:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size


class ProgressWatch:
    def __init__(self, progress_file: Optional[str]) -> None:
        self.file = FileWatch(progress_file) if progress_file else None
        self.output = None if progress_file else OutputWatch()
        self.last_progress = self._checked_at = time.monotonic()
        self._mark = write_mark()
        self._written: Dict[int, int] = {}

    @property
    def is_watching(self) -> bool:
        return self.output.is_watching if self.output else True

    def watch_output_of(self, pid: int) -> None:
        if self.output:
            self.output.add(pid)

    def check(self, pids: List[int], was_quiet: bool) -> None:
        now, mark_before = time.monotonic(), self._mark
        before, self._written = self._written, {pid: bytes_written(pid) for pid in pids}
        wrote = sum(max(0, count - before.get(pid, count)) for pid, count in self._written.items())
        is_signalled = self.file.has_changed() if self.file else False
        if self.output and self.output.was_written():
            # inotify does not say who wrote, and our own report of a stall must not end it.
            self._mark = write_mark()
            is_signalled = self._mark == mark_before or (wrote > 0 and not was_quiet)
        if is_signalled or wrote >= _HEAVY_WRITING * (now - self._checked_at):
            self.last_progress = now
        self._checked_at = now

    def close(self) -> None:
        if self.output:
            self.output.close()
