"""A sidecar as a process: from checked settings to an exit code."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
from collections.abc import AsyncIterator
from concurrent.futures import Future
from typing import Any

from sidecar import __version__
from sidecar.api.server import Server
from sidecar.cli.startup import Prepared
from sidecar.config.settings import Settings
from sidecar.runtime.sidecar import Sidecar

log = logging.getLogger("muster")


@contextlib.asynccontextmanager
async def running(sidecar: Sidecar, sock: socket.socket, callers: int) -> AsyncIterator[Sidecar]:
    # What is made while the group gathers stays alive, so collecting garbage then is wasted.
    gc.set_threshold(max(gc.get_threshold()[0], 50 * len(sidecar.participant.peers)))
    sidecar.start()
    server = Server(sidecar, sock, callers)
    try:
        yield sidecar
        await sidecar.leave()
    finally:
        await sidecar.close()
        await server.close()


def _announce(settings: Settings) -> None:
    where = settings.listen if settings.listen.host else f"port {settings.listen.port}"
    run = f", run {settings.run_id!r}" if settings.run_id else ""
    log.info(
        "version %s, rank %d of %d%s, on %s", __version__, settings.rank, settings.size, run, where
    )
    if settings.derived:
        log.info("%s", settings.derived)


async def serve(settings: Settings, prepared: Prepared) -> int:
    loop = asyncio.get_running_loop()
    stop: asyncio.Future[None] = loop.create_future()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.cancel)
    _announce(settings)
    sidecar = Sidecar(settings, prepared.state_dir)
    async with running(sidecar, prepared.sock, prepared.callers):
        await asyncio.wait([stop, sidecar.failed], return_when=asyncio.FIRST_COMPLETED)
        if sidecar.failed.done():
            sidecar.failed.result()
    return 0


async def run(
    settings: Settings, prepared: Prepared, exit_code: Future[int], waiter: socket.socket
) -> int:
    _announce(settings)
    sidecar = Sidecar(settings, prepared.state_dir, waiter)
    async with running(sidecar, prepared.sock, prepared.callers):
        ended = asyncio.wrap_future(exit_code)
        either: list[asyncio.Future[Any]] = [ended, sidecar.failed]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if sidecar.failed.done():
            log.error("internal error", exc_info=sidecar.failed.exception())
            if not sidecar.released.is_set():  # once the command runs, our fault must not end it
                return 1
        return await ended
