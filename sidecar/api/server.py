"""The app on uvicorn's HTTP protocol, without uvicorn's own signal handling and ticking."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from functools import cache, partial

import uvicorn
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from sidecar.api.app import app, env, events, healthz, ready, report
from sidecar.api.connection import Callers, Connection
from sidecar.runtime.sidecar import Sidecar

_KEEP_ALIVE = 65
_ACCEPT_AT_ONCE = 256
_TRUTH = {"true": True, "false": False}


class Server:
    def __init__(self, sidecar: Sidecar, sock: socket.socket, most_connections: int) -> None:
        self._sidecar = sidecar
        self._callers = Callers(most_connections)
        self._sock, self._loop = sock, asyncio.get_running_loop()
        self._greetings: set[asyncio.Task[None]] = set()
        sock.setblocking(False)
        self._listen()

    async def close(self) -> None:
        self._loop.remove_reader(self._sock)
        self._sock.close()
        await self._callers.close()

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
        return Connection(self._callers, self._new_http)

    def _new_http(self, connection: Connection) -> asyncio.Protocol:
        state = {"sidecar": self._sidecar, "connections": self._callers, "connection": connection}
        return _http_protocol()(app_state=state)


@cache
def _http_protocol() -> Callable[..., asyncio.Protocol]:
    """These are the arguments that uvicorn gives to any class named in its `http` setting."""
    config = uvicorn.Config(
        _answer,
        http="httptools",
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE,
    )
    config.load()
    protocol: Callable[..., asyncio.Protocol] = config.http_protocol_class
    return partial(protocol, config=config, server_state=uvicorn.Server(config).server_state)


async def _answer(scope: Scope, receive: Receive, send: Send) -> None:
    connection: Connection = scope["state"]["connection"]
    answers, task = scope["state"]["connections"].answers, asyncio.current_task()
    answers.add(task)
    connection.answer_begins(scope["path"])
    try:
        poll = _poll(scope)
        respond = await poll if poll else app()
        connection.output.holds_head = bool(isinstance(respond, Response) and respond.body)
        await respond(scope, receive, send)
    finally:
        answers.discard(task)
        connection.answer_ends()


def _poll(scope: Scope) -> Awaitable[Response] | None:
    """What sidecars, waiters and the kubelet ask bypasses FastAPI, if it is in its plain form.

    Polls come by the thousand, and a launch must not wait for the app to be built. FastAPI gets any
    other form, and writes the error if there is one.
    """
    path, text = scope["path"], scope["query_string"].decode("latin-1")
    if scope["method"] != "GET" or "%" in text or "+" in text:
        return None
    get = dict([pair.partition("=")[::2] for pair in text.split("&")]).get
    try:
        wait, live = float(get("wait", 0)), _TRUTH[get("live", "false")]
        rank = None if (given := get("rank")) is None else int(given)
    except (ValueError, KeyError):
        return None
    if not (wait >= 0 and (rank or 0) >= 0):
        return None
    if path == "/v1/report":
        tokens = get("incarnation", ""), get("since", ""), get("launch", "")
        return report(Request(scope), wait, rank, *tokens)
    if path == "/ready":
        return ready(Request(scope), wait, live)
    if path == "/env" and text in ("", "format=json"):
        return env(Request(scope), "json" if text else "shell")
    if path == "/v1/events":
        return events(Request(scope))
    return healthz() if path == "/healthz" else None
