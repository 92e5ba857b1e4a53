"""One question to the sidecar at an address. Whatever answers is a stranger until checked."""

import json
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from sidecar.messages.observation import Observation, Symptom, verified
from sidecar.messages.stalls import Stacks
from sidecar.messages.states import Cause
from sidecar.messages.status import RankTable
from sidecar.messages.wire import PROTOCOL, Answer, Identity
from sidecar.probes.peer_transport import BadReply, PeerTransport
from sidecar.probes.tcp import explain
from sidecar.roster import Endpoint

_BASE_BYTES, _BYTES_PER_ADDRESS, _BYTES_PER_RANK = 65_536, 46, 1536

ANSWER = TypeAdapter(Answer)
Message = TypeVar("Message")


class PeerProbe:
    """Asks one rank, over a connection that it keeps."""

    def __init__(self, ours: Identity, rank: int, peer: Endpoint) -> None:
        self._ours, self._rank = ours, rank
        self._limit = _BASE_BYTES + (ours.size * _BYTES_PER_ADDRESS if rank == 0 else 0)
        self._transport = PeerTransport(peer)

    async def ask(self, address: str, query: str, patience: float, padding: int = 0) -> Observation:
        target = f"/v1/report?{query}"
        try:
            status, body = await self._transport.get(
                address, target, self._limit, patience, padding
            )
        except BadReply as error:
            return Observation(Cause.NOT_MUSTER, address, error.detail)
        except OSError as error:
            return _failure(error, address)
        except Exception as error:  # nothing that a stranger sends may end the sidecar
            return Observation(Cause.NOT_MUSTER, address, type(error).__name__)
        if status != 200:
            return Observation(Cause.NOT_MUSTER, address, f"HTTP {status}")
        return self._judge(body, address)

    async def rank_table(self, address: str, patience: float) -> RankTable | None:
        """The leader's status of every rank, if it gives one."""
        limit = _BASE_BYTES + self._ours.size * _BYTES_PER_RANK
        table = await self._fetch(address, "/v1/ranks", table_adapter(), limit, patience)
        return table if table and len(table.ranks) == self._ours.size else None

    async def stacks(self, address: str, patience: float) -> Stacks | None:
        """Where every rank is now, if that pod can tell."""
        limit = 8 * _BASE_BYTES + self._ours.size * 16
        return await self._fetch(address, "/v1/stacks", TypeAdapter(Stacks), limit, patience)

    def hang_up(self) -> None:
        self._transport.close()

    async def _fetch(
        self, address: str, path: str, schema: TypeAdapter[Message], limit: int, patience: float
    ) -> Message | None:
        try:
            status, body = await self._transport.get(address, path, limit, patience)
            return schema.validate_json(body) if status == 200 else None
        except Exception:
            return None
        finally:
            self.hang_up()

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


def _failure(error: OSError, address: str) -> Observation:
    if isinstance(error, TimeoutError):
        return Observation(Cause.UNREACHABLE, address, Symptom.TIMED_OUT)
    if isinstance(error, ConnectionRefusedError):
        return Observation(Cause.REFUSED, address)
    if isinstance(error, ConnectionResetError | BrokenPipeError):
        return Observation(Cause.NOT_MUSTER, address, Symptom.CLOSED)
    return Observation(Cause.UNREACHABLE, address, explain(error))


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
