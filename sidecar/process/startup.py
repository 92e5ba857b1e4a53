"""What `serve` and `run` do before the event loop, in the order that starts them soonest."""

import contextlib
import gc
import os
import signal
import socket
import sys
from collections.abc import Coroutine, Iterator
from typing import Any, NoReturn

from sidecar.config.settings import Settings
from sidecar.process import listener
from sidecar.runtime import logs


def prepare(settings: Settings, log_format: str) -> tuple[socket.socket, int]:
    """The listening socket, and how many callers it may have."""
    callers = listener.make_room(settings)
    sock = listener.listen(settings)
    logs.configure(log_format, settings.rank)
    return sock, callers


@contextlib.contextmanager
def loading(exit_code: int) -> Iterator[None]:
    """For the slow imports. They make no garbage, so looking for it is time wasted."""
    for number in (signal.SIGTERM, signal.SIGINT):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: os._exit(exit_code and exit_code + received))
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def finish(main: Coroutine[Any, Any, int]) -> NoReturn:
    """Run `main`, and exit without waiting for a thread that is stuck on a dead file system."""
    import uvloop

    code = uvloop.new_event_loop().run_until_complete(main)
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    os._exit(code)
