"""The listening socket and the descriptors behind it: all that can fail before the slow imports."""

import errno
import resource
import socket

from sidecar.config.settings import Settings
from sidecar.errors import ConfigError
from sidecar.roster import EVERY_ADDRESS, Endpoint, is_address

_FOR_OURSELVES = 96  # DNS questions in flight, files, the event loop
_FOR_BURSTS = 512  # callers not yet counted, and DNS questions sent again
_FEWEST_GUESTS, _GUESTS = 32, 1024


def listen(settings: Settings) -> socket.socket:
    """Callers queue from now on, so a peer that looks during our start-up need not look again."""
    host, port = settings.listen
    if host != EVERY_ADDRESS and not is_address(host):
        host = _local_address(host, settings)
    try:
        if host == EVERY_ADDRESS and socket.has_dualstack_ipv6():
            return socket.create_server(
                ("::", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=65535
            )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=65535)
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


def _local_address(name: str, settings: Settings) -> str:
    if addresses := settings.pod.hosts.get(name):
        return addresses[0]
    raise ConfigError(
        f"--listen: '{name}' is not in /etc/hosts; give an IP address, or only a port, as in :7411"
    )
