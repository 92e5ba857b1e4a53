"""Asking one peer again and again: plain GETs, over a connection that is kept.

httpx goes through httpcore, anyio and h11, which took nearly half of a leader's CPU.
"""

import asyncio
import socket
import time
from collections.abc import Callable
from typing import cast

import httptools

from sidecar.messages.observation import Symptom
from sidecar.roster import Endpoint

_REUSE_WITHIN, _CONNECT_PATIENCE = 5.0, 2.0

# A held poll sends nothing for seconds, so let the kernel notice a host that has vanished.
_KEEPALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 12),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
)
# Connecting, or reading a long reply, takes several turns of the event loop. A turn lasts
# microseconds on an idle loop, and up to seconds on a starved one.
_LAST_TURNS = 32
_MOST_FRAMING = 64 * 1024  # bytes that are not the body: headers, chunk sizes and trailers


class BadReply(Exception):
    """Something accepted the connection, and gave no usable reply."""

    def __init__(self, detail: Symptom | str) -> None:
        self.detail = detail


class Reply:
    """One response from a stranger, bounded in every part. httptools calls the `on_` methods."""

    def __init__(self, loop: asyncio.AbstractEventLoop, limit: int) -> None:
        self._limit = limit
        self._parser: httptools.HttpResponseParser | None = None
        # A failure is a result too: asyncio logs an exception that nobody came to collect.
        self._outcome: asyncio.Future[Exception | None] = loop.create_future()
        self._status = self._received = 0
        self._body = bytearray()
        self._sized = self._complete = False
        self._reusable = True

    @property
    def over(self) -> bool:
        return self._outcome.done()

    async def read(self) -> tuple[int, bytes]:
        if error := await self._outcome:
            raise error
        return self._status, bytes(self._body)

    def feed(self, data: bytes) -> bool:
        """False if the connection is of no further use."""
        if self.over:
            return False
        self._received += len(data)
        self._parser = self._parser or httptools.HttpResponseParser(self)
        try:
            self._parser.feed_data(data)
            garbled = False
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            garbled = True
        if len(self._body) > self._limit:
            self._finish(BadReply(f"a reply of over {self._limit:,} bytes"))
        elif self._complete:
            self._finish(None)
            return self._reusable and not garbled
        elif garbled or self._received - len(self._body) > _MOST_FRAMING:
            self._finish(BadReply("not HTTP"))
        return not self.over

    def cut_off(self, error: Exception | None) -> None:
        """A body of no stated size ends with its connection."""
        whole = self._status and not self._sized
        self._finish(error or (None if whole else BadReply(Symptom.CLOSED)))

    def time_out(self) -> None:
        self._finish(BadReply(Symptom.SILENT))

    def on_message_begin(self) -> None:
        if self._complete:
            raise BadReply("a second reply")  # this stops the parser

    def on_header(self, name: bytes, _: bytes) -> None:
        self._sized = self._sized or name.lower() in (b"content-length", b"transfer-encoding")

    def on_headers_complete(self) -> None:
        assert self._parser
        self._status = self._parser.get_status_code()
        self._reusable = self._status >= 200 and self._parser.should_keep_alive()

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._complete = True

    def _finish(self, error: Exception | None) -> None:
        self._parser = None  # it refers to us, and a cycle would wait for the garbage collector
        if not self.over:
            self._outcome.set_result(error)


class PeerTransport:
    def __init__(self, peer: Endpoint) -> None:
        self._port = peer.port
        self._head = f" HTTP/1.1\r\nhost: {peer}\r\n"  # A mesh routes plain HTTP by the host.
        self._idle: _Connection | None = None

    async def get(
        self, address: str, target: str, limit: int, patience: float, padding: int = 0
    ) -> tuple[int, bytes]:
        """The status and at most `limit` bytes of body. Raises BadReply or OSError.

        `patience` covers the whole reply, so a trickle cannot extend it. Nothing is followed or
        decompressed. `padding` is the size of a header to add.
        """
        loop, where = asyncio.get_running_loop(), (address, self._port)
        filler = f"padding: {'x' * padding}\r\n" if padding else ""
        message = f"GET {target}{self._head}{filler}\r\n".encode()
        reply, due = Reply(loop, limit), loop.time() + patience
        if self._idle and self._idle.serves(where):
            connection, self._idle = self._idle, None
            connection.ask(message, reply)
        else:
            self.close()
            connection = _Connection(where, message, reply)
            await _connect(loop, connection)
        deadline = Deadline(loop, due - loop.time(), reply.time_out)
        try:
            result = await reply.read()
        except BaseException:
            connection.close()
            raise
        finally:
            deadline.cancel()
        self.close()  # of a request that ran beside this one
        self._idle = connection
        return result

    def close(self) -> None:
        if self._idle:
            self._idle.close()
            self._idle = None


class _Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, where: tuple[str, int], first_message: bytes, reply: Reply) -> None:
        self.where, self._first_message = where, first_message
        self._reply: Reply | None = reply
        self._heard = 0.0

    def serves(self, where: tuple[str, int]) -> bool:
        fresh = time.monotonic() - self._heard < _REUSE_WITHIN
        return fresh and where == self.where and not self._transport.is_closing()

    def ask(self, message: bytes, reply: Reply) -> None:
        self._reply = reply
        self._transport.write(message)

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # uvloop's stand-in for the socket would duplicate the descriptor for every option.
        handle = transport.get_extra_info("socket")
        sock = socket.socket(handle.family, socket.SOCK_STREAM, 0, handle.fileno())
        try:
            for option in _KEEPALIVE:
                sock.setsockopt(*option)
        finally:
            sock.detach()
        self._transport.write(self._first_message)
        self._first_message = b""  # it may be padded, and a leader keeps thousands of these

    def data_received(self, data: bytes) -> None:
        self._heard = time.monotonic()
        if not self._reply or not self._reply.feed(data):
            self.close()
        elif self._reply.over:
            self._reply = None

    def connection_lost(self, exc: Exception | None) -> None:
        if self._reply:
            self._reply.cut_off(exc)


async def _connect(loop: asyncio.AbstractEventLoop, connection: _Connection) -> None:
    async with asyncio.timeout(None) as timeout:
        deadline = Deadline(loop, _CONNECT_PATIENCE, lambda: timeout.reschedule(0))
        try:
            await loop.create_connection(lambda: connection, *connection.where)
        finally:
            deadline.cancel()


class Deadline:
    """Once the time is up, the loop gets enough turns to take in whatever has already come.

    Otherwise a starved process drops connections that were made long ago, and makes them again.
    """

    __slots__ = ("_expire", "_loop", "_next")

    def __init__(
        self, loop: asyncio.AbstractEventLoop, seconds: float, expire: Callable[[], object]
    ) -> None:
        self._loop, self._expire = loop, expire
        self._next: asyncio.Handle = loop.call_later(seconds, self._count_down, _LAST_TURNS)

    def cancel(self) -> None:
        self._next.cancel()

    def _count_down(self, turns: int) -> None:
        if turns:
            self._next = self._loop.call_soon(self._count_down, turns - 1)
        else:
            self._expire()
