"""One DNS question, asked until some server answers it."""

import asyncio
import socket
import time
from collections.abc import Callable
from functools import cache

import dns.exception
import dns.rcode

from sidecar.config.pod import DnsConfig
from sidecar.probes.dns.wire import Question, Reply
from sidecar.roster import Endpoint

PATIENCE = 4.0
# Seconds between sends. Earlier sends stay open, so a slow server is heard and a lost packet
# costs a quarter of a second instead of glibc's five.
_GAPS = (0.25, 0.35, 0.6, 1.0)
_IN_FLIGHT = 64
# Sending again helps with loss, and would bury a server that is merely overloaded. So each resend
# costs a credit and each answer earns some; with none left, a question is sent twice at most.
_MOST_CREDIT, _CREDIT_FOR_AN_ANSWER = 8.0, 0.5
_GAP_WITHOUT_CREDIT = 2.0


class DnsFailure(Exception):
    """DNS gave no usable answer, so nothing is known about the name."""

    def __init__(self, message: str, servfail: bool = False) -> None:
        super().__init__(message)
        self.servfail = servfail


class DnsClient:
    def __init__(self, config: DnsConfig, record: Callable[[float, bool], None]) -> None:
        """`record` is told how long each question took, and whether it was answered."""
        self._servers = list(config.servers)
        self._tcp_only = config.tcp_only
        self._record = record
        self._credit = _MOST_CREDIT
        self._slots = asyncio.Semaphore(_IN_FLIGHT)

    async def ask(self, name: str, kind: int, patience: float = PATIENCE) -> Reply:
        """A NOERROR or NXDOMAIN reply. Time spent queueing is ours, so it is not counted."""
        async with self._slots:
            query = Question(name, kind)
            began = time.monotonic()
            try:
                reply = await self._ask(query, patience)
            except DnsFailure:
                self._record(time.monotonic() - began, False)
                raise
            self._record(time.monotonic() - began, True)
            self._credit = min(self._credit + _CREDIT_FOR_AN_ANSWER, _MOST_CREDIT)
            return reply

    async def _ask(self, query: Question, patience: float) -> Reply:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + patience
        servers = list(self._servers)
        failure = DnsFailure(f"no answer from {servers[0].host}")
        sends: dict[asyncio.Task[Reply], Endpoint] = {}
        try:
            for number, gap in enumerate((*_GAPS, patience)):
                server = servers[number % len(servers)]
                sends[asyncio.create_task(self._exchange(query, server))] = server
                done, _ = await asyncio.wait(
                    sends,
                    timeout=min(gap, deadline - loop.time()),
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if not done and not self._spend_credit() and gap < _GAP_WITHOUT_CREDIT:
                    rest = min(_GAP_WITHOUT_CREDIT, deadline - loop.time())
                    done, _ = await asyncio.wait(
                        sends, timeout=rest, return_when=asyncio.FIRST_COMPLETED
                    )
                for send in done:
                    server = sends.pop(send)
                    try:
                        reply = send.result()
                    except DnsFailure as error:
                        failure = error
                    else:
                        self._servers.sort(key=server.__ne__)  # ask this one first next time
                        return reply
                turned_down = not sends and number + 1 >= max(2, len(servers))
                if turned_down or loop.time() >= deadline - 0.002:
                    break
            raise failure
        finally:
            for send in sends:
                if not send.cancel():
                    send.exception()  # it failed while another succeeded

    def _spend_credit(self) -> bool:
        if self._credit < 1:
            return False
        self._credit -= 1
        return True

    async def _exchange(self, query: Question, server: Endpoint) -> Reply:
        try:
            reply = None if self._tcp_only else await _over_udp(query, server)
            if reply is None:
                reply = await _over_tcp(query, server)
        except (OSError, EOFError) as error:
            why = getattr(error, "strerror", None) or "connection closed"
            raise DnsFailure(f"{server.host}: {why.lower()}") from None
        except dns.exception.DNSException:
            raise DnsFailure(f"{server.host} sent a malformed reply") from None
        code = reply.rcode
        if code not in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
            raise DnsFailure(
                f"{server.host} says {dns.rcode.to_text(code)}", code == dns.rcode.SERVFAIL
            )
        return reply


async def _over_udp(query: Question, server: Endpoint) -> Reply | None:
    """None if the reply was truncated. A connected socket hears a refusal, and no strangers."""
    family, address = _socket_address(server)
    with socket.socket(family, socket.SOCK_DGRAM) as sock:
        sock.setblocking(False)
        sock.connect(address)
        sock.send(query.wire)
        for _ in range(8):  # a late reply to an earlier user of this port has another id
            wire = await asyncio.get_running_loop().sock_recv(sock, 4096)
            if wire[:2] == query.id:
                break
    reply = Reply(query, wire)
    return None if reply.truncated else reply


@cache
def _socket_address(server: Endpoint) -> tuple[int, tuple[object, ...]]:
    found = socket.getaddrinfo(*server, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST)[0]
    return found[0], found[4]


async def _over_tcp(query: Question, server: Endpoint) -> Reply:
    reader, writer = await asyncio.open_connection(*server)
    try:
        writer.write(len(query.wire).to_bytes(2) + query.wire)
        length = int.from_bytes(await reader.readexactly(2))
        return Reply(query, await reader.readexactly(length))
    finally:
        writer.close()
