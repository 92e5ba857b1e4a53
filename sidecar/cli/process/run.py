"""`muster run`: a sidecar that is also the front of its own supervisor."""

import asyncio
import logging
import signal
import socket
from typing import Any

from sidecar.cli.process.serve import announce, running
from sidecar.cli.process.startup import Prepared
from sidecar.config.settings import Settings
from sidecar.runtime.sidecar import Sidecar
from sidecar.wait_client.front import Front
from sidecar.wait_client.tree import ignored_at_start

log = logging.getLogger("muster")


async def run(settings: Settings, prepared: Prepared, front: Front, waiter: socket.socket) -> int:
    announce(settings)
    loop, sidecar = asyncio.get_running_loop(), Sidecar(settings, prepared.state_dir, waiter)

    def terminate(number: int, _: object) -> None:
        front.pass_on(number)
        loop.call_soon_threadsafe(sidecar.say_goodbye)

    if signal.SIGTERM not in ignored_at_start:
        signal.signal(signal.SIGTERM, terminate)
    async with running(sidecar, prepared.sock, prepared.callers):
        ended = loop.run_in_executor(None, front.exit_code)
        either: list[asyncio.Future[Any]] = [ended, sidecar.failed]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if sidecar.failed.done():
            log.error("internal error", exc_info=sidecar.failed.exception())
            if not sidecar.released.is_set():  # once the command runs, our fault must not end it
                return 1
        return await ended
