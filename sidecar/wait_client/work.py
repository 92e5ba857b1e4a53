"""Whether the command is in the middle of a write or a build, which a stop should let it finish.

A busy CPU is no evidence, because a rank that waits for a GPU collective spins.
"""

import contextlib
import os
import re
import stat
import time
from typing import Dict, List, Tuple

from sidecar.wait_client.disk import SlowDisk
from sidecar.wait_client.kernel import io_counts, open_files, read_link, read_text
from sidecar.wait_client.tree import descendants

_COMPILERS = {"ninja", "nvcc", "hipcc", "ptxas", "cc", "c++", "gcc", "g++", "clang", "clang++"}
# These stay open for the whole run, and lose nothing when their writer is stopped.
_LOG_NAME = re.compile(r"(^|[._-])logs?\b|tfevents|\.(out|err|txt|csv|jsonl|wandb|db|sqlite3?)\b")
_BURST = 32 << 10  # More bytes than this between two samples are more than a log gets.
_BETWEEN_FILES = 2.0  # A checkpoint is several files, and none is open between two of them.
_SAMPLING_SHARE = 500  # Samples take at most one part in this many of a CPU.


class Work:
    """Of one run of the command."""

    def __init__(self) -> None:
        self.next_sample, self._busy_at = time.monotonic() + 1, float("-inf")
        self._written: Dict[int, int] = {}
        self._locks: Dict[str, Tuple[int, int]] = {}  # Each with its inode and its time.
        self._disk = SlowDisk()

    def sample(self) -> None:
        began = time.process_time()
        self._look(descendants())
        pause = max(1.0, _SAMPLING_SHARE * (time.process_time() - began))
        self.next_sample = time.monotonic() + pause

    def is_busy(self, grace: float) -> bool:
        if time.monotonic() < self._busy_at + _BETWEEN_FILES / 4:  # Spare the writer's CPU.
            return True
        pids = descendants()
        self._look(pids)
        # A volume that is slow to answer is probably being written to.
        if self._disk.call(lambda: any(self._has_open_work(pid, grace) for pid in pids), True):
            self._busy_at = time.monotonic()
        return time.monotonic() < self._busy_at + _BETWEEN_FILES

    def remove_locks(self) -> None:
        """Once no process is left. torch would wait for ever on the lock of a build that died."""
        if self._locks:
            self._disk.call(self._remove_locks, None)

    def _remove_locks(self) -> None:
        for path, identity in list(self._locks.items()):
            with contextlib.suppress(OSError):
                file = os.stat(path)
                if (file.st_ino, file.st_mtime_ns) == identity:
                    os.unlink(path)

    def _look(self, pids: List[int]) -> None:
        before, self._written = self._written, {pid: _bytes_stored(pid) for pid in pids}
        names = {pid: read_text(f"/proc/{pid}/comm").strip() for pid in pids}
        wrote = sum(count - before.get(pid, 0) for pid, count in self._written.items())
        if wrote > _BURST or _COMPILERS & set(names.values()):
            self._busy_at = time.monotonic()
        locks = [read_link(f"/proc/{pid}/cwd") + "/lock" for pid in pids if names[pid] == "ninja"]
        if locks:
            self._disk.call(lambda: all(list(map(self._note_lock, locks))), False)

    def _has_open_work(self, pid: int, grace: float) -> bool:
        """Whether it has a build's lock, or a file that it wrote to lately and that is no log."""
        paths = open_files(pid)
        outputs = [paths.get("1"), paths.get("2")]
        for number, path in paths.items():
            name = os.path.basename(path)
            if path in outputs or not re.match("/(?!dev/|proc/|sys/|memfd:)", path):
                continue
            with contextlib.suppress(OSError, IndexError):
                info = read_text(f"/proc/{pid}/fdinfo/{number}")
                flags = int(info.split("flags:")[1].split()[0], 8)
                if not flags & (os.O_WRONLY | os.O_RDWR):
                    if name == "lock" and "lock:" not in info and self._note_lock(path):
                        return True
                elif not flags & os.O_APPEND and not _LOG_NAME.search(name):
                    file = os.stat(f"/proc/{pid}/fd/{number}")
                    is_fresh = file.st_nlink and file.st_mtime > time.time() - grace
                    is_tee = read_text(f"/proc/{pid}/comm") == "tee\n"
                    if stat.S_ISREG(file.st_mode) and is_fresh and not is_tee:
                        return True
        return False

    def _note_lock(self, path: str) -> bool:
        """torch's lock is an empty file, which its holder removes when the build has ended."""
        with contextlib.suppress(OSError):
            file = os.stat(path)
            if not file.st_size:
                self._locks[path] = file.st_ino, file.st_mtime_ns
                return True
        return False


def _bytes_stored(pid: int) -> int:
    """`wchar` counts pipes too, and `write_bytes` counts whole pages, so take the lesser."""
    counts = io_counts(pid)
    return min(counts["wchar"], counts["write_bytes"])
