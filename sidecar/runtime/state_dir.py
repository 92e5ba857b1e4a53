"""The pod's shared volume. Trouble here is a warning: it never opens a gate or stops the sidecar.

state.json      the pod's state, and where the sidecar listens
wait            runs the wait client on Muster's own Python; a postStart hook puts it here
muster-wait.py  the wait client, for a container that runs it with its own Python
hook/           what --diagnose puts on the trainer's PYTHONPATH
muster.sock     where waiters connect, which works through a read-only mount
sidecar.lock    locked by the sidecar, so that two pods cannot share the directory
leaving         made by a preStop hook
the directory   locked, shared, by each `muster wait`
"""

import contextlib
import fcntl
import json
import logging
import os
import socket
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter
from pydantic_core import to_json

from sidecar import wait_client
from sidecar.config.pod import Pod
from sidecar.errors import ConfigError
from sidecar.messages.stored import FORMAT, PodState, migrated
from sidecar.messages.wire import Identity
from sidecar.wait_client.bundle import one_file
from sidecar.wait_client.disk import LEAVING_NAME, MOST_BYTES, SOCKET_NAME, SlowDisk, mark_of

log = logging.getLogger("muster")

_PATIENCE_AT_START = 3.0
_NAME = "state.json"
_SMALL_GROUP = 64


class StateDir:
    """Every access is cut short after a moment, so a disk that hangs stops nothing else."""

    def __init__(self, path: Path) -> None:
        self.path, self._disk = path, SlowDisk()
        self._warned: set[str] = set()
        self.mark = ""
        self.socket: socket.socket | None = None
        self._lock: int | None = None
        self._old_goodbye: int | None = None
        is_ours = self._disk.call(self._prepare, None, _PATIENCE_AT_START)
        if is_ours is None:
            self.warn("prepare", "it does not answer", "")
        elif not is_ours:
            raise ConfigError(
                f"--state-dir: another sidecar is using {path}, so one pod's waiter would count "
                "for both; give each pod a directory of its own, such as an emptyDir"
            )

    def read(self, name: str) -> bytes | None:
        """None if there is no such file. Raises OSError."""

        def attempt() -> bytes | OSError:
            try:
                with open(self.path / name, "rb") as file:
                    return file.read(MOST_BYTES)
            except OSError as error:
                return error

        silence: bytes | OSError = TimeoutError("it does not answer")
        result = self._disk.call(attempt, silence, _PATIENCE_AT_START)
        if isinstance(result, FileNotFoundError | NotADirectoryError):
            return None
        if isinstance(result, OSError):
            raise result
        return result

    def write(self, name: str, content: bytes, otherwise: str) -> bool:
        """Returns whether it was written."""
        is_written = self._disk.call(lambda: self._write(name, content, 0o644, otherwise), None)
        if is_written is None:
            self.warn(f"write {name} in", "it does not answer", otherwise)
        return bool(is_written)

    def remove(self, name: str) -> None:
        self._disk.call((self.path / name).unlink, None)

    def write_hook(self) -> None:
        def copy() -> None:
            with contextlib.suppress(OSError):
                (self.path / "hook").mkdir(exist_ok=True)
                (self.path / "hook").chmod(0o755)
            for source in (Path(wait_client.__file__).parent / "hook").glob("*.py"):
                name, otherwise = f"hook/{source.name}", "no stack or exception can be shown"
                self._write(name, source.read_bytes(), 0o644, otherwise)

        self._disk.call(copy, None, _PATIENCE_AT_START)

    def has_waiter(self) -> bool | None:
        """Whether a waiter holds the lock. It is None if the disk does not answer."""
        return self._disk.call(self._is_locked, None)

    def says_leaving(self) -> bool:
        return self._disk.call(self._goodbye, None) not in (None, self._old_goodbye)

    def warn(self, action: str, error: Exception | str, consequence: str) -> None:
        if action not in self._warned:
            self._warned.add(action)
            why = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            log.warning("cannot %s %s (%s); %s", action, self.path, why, consequence or "going on")

    def _prepare(self) -> bool:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self.mark = mark_of(str(self.path))
            self._lock = os.open(self.path / "sidecar.lock", os.O_RDWR | os.O_CREAT, 0o666)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            self.warn("prepare", error, "")
        with contextlib.suppress(OSError):
            (self.path / LEAVING_NAME).unlink()
        self._old_goodbye = self._goodbye()
        self._write("muster-wait.py", one_file().encode(), 0o755, "no container can run it")
        try:
            self.socket = self._listen()
        except OSError as error:
            self.warn("make a socket in", error, "no command can be supervised or checked")
        return True

    def _listen(self) -> socket.socket:
        (self.path / SOCKET_NAME).unlink(missing_ok=True)
        directory, sock = os.open(self.path, os.O_RDONLY), socket.socket(socket.AF_UNIX)
        try:
            sock.bind(f"/proc/self/fd/{directory}/{SOCKET_NAME}")  # a socket's path must be short
            (self.path / SOCKET_NAME).chmod(0o666)  # the trainer may run as any user
            sock.listen()
        except OSError:
            sock.close()
            raise
        finally:
            os.close(directory)
        return sock

    def _is_locked(self) -> bool | None:
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            self.warn("open", error, "no waiter can be seen")
            return None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError as error:
            self.warn("lock", error, "no waiter can be seen; use an emptyDir")
            return None
        finally:
            os.close(descriptor)
        return False

    def _goodbye(self) -> int | None:
        try:
            return (self.path / LEAVING_NAME).stat().st_mtime_ns
        except OSError:
            return None

    def _write(self, name: str, content: bytes, mode: int, otherwise: str) -> bool:
        # No fsync: the state is bound to this boot, so it need not survive the machine.
        draft = self.path / f".{Path(name).name}.new"
        try:
            draft.write_bytes(content)
            draft.chmod(mode)
            draft.replace(self.path / name)
        except OSError as error:
            self.warn(f"write {name} in", error, otherwise)
            with contextlib.suppress(OSError):
                draft.unlink()
            return False
        return True


