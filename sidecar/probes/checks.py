"""The built-in checks of the trainer's container, which are listed at the end.

The waiter gathers what only that container can see. The network is the pod's, so the sidecar looks
at that itself.
"""

import ipaddress
import re
import socket
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import psutil

from sidecar.config.settings import Settings
from sidecar.messages.wire import Flaw
from sidecar.probes import network
from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.dns.resolver import Resolver
from sidecar.roster import is_address
from sidecar.text import plain

_VARIABLE = "NCCL_SOCKET_IFNAME"
# NCCL takes the first interface that matches the first of these patterns to have a match.
_PREFERENCES = ("ib", "^docker,lo,virbr", "docker", "lo")
# These are all that gRPC reads, and it ignores NO_PROXY. Other libraries read both spellings.
_READ_BY_GRPC = ("grpc_proxy", "https_proxy", "http_proxy")


@dataclass(frozen=True)
class TrainerFacts:
    """The trainer's container, as its waiter found it. None means unknown or unlimited."""

    shm_bytes: int | None = None
    memlock: int | None = None  # It is looked at only beside RDMA devices.
    hostname: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    proxies: tuple[str, ...] = ()  # the names of the proxy variables that are set
    no_proxy: dict[str, str] = field(default_factory=dict)  # each list of exceptions, by its name

    def setting(self, name: str) -> tuple[str, str]:
        """The variable that torchrun would go by, and its value."""
        name = f"PET_{name}" if self.variables.get(f"PET_{name}") else name
        return name, self.variables.get(name, "").strip()


class Place(NamedTuple):
    settings: Settings
    resolver: Resolver
    peer_addresses: tuple[str, ...] = ()  # of a few other pods, once they are found

    @property
    def spans_hosts(self) -> bool:
        return not all(map(is_loopback, self.peer_addresses))


@lru_cache
def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


async def check_node_count(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """An NNODES that is not the group's size, so the trainers wait for too many or too few."""
    settings, (variable, value) = place.settings, trainer.setting("NNODES")
    found = re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,9}))?", value)
    if not found or settings.solo or settings.peer_check != "sidecar":
        return None
    if int(found[1]) <= settings.size <= int(found[2] or found[1]):
        return None
    # A group of several roles, such as a driver and its workers, may count only one of them.
    first, last = (re.sub("[0-9]", "", settings.roster[end].host) for end in (0, -1))
    if int(found[1]) < settings.size and first != last:
        return None
    what = f"{variable} is {value} in a group of {settings.size}"
    return Flaw("nnodes", what, "correct it, or unset it and Muster sets it")


