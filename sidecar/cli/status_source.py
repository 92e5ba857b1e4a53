"""Fetching `/peers` from a sidecar, directly or below a path such as `kubectl proxy` gives it."""

import json
import re
import socket
import time
from typing import NamedTuple

from sidecar import wait_client
from sidecar.text import plain

_PATIENCE = 10.0
_MOST_BYTES = 32 << 20
_URL = re.compile(r"((?:http://)?[^/]*)((?:/[\w.~%:@-]+)*)/?", re.ASCII)
_THROUGH_PROXY = "http://localhost:8001/api/v1/namespaces/NAMESPACE/pods/POD:7411/proxy"


class NoAnswer(Exception):
    """The line to show instead of the group."""


class Source(NamedTuple):
    url: str
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, url: str) -> "Source":
        """Raises ValueError."""
        found = _URL.fullmatch(url)
        try:
            host, port = wait_client.parse_url(found[1] if found else "")
        except ValueError:
            raise ValueError(
                f"{url[:80]!r} is not a sidecar's address; "
                f"give one like {wait_client.DEFAULT_URL} or {_THROUGH_PROXY}"
            ) from None
        return cls(url, host, port, found[2].removesuffix("/peers") if found else "")

    def fetch(self) -> wait_client.Json:
        try:
            status, body = self._get()
        except OSError as error:
            raise self.absent((error.strerror or str(error)).lower()) from None
        try:
            fields = json.loads(body)
        except (ValueError, RecursionError):
            fields = None
        if status == 429:
            raise NoAnswer(f"muster: the sidecar at {self.url} is busy (HTTP 429); try again")
        if isinstance(fields, dict) and status == 200:
            return fields
        if isinstance(fields, dict) and fields.get("kind") == "Status":
            raise NoAnswer(
                f"muster: no sidecar at {self.url}: Kubernetes answers HTTP {status}: "
                f"{plain(str(fields.get('message')), 300)} (is the address like {_THROUGH_PROXY}?)"
            )
        raise self.stranger(status)

    def absent(self, why: str) -> NoAnswer:
        running = "are `kubectl proxy` and the pod" if self.path else "is `muster serve`"
        hint = f"{running} running? --url names another"
        return NoAnswer(f"muster: no sidecar at {self.url}: {plain(why)} ({hint})")

    def stranger(self, status: int = 200) -> NoAnswer:
        code = f", with HTTP {status}" if status not in (0, 200) else ""
        return self.absent(f"what answers is not Muster{code}")

    def _get(self) -> tuple[int, bytes]:
        """A bare socket heeds no proxy variable, and HTTP/1.0 gets a body that is not chunked."""
        deadline, reply = time.monotonic() + _PATIENCE, bytearray()
        with socket.create_connection((self.host, self.port), _PATIENCE) as sock:
            # `kubectl proxy` refuses any other name.
            sock.sendall(f"GET {self.path}/peers HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
            try:
                while len(reply) < _MOST_BYTES and (data := sock.recv(1 << 18)):
                    reply += data
                    if (left := deadline - time.monotonic()) <= 0:
                        raise TimeoutError
                    sock.settimeout(left)
            except TimeoutError:
                raise NoAnswer(
                    f"muster: the sidecar at {self.url} is silent: no answer in {_PATIENCE:g}s "
                    "(is its pod frozen, or short of CPU?)"
                ) from None
        if not reply:
            raise ConnectionError("connection closed")
        status = re.match(rb"HTTP/1\.\d (\d{3})", reply)
        return int(status[1]) if status else 0, bytes(reply.partition(b"\r\n\r\n")[2])
