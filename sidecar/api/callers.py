"""What all callers of one server share: room, and turns of the event loop."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

from fastapi import HTTPException

MOST_QUEUED = 64
_MOST_UNREAD = 4
_STARTS_A_TURN = 96


class Droppable(Protocol):
    def drop(self) -> None: ...

    def close(self) -> None: ...


class Callers:
    """Routes find it as `request.state.connections`."""

    def __init__(self, most: int) -> None:
        self.idle: dict[Droppable, None] = {}  # not being answered; the longest idle first
        self.unread: dict[Droppable, None] = {}  # not reading a list of peers, which we must keep
        self.answers: set[asyncio.Task[Any]] = set()
        self._to_finish: set[asyncio.Task[Any]] = set()
        self._most = most
        self._all: set[Droppable] = set()
        self._turn = asyncio.Lock()
        self._queued = 0
        self._started = 0
        self._deferred: deque[Callable[[], None]] = deque()

    def add(self, connection: Droppable) -> None:
        self._all.add(connection)
        self.idle[connection] = None
        if len(self._all) > self._most:
            next(iter(self.idle)).drop()

    def add_unread(self, connection: Droppable) -> None:
        self.unread[connection] = None
        if len(self.unread) > _MOST_UNREAD:
            next(iter(self.unread)).drop()

    def discard(self, connection: Droppable) -> None:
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
        """Start only a few requests in each turn of the event loop, so that the kubelet's probe is
        not delayed.
        """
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
