"""Asking a sidecar over HTTP, and waiting that way where there is no socket to connect to."""

import json
import re
import socket
import time
from typing import Any, Dict, Optional, Tuple

from sidecar.wait_client.disk import MOST_BYTES, Directory
from sidecar.wait_client.output import Summaries, refuse_without_command, say

DEFAULT_URL = "http://127.0.0.1:7411"

_URL = re.compile(
    r"(?:http://)?(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*\.?))(?::([0-9]{1,5}))?/?"
)

Json = Dict[str, Any]
_HOLD = 1.0


def parse_url(url: str) -> Tuple[str, int]:
    found = _URL.fullmatch(url)
    if not found or not 0 < int(found.group(3) or 7411) < 65536:
        raise ValueError(f"{url[:80]!r} is not a sidecar's address; give one like {DEFAULT_URL}")
    return found.group(1) or found.group(2), int(found.group(3) or 7411)


def get(url: str, path: str, patience: float) -> Tuple[int, Json]:
    """A bare socket heeds no proxy variable, and spares us the 25 ms that urllib takes to load."""
    deadline = time.monotonic() + patience
    host, port = parse_url(url)
    reply = b""
    with socket.create_connection((host.encode(), port), patience) as sock:  # type: ignore[arg-type]
        sock.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        while len(reply) < MOST_BYTES * 8:
            sock.settimeout(max(0.001, deadline - time.monotonic()))
            data = sock.recv(1 << 18)
            if not data or time.monotonic() > deadline:
                break
            reply += data
    head, _, body = reply.partition(b"\r\n\r\n")
    try:
        status, fields = int(head.split()[1]), json.loads(body.decode())
    except (ValueError, IndexError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ConnectionError("what answers is not Muster" if reply else "connection closed")
    return status, fields


def url_in(directory: Directory) -> str:
    url = directory.state().get("url")
    return url if isinstance(url, str) and _URL.fullmatch(url) else DEFAULT_URL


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
                refuse_without_command()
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
