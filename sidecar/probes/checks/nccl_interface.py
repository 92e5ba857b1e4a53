"""Left to itself, NCCL picks an interface by its name, whether or not it leads to the peers."""

import socket

import psutil

from sidecar.core.messages import Flaw
from sidecar.probes import network
from sidecar.probes.checks.facts import Place, Trainer
from sidecar.probes.checks.interface import matches
from sidecar.text import plain

_VARIABLE = "NCCL_SOCKET_IFNAME"
# NCCL takes the first interface that matches the first of these patterns to have a match.
_PREFERENCES = ("ib", "^docker,lo,virbr", "docker", "lo")


async def check(trainer: Trainer, place: Place) -> Flaw | None:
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
