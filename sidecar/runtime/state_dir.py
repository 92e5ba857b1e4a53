"""The pod's shared volume. Trouble here is a warning: it never opens a gate or stops the sidecar.

state.json      the latch, and where the sidecar listens
muster-wait.py  the wait client, for the training container
leaving         made by a preStop hook
the directory   locked, shared, by each `muster wait`
"""

import contextlib
import fcntl
import json
import logging
import os
import secrets
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from sidecar.config.pod import Pod
from sidecar.core.barrier import Latch
from sidecar.core.messages import Identity

log = logging.getLogger("muster")

FORMAT = 1
_CLIENT = Path(__file__).parent.parent / "wait_client.py"
_MOST_BYTES = 4 << 20


def new_latch() -> Latch:
    return Latch(secrets.token_hex(8))


class StateDir:
    def __init__(self, path: Path, identity: Identity, pod: Pod, url: str) -> None:
        self._path, self._url, self._size = path, url, identity.size
        # All of this must match, so that an old file on a shared disk opens nothing.
        self._owner = asdict(identity) | {"pod": pod.uid, "boot": pod.boot_id}
        self._warned: set[str] = set()
        try:
            path.mkdir(parents=True, exist_ok=True)
            (path / "leaving").unlink(missing_ok=True)
        except OSError as error:
            self._warn("prepare", error, "")
        self.mark = ""  # tells this directory from any other on the node, however it is mounted
        with contextlib.suppress(OSError):
            status = path.stat()
            self.mark = f"{status.st_dev}:{status.st_ino}"
        self._old_goodbye = self._goodbye()
        self._write("muster-wait.py", _CLIENT.read_bytes(), 0o755, "the exec gate will not start")

    def load(self) -> Latch | None:
        try:
            with open(self._path / "state.json", "rb") as file:
                stored = json.loads(file.read(_MOST_BYTES))
            if stored["format"] != FORMAT:
                raise ValueError(
                    f"format {stored['format']!r:.20}, and this release reads {FORMAT}"
                )
            if stored["owner"] != self._owner:
                log.info("%s holds the state of another pod or run; starting afresh", self._path)
                return None
            return self._checked(TypeAdapter(Latch).validate_python(stored["latch"]))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            self._warn("read state.json in", error, "starting as a new pod")
            return None

    def store(self, latch: Latch) -> None:
        launch = asdict(latch.launch) if latch.launch else None
        state = {
            "format": FORMAT,
            "owner": self._owner,
            "url": self._url,
            "latch": vars(latch) | {"launch": launch},
        }
        loss = "a restarted sidecar will wait until the group is whole again"
        self._write("state.json", json.dumps(state).encode(), 0o644, loss)

    def has_waiter(self) -> bool:
        try:
            descriptor = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            self._warn("open", error, "no waiter can be seen")
            return False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError as error:
            self._warn("lock", error, "no waiter can be seen; use an emptyDir")
        finally:
            os.close(descriptor)
        return False

    def says_leaving(self) -> bool:
        return self._goodbye() not in (None, self._old_goodbye)

    def _goodbye(self) -> int | None:
        try:
            return (self._path / "leaving").stat().st_mtime_ns
        except OSError:
            return None

    def _checked(self, latch: Latch) -> Latch:
        listed = latch.launch.addresses.count(",") + 1 if latch.launch else self._size
        if not latch.incarnation or listed != self._size or len(latch.admitted) not in (0, listed):
            raise ValueError("it does not fit this group")
        return latch

    def _write(self, name: str, content: bytes, mode: int, otherwise: str) -> None:
        # No fsync: the latch is bound to this boot, so it need not survive the machine.
        draft = self._path / f".{name}.new"
        try:
            draft.write_bytes(content)
            draft.chmod(mode)
            draft.replace(self._path / name)
        except OSError as error:
            self._warn(f"write {name} in", error, otherwise)
            with contextlib.suppress(OSError):
                draft.unlink()

    def _warn(self, action: str, error: Exception, consequence: str) -> None:
        if action not in self._warned:
            self._warned.add(action)
            why = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            log.warning("cannot %s %s (%s); %s", action, self._path, why, consequence or "going on")
