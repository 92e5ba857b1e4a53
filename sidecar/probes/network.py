"""What this pod's own network stack knows. Nothing here sends a packet."""

import errno
import ipaddress
import random
import socket
from pathlib import Path

# Importing this only at the release would delay a pod that has a CPU limit by 0.1 s.
import psutil

from sidecar.wait_client.kernel import address_in

_LISTENING = "0A"
_SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
# Below the ports that Linux gives to outgoing connections and Kubernetes to node ports.
_SPARE_PORTS = range(20_000, 29_400)


def listeners() -> dict[int, bool]:
    """Each port that this pod listens on, by the socket table, and whether beyond loopback."""
    found: dict[int, bool] = {}
    for table in filter(Path.exists, _SOCKET_TABLES):
        with table.open() as rows:
            next(rows, None)
            for row in rows:
                _, local, _, state = row.split(maxsplit=4)[:4]
                if state != _LISTENING:
                    break  # listeners come first, and thousands of connections may follow
                address, _, port = local.partition(":")
                is_open = not ipaddress.ip_address(address_in(address)).is_loopback
                found[int(port, 16)] = found.get(int(port, 16), False) or is_open
    return found


def listens(port: int) -> bool:
    return port in listeners() if _SOCKET_TABLES[0].exists() else not _can_bind("", port)


def is_taken(port: int) -> bool:
    """Whether a server that reuses addresses, as torch's does, would fail to bind `port`."""
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            sock.bind(("", port))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False


def spare_port() -> int:
    for port in random.SystemRandom().sample(_SPARE_PORTS, 200):
        if _can_bind("", port):
            return port
    with socket.create_server(("", 0)) as sock:
        return int(sock.getsockname()[1])


def own_address(as_peers_see_it: str, peer: str) -> str:
    """This pod's address.

    If the given one is a Service's or a NAT's, it is the local address that leads to `peer`.
    """
    if as_peers_see_it and _can_bind(as_peers_see_it, 0):
        return as_peers_see_it
    try:
        with socket.socket(_family(peer), socket.SOCK_DGRAM) as sock:
            sock.connect((peer or "127.0.0.1", 9))
            return str(sock.getsockname()[0])
    except OSError:
        return as_peers_see_it


def interfaces() -> list[tuple[str, str]]:
    """Every local (address, interface)."""
    return [
        (entry.address.partition("%")[0], name)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    ]


def interface_of(address: str) -> str:
    names = dict(interfaces())
    if address and address not in names and ipaddress.ip_address(address).is_loopback:
        address = "127.0.0.1"  # all of 127/8 is on that interface
    return names.get(address, "")


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _can_bind(address: str, port: int) -> bool:
    try:
        with socket.socket(_family(address)) as sock:
            sock.bind((address, port))
    except OSError:
        return False
    return True
