"""The app on uvicorn's HTTP protocol, without uvicorn's own signal handling and ticking."""

import asyncio
import socket
from functools import cache

from uvicorn.config import Config
from uvicorn.server import ServerState

from sidecar.api.app import app
from sidecar.api.connection import Connection, Lobby
from sidecar.runtime.sidecar import Sidecar

_KEEP_ALIVE = 65


class Server:
    def __init__(self, sidecar: Sidecar, most_connections: int) -> None:
        self._sidecar = sidecar
        self._lobby = Lobby(most_connections)
        self._state = ServerState()
        self._listener: asyncio.Server | None = None

    async def start(self, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(self._connect, sock=sock, backlog=65535)

    async def close(self) -> None:
        if self._listener:
            self._listener.close()
        for connection in list(self._state.connections):
            connection.transport.close()
        if self._state.tasks:
            await asyncio.wait(self._state.tasks, timeout=0.3)

    def _connect(self) -> Connection:
        state = {"sidecar": self._sidecar}
        return Connection(self._lobby, config=_config(), server_state=self._state, app_state=state)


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
