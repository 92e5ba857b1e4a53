"""Reading and writing `state.json`. `messages/stored.py` has its schema and migrations."""

import json
import logging
import secrets
from dataclasses import asdict, replace

from pydantic import TypeAdapter
from pydantic_core import to_json

from sidecar.config.pod import Pod
from sidecar.messages.stored import FORMAT, PodState, migrated
from sidecar.messages.wire import Identity
from sidecar.runtime.state_dir import StateDir

log = logging.getLogger("muster")

_NAME = "state.json"
_SMALL_GROUP = 64


def new_state() -> PodState:
    return PodState(secrets.token_hex(8))


class StateFile:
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
