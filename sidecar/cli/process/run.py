"""`muster run`: a sidecar that is also the front of its own supervisor."""

import asyncio
import logging
import socket
from concurrent.futures import Future
from typing import Any

from sidecar.cli.process.serve import announce, running
from sidecar.cli.process.startup import Prepared
from sidecar.config.settings import Settings
from sidecar.runtime.sidecar import Sidecar

log = logging.getLogger("muster")


async def run(
    settings: Settings, prepared: Prepared, exit_code: Future[int], waiter: socket.socket
) -> int:
    announce(settings)
    sidecar = Sidecar(settings, prepared.state_dir, waiter)
    sidecar.waiters.is_muster_run = True
    async with running(sidecar, prepared.sock, prepared.callers):
        ended = asyncio.wrap_future(exit_code)
        either: list[asyncio.Future[Any]] = [ended, sidecar.failed]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if sidecar.failed.done():
            log.error("internal error", exc_info=sidecar.failed.exception())
            if not sidecar.released.is_set():  # once the command runs, our fault must not end it
                return 1
        return await ended
