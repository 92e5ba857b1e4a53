"""One question to the sidecar at an address. Whatever answers is a stranger until checked."""

import errno
import json
import socket
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from sidecar.core.barrier import Observation
from sidecar.core.causes import Cause
from sidecar.core.identity import mismatch
from sidecar.core.messages import PROTOCOL, Answer, Identity, Roll
from sidecar.probes import http_client
from sidecar.probes.deadline import deadline
from sidecar.probes.http_client import BodyTooLarge, httpx
from sidecar.roster import Endpoint

SILENT = "accepts, then stays silent"
CLOSED = "closes the connection"
TIMED_OUT = "timed out"

CONNECT_PATIENCE = 2.0
_BASE_BYTES, _BYTES_PER_ADDRESS, _BYTES_PER_STANDING = 32_768, 46, 1024

# A held poll sends nothing for seconds, so let the kernel notice a host that has vanished.
_KEEPALIVE = tuple(
    (level, getattr(socket, name), value)
    for level, name, value in [
        (socket.SOL_SOCKET, "SO_KEEPALIVE", 1),
        (socket.IPPROTO_TCP, "TCP_KEEPIDLE", 12),
        (socket.IPPROTO_TCP, "TCP_KEEPINTVL", 2),
        (socket.IPPROTO_TCP, "TCP_KEEPCNT", 3),
    ]
    if hasattr(socket, name)
)
_ANSWER = TypeAdapter(Answer)


class PeerProbe:
    """Asks one rank, over a connection that it keeps."""

    def __init__(self, ours: Identity, rank: int, peer: Endpoint) -> None:
        self._ours, self._rank, self._peer = ours, rank, peer
        self._limit = _BASE_BYTES + (ours.size * _BYTES_PER_ADDRESS if rank == 0 else 0)
        self._transport = http_client.new_transport(socket_options=_KEEPALIVE)

    async def ask(self, address: str, query: str, patience: float) -> Observation:
        try:
            status, body = await self._get(address, f"/v1/report?{query}", self._limit, patience)
        except (TimeoutError, httpx.ReadTimeout):
            return Observation(Cause.NOT_MUSTER, address, SILENT)
        except BodyTooLarge as error:
            return Observation(Cause.NOT_MUSTER, address, str(error))
        except (httpx.HTTPError, OSError) as error:
            return _failure(error, address)
        except Exception as error:  # nothing that a stranger sends may end the sidecar
            return Observation(Cause.NOT_MUSTER, address, type(error).__name__)
        if status != 200:
            return Observation(Cause.NOT_MUSTER, address, f"HTTP {status}")
        return self._judge(body, address)

    async def roll(self, address: str, patience: float) -> Roll | None:
        """The leader's standing of every rank, if it gives one."""
        limit = _BASE_BYTES + self._ours.size * _BYTES_PER_STANDING
        try:
            status, body = await self._get(address, "/v1/roll", limit, patience)
            roll = _roll_adapter().validate_json(body)
        except Exception:
            return None
        return roll if status == 200 and len(roll.standings) == self._ours.size else None

    async def hang_up(self) -> None:
        await self._transport.aclose()

    async def _get(
        self, address: str, target: str, limit: int, patience: float
    ) -> tuple[int, bytes]:
        url = f"http://{Endpoint(address, self._peer.port)}{target}"
        # A mesh routes plain HTTP by its Host header.
        headers = {"host": str(self._peer)}
        # The read timeout is a second line: anyio can swallow a cancellation as it connects.
        timeouts = {"timeout": {"read": patience + 1}}
        request = httpx.Request("GET", url, headers=headers, extensions=timeouts)
        async with deadline(patience), http_client.connecting_within(CONNECT_PATIENCE, request):
            return await http_client.get(self._transport, request, limit)

    def _judge(self, body: bytes, address: str) -> Observation:
        try:
            answer = _ANSWER.validate_json(body)
        except ValueError:
            return _misunderstood(body, address)
        if answer.protocol != PROTOCOL:
            return _misunderstood(body, address)
        if wrong := mismatch(self._ours, self._rank, answer.report.identity):
            return Observation(wrong[0], address, wrong[1])
        misfit = answer.launch and answer.launch.addresses.count(",") != self._ours.size - 1
        if misfit or not answer.report.incarnation:
            return Observation(Cause.NOT_MUSTER, address, "a malformed report")
        return Observation(None, address, answer=answer)


def _failure(error: Exception, address: str) -> Observation:
    code = http_client.os_error(error)
    if isinstance(error, httpx.ConnectTimeout) or code == errno.ETIMEDOUT:
        return Observation(Cause.UNREACHABLE, address, TIMED_OUT)
    if code == errno.ECONNREFUSED:
        return Observation(Cause.REFUSED, address)
    if code in (errno.ECONNRESET, errno.EPIPE) or "disconnected" in str(error):
        return Observation(Cause.NOT_MUSTER, address, CLOSED)
    if code or isinstance(error, httpx.ConnectError):
        return Observation(Cause.UNREACHABLE, address, http_client.explain(error))
    broken = isinstance(error, httpx.NetworkError)
    return Observation(Cause.NOT_MUSTER, address, CLOSED if broken else "not HTTP")


def _misunderstood(body: bytes, address: str) -> Observation:
    try:
        fields: Any = json.loads(body)
        protocol, _ = fields["protocol"], fields["report"]
    except (ValueError, RecursionError, TypeError, LookupError):
        return Observation(Cause.NOT_MUSTER, address, "not a report")
    if isinstance(protocol, int) and protocol != PROTOCOL and 0 < protocol < 1000:
        return Observation(Cause.OTHER_ROSTER, address, f"protocol {protocol}, not {PROTOCOL}")
    return Observation(Cause.NOT_MUSTER, address, "a malformed report")


@cache
def _roll_adapter() -> TypeAdapter[Roll]:
    return TypeAdapter(Roll)
