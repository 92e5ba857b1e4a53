"""Limits that uvicorn lacks: on a request's size, on its slowness, and on idle connections."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from fastapi import HTTPException
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

LONGEST_REQUEST = 16 * 1024
REQUEST_PATIENCE = 5.0
_WRITE_PATIENCE = 30.0
_MOST_PIPELINED = 16
_MOST_UNREAD = 4
_STARTS_A_TURN = 96
MOST_QUEUED = 64


class Connections:
    """The connections of one server, and which to drop when there are too many."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.idle: dict[Connection, None] = {}  # not being answered; the longest idle first
        self.unread: dict[Connection, None] = {}  # sitting on a list of peers that we must keep
        self._turn = asyncio.Lock()
        self._queued = 0
        self._started = 0
        self._deferred: deque[Callable[[], None]] = deque()

    def admit(self, start: Callable[[], None]) -> None:
        """Few requests start in each turn of the loop, since a probe takes several turns."""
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


class Connection(HttpToolsProtocol):
    """Routes find it as `request.state.connection`."""

    hold: asyncio.Future[bool] | None = None
    lost = False

    def __init__(self, connections: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._all = connections
        self._received = 0
        self._answering: RequestResponseCycle | None = None
        self._deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._all.idle[self] = None
        self._allow(REQUEST_PATIENCE)
        if len(self.connections) > self._all.most:
            next(iter(self._all.idle))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.lost = True
        if self._answering:  # uvicorn tells only the last of several pipelined requests
            self._answering.disconnected = True
        self._unset_keepalive_if_required()
        self._all.idle.pop(self, None)
        self._all.unread.pop(self, None)
        self._allow(None)
        if self.hold and not self.hold.done():
            self.hold.set_result(False)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > LONGEST_REQUEST:
            self._refuse(b"431 Request Header Fields Too Large")
            return
        super().data_received(data)
        if len(self.pipeline) > _MOST_PIPELINED:
            self._drop()
        elif self._received and not self._deadline:
            self._allow(REQUEST_PATIENCE)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope["state"]["connection"] = self

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._received = 0
        self._allow(None)
        if not self.cycle.response_complete:
            self._all.idle.pop(self, None)

    def on_response_complete(self) -> None:
        if not self.transport.is_closing():
            self._all.idle[self] = None
        super().on_response_complete()

    def pause_writing(self) -> None:
        """The caller is not reading what it asked for."""
        super().pause_writing()
        self._all.idle[self] = None
        self._allow(_WRITE_PATIENCE)
        if self._answering and self._answering.scope["path"] == "/peers":
            self._all.unread[self] = None
            if len(self._all.unread) > _MOST_UNREAD:
                next(iter(self._all.unread))._drop()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._all.unread.pop(self, None)
        self._allow(None)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        start = partial(super()._start_asgi_task, cycle, app)
        if cycle.scope["path"] == "/healthz":
            start()
        else:
            self._all.admit(start)

    def _allow(self, seconds: float | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None if seconds is None else self.loop.call_later(seconds, self._drop)

    def _refuse(self, status: bytes) -> None:
        self.transport.write(
            b"HTTP/1.1 %b\r\ncontent-length: 0\r\nconnection: close\r\n\r\n" % status
        )
        self.transport.close()

    def _drop(self) -> None:
        self._all.idle.pop(self, None)
        self._all.unread.pop(self, None)
        self.connections.discard(self)
        self.transport.abort()
