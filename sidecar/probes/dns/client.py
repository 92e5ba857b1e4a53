"""One DNS question, asked until some server answers it."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache

import dns.exception
import dns.rcode

from sidecar.config.pod import DnsConfig
from sidecar.probes.dns.wire import DnsQuestion, DnsReply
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

    async def ask(self, name: str, kind: int, patience: float = PATIENCE) -> DnsReply:
        """Returns a NOERROR or NXDOMAIN reply.

        Time in our own queue does not count towards the time-out.
        """
        async with self._slots:
            query = DnsQuestion(name, kind)
            began = time.monotonic()
            try:
                reply = await self._ask(query, patience)
            except DnsFailure:
                self._record(time.monotonic() - began, False)
                raise
            self._record(time.monotonic() - began, True)
            self._credit = min(self._credit + _CREDIT_FOR_AN_ANSWER, _MOST_CREDIT)
            return reply

    async def _ask(self, query: DnsQuestion, patience: float) -> DnsReply:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + patience
        servers = list(self._servers)
        failure: DnsFailure | None = None
        sends = _Sends(loop, query)
        try:
            for number, gap in enumerate((*_GAPS, patience)):
                server = servers[number % len(servers)]
                (sends.over_tcp if self._tcp_only else sends.over_udp)(server)
                await sends.wait(min(gap, deadline - loop.time()))
                if not sends.ended and not self._spend_credit() and gap < _GAP_WITHOUT_CREDIT:
                    await sends.wait(min(_GAP_WITHOUT_CREDIT, deadline - loop.time()))
                while sends.ended:
                    server, outcome = sends.ended.pop()
                    if isinstance(outcome, DnsReply):
                        self._servers.sort(key=server.__ne__)  # ask this one first next time
                        return outcome
                    failure = outcome
                turned_down = not sends.any_open and number + 1 >= max(2, len(servers))
                if turned_down or loop.time() >= deadline - 0.002:
                    break
            raise failure or DnsFailure(f"no answer from {servers[0].host}")
        finally:
            sends.close()

    def _spend_credit(self) -> bool:
        if self._credit < 1:
            return False
        self._credit -= 1
        return True


class _Sends:
    """The sends of one question. A leader makes thousands, so one over UDP has no task."""

    def __init__(self, loop: asyncio.AbstractEventLoop, query: DnsQuestion) -> None:
        self.ended: list[tuple[Endpoint, DnsReply | DnsFailure]] = []
        self._loop, self._query = loop, query
        self._sockets: list[socket.socket] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._woken = asyncio.Event()

    @property
    def any_open(self) -> bool:
        return bool(self._sockets) or not all(task.done() for task in self._tasks)

    def over_udp(self, server: Endpoint) -> None:
        """The socket is connected, so it sees a refusal and gets no packets from other hosts."""
        sock = None
        try:
            family, address = _socket_address(server)
            sock = socket.socket(family, socket.SOCK_DGRAM)
            sock.setblocking(False)
            sock.connect(address)
            sock.send(self._query.wire)
        except OSError as error:
            if sock:
                sock.close()
            self._end(server, error)
        else:
            self._sockets.append(sock)
            self._loop.add_reader(sock.fileno(), self._read, sock, server)

    def over_tcp(self, server: Endpoint) -> None:
        self._tasks.append(self._loop.create_task(self._exchange_over_tcp(server)))

    async def wait(self, seconds: float) -> None:
        """Until some send has ended, or the time is up."""
        if not self.ended:
            self._woken.clear()
            timer = self._loop.call_later(seconds, self._woken.set)
            await self._woken.wait()
            timer.cancel()

    def close(self) -> None:
        for sock in list(self._sockets):
            self._close(sock)
        for task in self._tasks:
            task.cancel()

    def _read(self, sock: socket.socket, server: Endpoint) -> None:
        try:
            wire = sock.recv(4096)
            if wire[:2] != self._query.id:  # a late reply to an earlier user of this port
                return
            outcome: DnsReply | Exception = DnsReply(self._query, wire)
        except BlockingIOError:
            return
        except (OSError, dns.exception.DNSException) as error:
            outcome = error
        self._close(sock)
        if isinstance(outcome, DnsReply) and outcome.truncated:
            self.over_tcp(server)
        else:
            self._end(server, outcome)

    async def _exchange_over_tcp(self, server: Endpoint) -> None:
        try:
            reader, writer = await asyncio.open_connection(*server)
            with closing(writer):
                writer.write(len(self._query.wire).to_bytes(2) + self._query.wire)
                length = int.from_bytes(await reader.readexactly(2))
                self._end(server, DnsReply(self._query, await reader.readexactly(length)))
        except (OSError, EOFError, dns.exception.DNSException) as error:
            self._end(server, error)

    def _end(self, server: Endpoint, outcome: DnsReply | Exception) -> None:
        self.ended.append((server, _judge(server, outcome)))
        self._woken.set()

    def _close(self, sock: socket.socket) -> None:
        self._sockets.remove(sock)
        self._loop.remove_reader(sock.fileno())
        sock.close()


def _judge(server: Endpoint, outcome: DnsReply | Exception) -> DnsReply | DnsFailure:
    if isinstance(outcome, dns.exception.DNSException):
        return DnsFailure(f"{server.host} sent a malformed reply")
    if isinstance(outcome, Exception):
        why = getattr(outcome, "strerror", None) or "connection closed"
        return DnsFailure(f"{server.host}: {why.lower()}")
    code = outcome.rcode
    if code in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
        return outcome
    return DnsFailure(f"{server.host} says {dns.rcode.to_text(code)}", code == dns.rcode.SERVFAIL)


@cache
def _socket_address(server: Endpoint) -> tuple[int, tuple[object, ...]]:
    found = socket.getaddrinfo(*server, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST)[0]
    return found[0], found[4]
