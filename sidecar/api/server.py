"""The app on uvicorn's HTTP protocol, without uvicorn's own signal handling and ticking."""

import asyncio
import socket
from functools import cache

from uvicorn.config import Config
from uvicorn.server import ServerState

from sidecar.api.app import app
from sidecar.api.connection import Connection, Connections
from sidecar.runtime.sidecar import Sidecar

_KEEP_ALIVE = 65
_ACCEPT_AT_ONCE = 256


class Server:
    def __init__(self, sidecar: Sidecar, sock: socket.socket, most_connections: int) -> None:
        self._sidecar = sidecar
        self._all = Connections(most_connections)
        self._state = ServerState()
        self._sock, self._loop = sock, asyncio.get_running_loop()
        self._greetings: set[asyncio.Task[None]] = set()
        sock.setblocking(False)
        self._listen()

    async def close(self) -> None:
        self._loop.remove_reader(self._sock)
        self._sock.close()
        for connection in list(self._state.connections):
            connection.transport.close()
        if self._state.tasks:
            await asyncio.wait(self._state.tasks, timeout=0.3)

    def _listen(self) -> None:
        if self._sock.fileno() >= 0:
            self._loop.add_reader(self._sock, self._accept)

    def _accept(self) -> None:
        """uvloop's own server takes one caller for each turn of the loop. When a thousand arrive
        at a busy leader, the kubelet's probe would wait seconds behind them.
        """
        for _ in range(_ACCEPT_AT_ONCE):
            try:
                caller, _ = self._sock.accept()
            except BlockingIOError:
                return
            except OSError:  # out of descriptors or memory, for now
                self._loop.remove_reader(self._sock)
                self._loop.call_later(0.05, self._listen)
                return
            greeting = self._loop.create_task(self._greet(caller))
            self._greetings.add(greeting)
            greeting.add_done_callback(self._greetings.discard)

    async def _greet(self, caller: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(self._connect, caller)
        except OSError:
            caller.close()

    def _connect(self) -> Connection:
        state = {"sidecar": self._sidecar, "connections": self._all}
        return Connection(self._all, config=_config(), server_state=self._state, app_state=state)


@cache
def _config() -> Config:
    return Config(
        app,
        http=Connection,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE,
    )