class StateFile:
    """`state.json`. `messages/stored.py` has its schema and migrations."""

    def __init__(self, directory: StateDir, identity: Identity, pod: Pod, url: str) -> None:
        self._directory, self._url, self._size = directory, url, identity.size
        # All of this must match, so that an old file on a shared disk opens nothing.
        self._owner = asdict(identity) | {"pod": pod.uid, "boot": pod.boot_id}
        self._stored: PodState | None = None
        self._tried: PodState | None = None  # After a failure, only `urgent` calls try it again.

    def load(self) -> PodState | None:
        try:
            if (content := self._directory.read(_NAME)) is None:
                return None
            stored = json.loads(content)
            fields = migrated(stored)
            if stored["owner"] != self._owner:
                path = self._directory.path
                log.info("%s holds the state of another pod or run; it is ignored", path)
                return None
            state = self._checked(TypeAdapter(PodState).validate_python(fields))
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            self._directory.warn(f"read {_NAME} in", error, "starting as a new pod")
            return None
        self._stored = state
        return state

    def store(self, state: PodState, urgent: bool = False) -> None:
        """In a large group, thousands of goodbyes come at once; those wait for an `urgent` call."""
        stored = self._stored
        if state is stored or (state is self._tried and not urgent):
            return
        if stored and not urgent and self._size > _SMALL_GROUP:
            history = replace(stored.history, goodbyes=state.history.goodbyes)
            if state == replace(stored, history=history):
                return
        self._tried = state
        content = {"format": FORMAT, "owner": self._owner, "url": self._url, "state": state}
        loss = "if this sidecar restarts, it will count as a new pod"
        if self._directory.write(_NAME, to_json(content), loss):
            self._stored = state
        elif stored and state.outdates(stored):
            self._directory.remove(_NAME)

    def _checked(self, state: PodState) -> PodState:
        listed = state.launch.addresses.count(",") + 1 if state.launch else self._size
        if not state.incarnation or listed != self._size or len(state.admitted) not in (0, listed):
            raise ValueError("it does not fit this group")
        return state
