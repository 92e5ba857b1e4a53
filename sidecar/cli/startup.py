"""What `serve` and `run` do before the event loop, in the order that starts them soonest."""

import contextlib
import errno
import gc
import logging
import os
import resource
import socket
from collections.abc import Coroutine, Iterator
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from sidecar.config.settings import Settings
from sidecar.errors import ConfigError
from sidecar.probes import tcp
from sidecar.roster import EVERY_ADDRESS, Endpoint, is_address
from sidecar.runtime import logs
from sidecar.runtime.state_dir import StateDir

_FOR_OURSELVES = 96  # DNS questions in flight, files, the event loop
_FOR_BURSTS = 512  # callers not yet counted, and DNS questions sent again
_FEWEST_GUESTS, _GUESTS = 32, 1024


class Prepared(NamedTuple):
    sock: socket.socket
    callers: int  # how many may be connected
    state_dir: StateDir | None


def prepare(settings: Settings, log_format: str) -> Prepared:
    callers = make_room(settings)
    logs.configure(log_format, settings.rank)
    # The directory first: a waiter that reaches our port must already find our socket.
    state_dir = StateDir(Path(settings.state_dir)) if settings.state_dir else None
    return Prepared(listen(settings), callers, state_dir)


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
    logging.shutdown()
    os._exit(code)


def listen(settings: Settings) -> socket.socket:
    """Callers queue from now on, so a peer that looks during our start-up need not look again."""
    host, port = settings.listen
    if host != EVERY_ADDRESS and not is_address(host):
        if host not in settings.pod.hosts:
            fix = "give an IP address, or only a port, as in :7411"
            raise ConfigError(f"--listen: '{host}' is not in /etc/hosts; {fix}")
        host = settings.pod.hosts[host][0]
    try:
        return tcp.listen(host, port)
    except OSError as error:
        where = Endpoint(host, port) if host else f"port {port}"
        why = {
            errno.EADDRINUSE: "is in use; stop what holds it, or give this job another port "
            "(hostNetwork pods on one node share their ports)",
            errno.EADDRNOTAVAIL: "is not an address of this pod; give only a port, as in :7411",
            errno.EACCES: "needs privileges; use a port above 1023",
        }.get(error.errno or 0, f"cannot be opened ({error.strerror})")
        raise ConfigError(f"--listen: {where} {why}") from None


def make_room(settings: Settings) -> int:
    """Raise the descriptor limit to fit the group. Returns how many callers may be connected."""
    watched = settings.size if settings.rank == 0 or settings.peer_check != "sidecar" else 16
    watched = min(watched, settings.size)
    needed = 2 * watched + _FOR_OURSELVES + _FEWEST_GUESTS
    callers = 2 * watched + _GUESTS
    wanted = watched + callers + _FOR_OURSELVES + _FOR_BURSTS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if limit < needed:
        raise ConfigError(
            f"rank {settings.rank} of {settings.size} needs {needed} open files, but the limit is "
            f"{hard}; raise it (ulimit -n, or LimitNOFILE for the container runtime)"
        )
    if soft != resource.RLIM_INFINITY and soft < limit:
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    return min(callers, limit - watched - _FOR_OURSELVES)