async def check_master_port(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """Something already listens on the port that the leader's trainer is about to open."""
    settings, (_, given) = place.settings, trainer.setting("MASTER_PORT")
    port = int(given) if given.isdecimal() and len(given) <= 5 else settings.master_port
    if settings.rank or settings.solo or not port or port > 65535 or not network.is_taken(port):
        return None
    hint = "stop what holds it, or use --master-port auto"
    return Flaw("master_port", f"the master port {port} is taken", hint)


async def check_master_address(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """A MASTER_ADDR at which the other pods cannot find anyone."""
    variable, value = trainer.setting("MASTER_ADDR")
    if not value or place.settings.size == 1:
        return None
    host = value.lower().strip("[]")
    try:
        # A lookup would leave the master's address in the DNS cache, which may outlive that pod.
        if not is_address(host) and await place.resolver.is_in_cluster_dns(host):
            return None
        addresses = await place.resolver.lookup(host)
    except DnsFailure:
        return None
    is_local = place.spans_hosts and place.settings.rank and all(map(is_loopback, addresses))
    if addresses and not is_local:
        return None
    what = f"{variable}={plain(value, 80)} {'is loopback' if addresses else 'does not resolve'}"
    return Flaw("master_addr", what, "correct it, or unset it and Muster sets it")


async def check_nccl_default(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """Left to itself, NCCL picks an interface by its name, whether or not it leads to the peers."""
    variables = trainer.variables
    if not place.spans_hosts or variables.get(_VARIABLE) or variables.get("NCCL_COMM_ID"):
        return None
    names = _candidates(variables.get("NCCL_SOCKET_FAMILY", ""))
    preferred = (name for each in _PREFERENCES for name in names if matches(_VARIABLE, each, name))
    default = next(preferred, "")
    routes = [network.interface_of(network.own_address("", peer)) for peer in place.peer_addresses]
    if not default or not routes[0] or default in routes:
        return None
    default, route = plain(default, 20), plain(routes[0], 20)
    what = f"NCCL would use {default}, but the peers are reached through {route}"
    return Flaw("nccl_interface", what, f"set {_VARIABLE}={route}, unless {default} reaches them")


def _candidates(family: str) -> list[str]:
    """The interfaces that are up and have an address, in the kernel's order."""
    both = {"AF_INET": socket.AF_INET, "AF_INET6": socket.AF_INET6}
    wanted = [both[family]] if family in both else list(both.values())
    is_up = {name: state.isup for name, state in psutil.net_if_stats().items()}
    return [
        name
        for name, entries in psutil.net_if_addrs().items()
        if is_up.get(name.partition(":")[0]) and any(entry.family in wanted for entry in entries)
    ]


async def check_hostname(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """gloo tells its peers the address of the hostname, unless it is given an interface."""
    if not (place.spans_hosts and trainer.hostname) or trainer.variables.get("GLOO_SOCKET_IFNAME"):
        return None
    try:
        addresses = await place.resolver.lookup(trainer.hostname.lower())
    except DnsFailure:
        return None
    if not all(map(is_loopback, addresses)):
        return None
    what = f"the hostname maps to {'loopback' if addresses else 'nothing'}"
    return Flaw("hostname", what, "set GLOO_SOCKET_IFNAME=$MUSTER_INTERFACE, or correct /etc/hosts")


async def check_variables(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """A *_SOCKET_IFNAME that matches no interface. Only NCCL matches by prefix."""
    for variable, value in sorted(trainer.variables.items()):
        if variable.endswith("_SOCKET_IFNAME") and value.strip():
            names = [name for _, name in socket.if_nameindex()]
            if not any(matches(variable, value.strip(), name) for name in names):
                what = f"{plain(variable, 40)}={plain(value, 40)} matches no interface"
                return Flaw("interface", what, f"the pod has {plain(', '.join(names), 60)}")
    return None


def matches(variable: str, value: str, name: str) -> bool:
    is_exact = variable.startswith(("GLOO_", "TP_")) or value.lstrip("^").startswith("=")
    wanted = [entry.strip().partition(":")[0] for entry in value.lstrip("^=").split(",")]
    is_listed = name in wanted if is_exact else name.startswith(tuple(filter(None, wanted)))
    return is_listed != value.startswith("^")


async def check_shared(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """NCCL and data loaders outgrow the 64 MiB of /dev/shm that a container gets by default."""
    if not trainer.shm_bytes or trainer.shm_bytes > 64 << 20:
        return None
    what = f"/dev/shm is {trainer.shm_bytes / (1 << 20):.0f} MiB"
    return Flaw("shm", what, "mount an emptyDir with medium: Memory there")


async def check_lockable(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """RDMA pins its buffers, and fails when the limit on locked memory is small."""
    if trainer.memlock is None or trainer.memlock > 64 << 20:
        return None
    what = f"memlock is {trainer.memlock >> 10:,} KiB beside RDMA devices"
    return Flaw("memlock", what, "add the IPC_LOCK capability, or raise the runtime's LimitMEMLOCK")


async def check_proxy(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """gRPC, which JAX, Ray and TensorFlow use, calls its peers through any proxy that is set."""
    for proxy in trainer.proxies:
        is_grpc = proxy in _READ_BY_GRPC
        lists = ("no_grpc_proxy", "no_proxy") if is_grpc else ("no_proxy", "NO_PROXY")
        name = next((each for each in lists if each in trainer.no_proxy), "no_proxy")
        entries = trainer.no_proxy.get(name, "").replace(",", " ").split()
        if not all(_is_exempt(address, entries) for address in place.peer_addresses):
            what = f"{plain(proxy, 20)} also covers the peers' addresses"
            return Flaw("proxy", what, f"add the pods' address range to {name}, or unset the proxy")
    return None


def _is_exempt(address: str, entries: list[str]) -> bool:
    peer = ipaddress.ip_address(address)
    for entry in entries:
        try:
            if entry == "*" or peer in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
        except ValueError:  # a host name
            continue
    return False


Check = Callable[[TrainerFacts, Place], Awaitable[Flaw | None]]

LOCAL = [check_node_count, check_master_port, check_variables, check_lockable, check_shared]
BY_ROUTE = [check_nccl_default, check_proxy]
BY_NAME = [check_master_address, check_hostname]


async def run(checks: Iterable[Check], trainer: TrainerFacts, place: Place) -> list[Flaw]:
    return [flaw for check in checks if (flaw := await check(trainer, place))]
