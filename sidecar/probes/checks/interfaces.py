"""Checks of the interface and address that NCCL and gloo will use."""

import socket

import psutil

from sidecar.messages.wire import Flaw
from sidecar.probes import network
from sidecar.probes.checks.facts import Place, TrainerFacts, is_loopback
from sidecar.probes.dns.client import DnsFailure
from sidecar.text import plain

_VARIABLE = "NCCL_SOCKET_IFNAME"
# NCCL takes the first interface that matches the first of these patterns to have a match.
_PREFERENCES = ("ib", "^docker,lo,virbr", "docker", "lo")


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
