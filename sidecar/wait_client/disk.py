"""The state directory, from a disk that may hang."""

import contextlib
import fcntl
import json
import os
import threading
import time
from typing import Any, Callable, Dict, Optional, TypeVar

SOCKET_NAME, LEAVING_NAME = "muster.sock", "leaving"
MOST_BYTES = 4 << 20

Result = TypeVar("Result")


class SlowDisk:
    """Does one thing at a time, on a thread that the caller waits for only briefly."""

    def __init__(self) -> None:
        self._thread: Optional[threading.Thread] = None
        self._began = 0.0

    def call(self, work: Callable[[], Result], default: Result, patience: float = 0.4) -> Result:
        if self._thread:
            self._thread.join(max(0.0, self._began + 2 * patience - time.monotonic()))
            if self._thread.is_alive():
                return default
        results = [default]
        self._thread = threading.Thread(target=lambda: results.append(work()), daemon=True)
        self._began = time.monotonic()
        try:
            self._thread.start()
        except RuntimeError:  # The trainer has used up the pod's processes.
            self._thread = None
            return work()
        self._thread.join(patience)
        return results[-1]


class Directory:
    """As a waiter sees it. With no path, it is empty."""

    def __init__(self, path: Optional[str]) -> None:
        self.path, self._disk = path, SlowDisk()
        self.descriptor: Optional[int] = None
        self.trouble = ""
        self._is_locked, self._born = False, time.time()

    def lock(self) -> None:
        """Tells the sidecar that someone is waiting, until this process exits or becomes CMD."""
        if self.path and not self._is_locked and not self.trouble:
            self._disk.call(lambda: self._lock(self.path or ""), None)

    def unlock(self) -> None:
        """Release the lock for every process that shares it. A supervisor has three."""
        if self._is_locked:
            self._disk.call(self._unlock, None)

    def state(self) -> Dict[str, Any]:
        return self._disk.call(self._read_state, {}) if self.path else {}

    def mark(self) -> str:
        return self._disk.call(self._read_mark, "")

    def says_leaving(self) -> bool:
        """Whether a preStop hook has marked the pod. A mark that is older than us is another's."""
        return self._disk.call(self._read_leaving, False) if self.path else False

    def _read_leaving(self) -> bool:
        try:
            return os.stat(os.path.join(self.path or "", LEAVING_NAME)).st_mtime > self._born
        except OSError:
            return False

    def _lock(self, path: str) -> None:
        try:
            if self.descriptor is None:
                self.descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(self.descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            self._is_locked = True
        except (BlockingIOError, FileNotFoundError, NotADirectoryError):
            return  # the sidecar is testing the lock, or has yet to make the directory
        except OSError as error:
            self.trouble = f"cannot lock {path} ({error.strerror}); --needs-waiter needs that"

    def _unlock(self) -> None:
        if self.descriptor is not None:
            with contextlib.suppress(OSError):
                fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def _read_state(self) -> Dict[str, Any]:
        try:
            with open(os.path.join(self.path or "", "state.json"), "rb") as file:
                state = json.loads(file.read(MOST_BYTES).decode())
        except (OSError, ValueError, RecursionError):
            return {}
        return state if isinstance(state, dict) else {}

    def _read_mark(self) -> str:
        try:
            status = os.stat(self.path or "")
        except OSError:
            return ""
        return f"{status.st_dev}:{status.st_ino}"
