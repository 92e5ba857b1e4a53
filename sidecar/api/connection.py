"""Limits that uvicorn lacks: on a request's size, on its slowness, and on replies left unread.

A connection stands between the socket and uvicorn, and hands over one request at a time. It knows
uvicorn only as an `asyncio.Protocol`, and learns from the ASGI call when an answer begins and ends.
"""

import asyncio
import contextlib
import re
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

from fastapi import HTTPException

MOST_QUEUED = 64
_MOST_UNREAD = 4
_STARTS_A_TURN = 96
LONGEST_REQUEST = 16 * 1024
REQUEST_PATIENCE = 5.0
_WRITE_PATIENCE = 30.0
_MOST_PIPELINED = 16

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
    b"content-length: 0\r\nconnection: close\r\n\r\n"
)


class Callers:
    """What all callers share: room, and turns. Routes find it as `request.state.connections`."""

    def __init__(self, most: int) -> None:
        self.idle: dict[Connection, None] = {}  # not being answered; the longest idle first
        self.unread: dict[Connection, None] = {}  # not reading a list of peers, which we must keep
        self.answers: set[asyncio.Task[Any]] = set()
        self._to_finish: set[asyncio.Task[Any]] = set()
        self._most = most
        self._all: set[Connection] = set()
        self._turn = asyncio.Lock()
        self._queued = 0
        self._started = 0
        self._deferred: deque[Callable[[], None]] = deque()

    def add(self, connection: "Connection") -> None:
        self._all.add(connection)
        self.idle[connection] = None
        if len(self._all) > self._most:
            next(iter(self.idle)).drop()

    def add_unread(self, connection: "Connection") -> None:
        self.unread[connection] = None
        if len(self.unread) > _MOST_UNREAD:
            next(iter(self.unread)).drop()

    def discard(self, connection: "Connection") -> None:
        self._all.discard(connection)
        self.idle.pop(connection, None)
        self.unread.pop(connection, None)

    def answer_before_closing(self) -> None:
        """Let the request of this task be answered even if the sidecar is about to exit."""
        if task := asyncio.current_task():
            self._to_finish.add(task)
            task.add_done_callback(self._to_finish.discard)

    async def close(self) -> None:
        if self._to_finish:
            await asyncio.wait(self._to_finish, timeout=0.3)
        for connection in list(self._all):
            connection.close()
        if self.answers:
            await asyncio.wait(self.answers, timeout=0.3)

    def admit(self, start: Callable[[], None]) -> None:
        """Start only a few requests in each turn of the loop, so that no probe is delayed."""
        if not self._started:
            asyncio.get_running_loop().call_soon(self._next_turn)
        if self._started < _STARTS_A_TURN:
            self._started += 1
            start()
        else:
            self._deferred.append(start)

    def _next_turn(self) -> None:
        self._started = 0
        for _ in range(min(_STARTS_A_TURN, len(self._deferred))):
            self.admit(self._deferred.popleft())

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Costly answers are made one at a time, so that cheap ones get through between them."""
        if self._queued >= MOST_QUEUED:
            raise HTTPException(429, "too many requests are queued; try again")
        self._queued += 1
        try:
            async with self._turn:
                await asyncio.sleep(0)
            yield
        finally:
            self._queued -= 1


class _Output:
    """uvicorn writes a reply's head and body apart. One write is cheaper at both ends."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head, self.holds_head = transport, b"", False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self.holds_head:
            self._head, self.holds_head = data, False
        else:
            self._transport.write(self._head + data)
            self._head = b""


class Connection(asyncio.Protocol):
    """Routes find it as `request.state.connection`."""

    hold: asyncio.Future[bool] | None = None
    lost = False

    _transport: asyncio.Transport
    _http: asyncio.Protocol

    def __init__(
        self, callers: Callers, new_http: Callable[["Connection"], asyncio.Protocol]
    ) -> None:
        self._callers, self._new_http = callers, new_http
        self._loop = asyncio.get_running_loop()
        self._received = b""  # from the start of the next request
        self._handed = 0  # how much of that uvicorn has seen
        self._path = ""  # of the latest request
        self._busy = self._clogged = False
        self._deadline: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._http = self._new_http(self)
        self.output = _Output(self._transport)
        self._http.connection_made(cast(asyncio.Transport, self.output))
        self._allow(REQUEST_PATIENCE)
        self._callers.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = True
        # If we passed on the error, uvicorn would leave its idle timer running.
        self._http.connection_lost(None)
        del self._http  # it refers to us, and a cycle would wait for the garbage collector
        self._callers.discard(self)
        if self._timer:
            self._timer.cancel()
        if self.hold and not self.hold.done():
            self.hold.set_result(False)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if len(self._received) > LONGEST_REQUEST:
            self._transport.write(_TOO_LARGE)
            self._transport.close()
            return
        self._advance()
        if self._received and len(_END_OF_HEAD.findall(self._received)) > _MOST_PIPELINED:
            self.drop()

    def pause_writing(self) -> None:
        """The caller is not reading what it asked for."""
        self._http.pause_writing()
        self._clogged = True
        self._callers.idle[self] = None
        self._allow(_WRITE_PATIENCE)
        if self._path == "/peers":
            self._callers.add_unread(self)

    def resume_writing(self) -> None:
        self._http.resume_writing()
        self._clogged = False
        self._callers.unread.pop(self, None)
        self._allow(REQUEST_PATIENCE if self._handed else None)
        self._advance()

    def answer_begins(self, path: str) -> None:
        self._path = path
        if not self._clogged:
            self._allow(None)

    def answer_ends(self) -> None:
        self._busy = False
        if not self._transport.is_closing():
            self._callers.idle[self] = None
            self._advance()
        # The connection closes once the caller has read the last bytes.
        elif not self.lost and not self._deadline:
            self._allow(_WRITE_PATIENCE)

    def close(self) -> None:
        self._transport.close()

    def drop(self) -> None:
        self._callers.discard(self)
        self._transport.abort()

    def _advance(self) -> None:
        received, handed = self._received, self._handed
        if self._busy or self._clogged or len(received) == handed:
            return
        if not (end := _END_OF_HEAD.search(received, max(0, handed - 2))):
            self._handed = len(received)
            self._hand_over(received[handed:])  # so that what is not HTTP is refused at once
            return
        rest_of_head = received[handed : end.end()]
        self._received, self._handed, self._busy = received[end.end() :], 0, True
        self._callers.idle.pop(self, None)
        if self._deadline:
            self._allow(None)  # Time in our own queue does not count against the caller.
        if received.startswith(b"GET /healthz"):
            self._hand_over(rest_of_head)
        else:
            self._callers.admit(lambda: self._hand_over(rest_of_head))

    def _hand_over(self, data: bytes) -> None:
        """Pass data to uvicorn.

        The deadline keeps running until an answer begins, because only uvicorn knows when a request
        is complete.
        """
        if not self._transport.is_closing():
            if not self._deadline:
                self._allow(REQUEST_PATIENCE)
            self._http.data_received(data)

    def _allow(self, seconds: float | None) -> None:
        """Nearly every deadline is met, so one timer is left running for many requests."""
        self._deadline = None if seconds is None else self._loop.time() + seconds
        if seconds is not None and not self._timer:
            self._timer = self._loop.call_later(REQUEST_PATIENCE, self._check_deadline)

    def _check_deadline(self) -> None:
        self._timer = None
        if self._deadline is None:
            return
        if (left := self._deadline - self._loop.time()) < 0.002:
            self.drop()
        else:
            self._timer = self._loop.call_later(min(left, REQUEST_PATIENCE), self._check_deadline)
