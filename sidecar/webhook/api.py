"""A client for the Kubernetes API that lets a burst of reviews share its requests."""

import math
import ssl
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from sidecar.errors import ConfigError
from sidecar.manifests.field import Manifest
from sidecar.text import plain

LONGEST_REUSE = 30.0
_MOST_AT_ONCE = 128
# While a call is unanswered, its next repeat waits this long for more reviews to join it.
_GATHERING = 0.1


class ApiError(Exception):
    """Something could not be read or made."""


class ApiCall(NamedTuple):
    action: str  # for an error, such as "list LimitRanges"
    path: str  # with any query


# None if there is no such object, or if the object to create exists already.
Answer = Future[Manifest | None]


@dataclass
class _Request:
    queued: float
    answer: Answer
    sent: float = math.inf


class Api:
    def __init__(self, url: str, account: Path) -> None:
        self._url, self._token = url, account / "token"
        self._own = threading.local()
        self._threads = ThreadPoolExecutor(_MOST_AT_ONCE)
        self._lock = threading.Lock()
        self._recent: dict[ApiCall, _Request] = {}  # the oldest first
        try:
            self._token.read_text()
            self._trust = ssl.create_default_context(cafile=account / "ca.crt")
            httpx.URL(url)
        except (OSError, UnicodeError) as error:
            raise ConfigError(
                f"--service-account: cannot read token and ca.crt in {account} ({error}); "
                "mount the pod's service-account token"
            ) from None
        except httpx.InvalidURL as error:
            raise ConfigError(f"--api-server: {error}; give https://HOST:PORT") from None

    def start(self, call: ApiCall, since: float, deadline: float, body: Any = None) -> Answer:
        """Sends a GET, or a POST of `body`, unless the same call is sent after `since`.

        A review passes the time of its arrival. The answer then reflects everything that its
        author did before, such as the LimitRange that came first in the same file.
        """
        with self._lock:
            earlier = self._recent.get(call)
            if earlier and earlier.sent >= since and not _came_to_nothing(earlier.answer):
                return earlier.answer
            now = time.monotonic()
            self._recent.pop(call, None)
            while self._recent and next(iter(self._recent.values())).queued < now - LONGEST_REUSE:
                del self._recent[next(iter(self._recent))]
            request = self._recent[call] = _Request(now, Future())

        def run() -> None:
            wait([earlier.answer] if earlier else [], _GATHERING)
            request.sent = time.monotonic()
            try:
                request.answer.set_result(self._send(call, deadline, body))
            except Exception as error:
                request.answer.set_exception(error)

        self._threads.submit(run)
        return request.answer

    def _client(self) -> httpx.Client:
        """Each thread has its own, because a shared one polls every connection for each request."""
        if not hasattr(self._own, "client"):
            self._own.client = httpx.Client(
                base_url=self._url,
                verify=self._trust,
                trust_env=False,
                limits=httpx.Limits(keepalive_expiry=60),
            )
        client: httpx.Client = self._own.client
        return client

    def _send(self, call: ApiCall, deadline: float, body: Any) -> Manifest | None:
        method = "GET" if body is None else "POST"
        if (patience := deadline - time.monotonic()) <= 0:
            raise ApiError("the API server did not answer in time")
        try:
            # Read each time, since the kubelet replaces it before it expires.
            headers = {"authorization": f"Bearer {self._token.read_text().strip()}"}
            reply = self._client().request(
                method, call.path, json=body, headers=headers, timeout=patience
            )
        except (httpx.HTTPError, OSError) as error:
            raise ApiError(f"the API server did not answer ({type(error).__name__})") from None
        is_absent = reply.status_code == (404 if body is None else 409)
        return None if is_absent else _body(reply, call.action)


def _came_to_nothing(answer: Answer) -> bool:
    return answer.done() and (answer.exception() is not None or answer.result() is None)


def _body(reply: httpx.Response, action: str) -> Manifest:
    try:
        body = reply.json()
    except ValueError:
        body = None
    if reply.is_success and isinstance(body, dict):
        return body
    said = body.get("message") if isinstance(body, dict) else None
    raise ApiError(f"could not {action}: {plain(str(said or f'HTTP {reply.status_code}'), 300)}")
