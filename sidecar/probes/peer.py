"""One question to the sidecar at an address. Whatever answers is a stranger until checked."""

import json
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from sidecar.messages.causes import Cause
from sidecar.messages.observation import Observation, Symptom, verified
from sidecar.messages.status import RankTable
from sidecar.messages.wire import PROTOCOL, Answer, Identity
from sidecar.probes.http_client import explain, httpx
from sidecar.probes.peer_reply import BodyTooLarge
from sidecar.probes.peer_transport import PeerTransport
from sidecar.roster import Endpoint

CONNECT_PATIENCE = 2.0
_BASE_BYTES, _BYTES_PER_ADDRESS, _BYTES_PER_RANK = 65_536, 46, 1536

ANSWER = TypeAdapter(Answer)
_NO_BODY = httpx.ByteStream(b"")


class PeerProbe:
    """Asks one rank, over a connection that it keeps."""

    def __init__(self, ours: Identity, rank: int, peer: Endpoint) -> None:
        self._ours, self._rank, self._peer = ours, rank, peer
        self._limit = _BASE_BYTES + (ours.size * _BYTES_PER_ADDRESS if rank == 0 else 0)
        self._transport = PeerTransport()
        self._host = [(b"host", str(peer).encode())]  # a mesh routes plain HTTP by it
        self._request: tuple[str, httpx.Request] | None = None

    async def ask(self, address: str, query: str, patience: float, padding: int = 0) -> Observation:
        target = f"/v1/report?{query}"
        try:
            status, body = await self._get(address, target, self._limit, patience, padding)
        except httpx.ReadTimeout:
            return Observation(Cause.NOT_MUSTER, address, Symptom.SILENT)
        except BodyTooLarge as error:
            return Observation(Cause.NOT_MUSTER, address, str(error))
        except (httpx.HTTPError, OSError) as error:
            return _failure(error, address)
        except Exception as error:  # nothing that a stranger sends may end the sidecar
            return Observation(Cause.NOT_MUSTER, address, type(error).__name__)
        if status != 200:
            return Observation(Cause.NOT_MUSTER, address, f"HTTP {status}")
        return self._judge(body, address)

    async def rank_table(self, address: str, patience: float) -> RankTable | None:
        """The leader's status of every rank, if it gives one."""
        limit = _BASE_BYTES + self._ours.size * _BYTES_PER_RANK
        try:
            status, body = await self._get(address, "/v1/ranks", limit, patience)
            table = table_adapter().validate_json(body)
        except Exception:
            return None
        return table if status == 200 and len(table.ranks) == self._ours.size else None

    async def hang_up(self) -> None:
        await self._transport.aclose()

    async def _get(
        self, address: str, target: str, limit: int, patience: float, padding: int = 0
    ) -> tuple[int, bytes]:
        if not self._request or self._request[0] != address:  # building it costs more than asking
            url = httpx.URL(scheme="http", host=address, port=self._peer.port)
            self._request = address, httpx.Request("GET", url, headers=self._host, stream=_NO_BODY)
        request, timeout = self._request[1], {"connect": CONNECT_PATIENCE, "read": patience}
        request.extensions = {
            "target": target.encode(),
            "padding": padding,
            "limit": limit,
            "timeout": timeout,
        }
        response = await self._transport.handle_async_request(request)
        assert isinstance(response.stream, httpx.ByteStream)
        return response.status_code, b"".join(response.stream)

    def _judge(self, body: bytes, address: str) -> Observation:
        try:
            answer = ANSWER.validate_json(body)
        except ValueError:
            return _misunderstood(body, address)
        if answer.protocol != PROTOCOL:
            return _misunderstood(body, address)
        seen = verified(self._ours, self._rank, address, answer)
        misfit = answer.launch and answer.launch.addresses.count(",") != self._ours.size - 1
        if seen.answer and (misfit or not answer.report.incarnation):
            return Observation(Cause.NOT_MUSTER, address, "a malformed report")
        return seen


def _failure(error: Exception, address: str) -> Observation:
    if isinstance(error, httpx.ConnectTimeout | TimeoutError):
        return Observation(Cause.UNREACHABLE, address, Symptom.TIMED_OUT)
    if isinstance(error, ConnectionRefusedError):
        return Observation(Cause.REFUSED, address)
    if isinstance(error, httpx.ReadError | ConnectionResetError | BrokenPipeError):
        return Observation(Cause.NOT_MUSTER, address, Symptom.CLOSED)
    if isinstance(error, OSError):
        return Observation(Cause.UNREACHABLE, address, explain(error))
    return Observation(Cause.NOT_MUSTER, address, "not HTTP")


def _misunderstood(body: bytes, address: str) -> Observation:
    try:
        fields: Any = json.loads(body)
        protocol, _ = fields["protocol"], fields["report"]
    except (ValueError, RecursionError, TypeError, LookupError):
        return Observation(Cause.NOT_MUSTER, address, "not a report")
    if isinstance(protocol, int) and protocol != PROTOCOL and 0 < protocol < 1000:
        return Observation(Cause.OTHER_RELEASE, address)
    return Observation(Cause.NOT_MUSTER, address, "a malformed report")


@cache
def table_adapter() -> TypeAdapter[RankTable]:
    return TypeAdapter(RankTable)
