"""What `serve` and `run` do before the event loop, in the order that starts them soonest."""

import contextlib
import gc
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Coroutine, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from sidecar.cli.process import listener
from sidecar.config.settings import Settings
from sidecar.runtime import logs
from sidecar.runtime.state_dir import StateDir

if TYPE_CHECKING:
    from concurrent.futures import Future

    from sidecar.wait_client.supervisor import Job

_LONGEST_LOAD = 30.0


class Prepared(NamedTuple):
    sock: socket.socket
    callers: int  # how many may be connected
    state_dir: StateDir | None


def prepare(settings: Settings, log_format: str) -> Prepared:
    callers = listener.make_room(settings)
    logs.configure(log_format, settings.rank)
    # The directory first: a waiter that reaches our port must already find our socket.
    state_dir = StateDir(settings.state_dir) if settings.state_dir else None
    return Prepared(listener.listen(settings), callers, state_dir)


def start_supervisor(job: "Job", state_dir: str | None) -> tuple["Future[int]", socket.socket]:
    """Fork the supervisor now, while this process is small, has no threads and still has its
    original limits. Returns its exit code to come, and the line to it.
    """
    from concurrent.futures import Future

    from sidecar.wait_client.disk import Directory
    from sidecar.wait_client.front import Front
    from sidecar.wait_client.link import Link
    from sidecar.wait_client.output import Summaries
    from sidecar.wait_client.supervisor import Supervisor

    ours, theirs = socket.socketpair()
    front = Front()
    if not front.cleaner:
        ours.close()
        link, since = Link(Directory(state_dir), theirs), time.monotonic() + _LONGEST_LOAD
        sys.exit(Supervisor(job, link, Summaries(quiet=True), since, front).run())
    theirs.close()
    ended: Future[int] = Future()
    threading.Thread(target=lambda: ended.set_result(front.relay()), daemon=True).start()
    return ended, ours


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Pause the garbage collector during the slow imports, which make no garbage."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def finish(main: Coroutine[Any, Any, int]) -> NoReturn:
    """Run `main`, and exit without waiting for a thread that is stuck on a dead file system."""
    import uvloop

    try:
        code = uvloop.new_event_loop().run_until_complete(main)
    except Exception:
        logging.getLogger("muster").exception("internal error")
        code = 1
    logs.flush()
    os._exit(code)
