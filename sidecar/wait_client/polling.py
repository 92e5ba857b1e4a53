"""Waiting over HTTP: with no state directory, or beside a sidecar that has no socket there."""

import time
from typing import Optional

from sidecar.wait_client.disk import Directory
from sidecar.wait_client.output import Summaries, say
from sidecar.wait_client.request import Json, get, url_in

_HOLD = 1.0


class CannotSupervise(Exception):
    """The sidecar needs a waiter that is connected to its socket."""


class Poller:
    def __init__(self, url: Optional[str], directory: Directory, summaries: Summaries) -> None:
        self._url, self._directory, self._summaries = url, directory, summaries
        self._saw_shut = False

    def attempt(self, deadline: float, live: bool, with_env: bool) -> Optional[Json]:
        """The launch environment (empty unless asked for), or None if it is not yet time."""
        url = self._url or url_in(self._directory)
        try:
            return self._attempt(url, deadline, live, with_env)
        except OSError as error:
            why = (error.strerror or str(error)).lower().replace("muster", "Muster")
            self._summaries.note(f"no sidecar at {url}: {why} (is `muster serve` running?)")
            return None

    def _attempt(self, url: str, deadline: float, live: bool, with_env: bool) -> Optional[Json]:
        for query in ["", "&live=true"][: 1 + live]:
            hold = max(0.0, min(_HOLD * self._saw_shut, deadline - time.monotonic()))
            status, fields = get(url, f"/ready?wait={hold:.3f}{query}", hold + 3)
            summary, present = fields.get("summary"), fields.get("present")
            if not isinstance(summary, str) or not isinstance(present, int):
                raise ConnectionError("what answers is not Muster")
            if not self._is_ours(fields):
                self._summaries.note(
                    f"the sidecar at {url} does not use {self._directory.path}, so it is another "
                    "pod's (two hostNetwork jobs on one node and port?)"
                )
                return None
            if fields.get("needs_connection") and not self._directory.path:
                raise CannotSupervise
            if status != 200 or fields.get("ready") is not True:
                self._saw_shut = True
                self._summaries.note(summary, present, fields.get("timeless_summary", ""))
                return None
        # A waiter that was held with the others starts with them, even if the leader has gone.
        is_leaderless = with_env and fields.get("leader_gone") and not self._saw_shut
        if is_leaderless or (fields.get("needs_connection") and self._directory.path):
            self._summaries.note(str(summary), 0, fields.get("timeless_summary", ""))
            return None
        status, launch = get(url, "/env?format=json", 5) if with_env else (status, {})
        if status != 200:
            return None
        say(str(summary))
        return launch

    def _is_ours(self, fields: Json) -> bool:
        if not self._directory.path:
            return True
        mark = self._directory.mark()
        if mark and fields.get("state_dir_mark") == mark:
            return True
        # A sandbox may give one volume a different device number in each container.
        state = self._directory.state().get("state")
        return isinstance(state, dict) and state.get("incarnation", 0) == fields.get("incarnation")
