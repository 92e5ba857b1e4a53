"""The state directory, from a disk that may hang."""

import contextlib
import fcntl
import json
import os
import threading
import time
from typing import Any, Callable, Dict, Optional, TypeVar

from sidecar.wait_client.kernel import read_text

SOCKET_NAME, LEAVING_NAME = "muster.sock", "leaving"
MOST_BYTES = 4 << 20

Result = TypeVar("Result")


class SlowDisk:
    """Does one thing at a time, on a thread that the caller waits for only briefly."""

    def __init__(self) -> None:
        self._thread: Optional[threading.Thread] = None
        self._began = 0.0

    def call(self, work: Callable[[], Result], default: Result, patience: float = 0.4) -> Result:
        """Returns `default` if the work raises OSError, or takes too long."""

        def attempt() -> None:
            with contextlib.suppress(OSError):
                results.append(work())

        if self._thread:
            self._thread.join(max(0.0, self._began + 2 * patience - time.monotonic()))
            if self._thread.is_alive():
                return default
        results = [default]
        self._thread = threading.Thread(target=attempt, daemon=True)
        self._began = time.monotonic()
        try:
            self._thread.start()
            self._thread.join(patience)
        except RuntimeError:  # The trainer has used up the pod's processes.
            self._thread = None
            attempt()
        return results[-1]


class Directory:
    """As a waiter sees it. With no path, it is empty."""

    def __init__(self, path: Optional[str]) -> None:
        self.path, self._disk = path, SlowDisk()
        self.descriptor = -1
        self.trouble = ""
        self._is_locked, self._born = False, time.time()

    def lock(self) -> None:
        """Tells the sidecar that someone is waiting, until this process exits or becomes CMD."""
        if not self._is_locked and not self.trouble:
            self._try(self._lock, None)

    def unlock(self) -> None:
        """Release the lock for every process that shares it. A supervisor has three."""
        if self._is_locked:
            self._try(lambda _: fcntl.flock(self.descriptor, fcntl.LOCK_UN), None)

    def state(self) -> Dict[str, Any]:
        return self._try(_read_state, {})

    def mark(self) -> str:
        return self._try(mark_of, "")

    def says_leaving(self) -> bool:
        """Whether a preStop hook has marked the pod. A mark that is older than us is another's."""
        return self._try(lambda path: os.stat(f"{path}/{LEAVING_NAME}").st_mtime, 0.0) > self._born

    def _try(self, work: Callable[[str], Result], default: Result) -> Result:
        path = self.path
        return self._disk.call(lambda: work(path), default) if path else default

    def _lock(self, path: str) -> None:
        try:
            if self.descriptor < 0:
                self.descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(self.descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            self._is_locked = True
        except (BlockingIOError, FileNotFoundError, NotADirectoryError):
            return  # the sidecar is testing the lock, or has yet to make the directory
        except OSError as error:
            self.trouble = f"cannot lock {path} ({error.strerror}); --needs-waiter needs that"


def mark_of(path: str) -> str:
    """It tells this directory from any other on the node, however it is mounted."""
    status = os.stat(path)
    return f"{status.st_dev}:{status.st_ino}"


def _read_state(path: str) -> Dict[str, Any]:
    try:
        return dict(json.loads(read_text(f"{path}/state.json", MOST_BYTES)))
    except (ValueError, TypeError, RecursionError):
        return {}
