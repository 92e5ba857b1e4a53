"""Checks of the variables by which the trainers find each other."""

import re

from sidecar.messages.wire import Flaw
from sidecar.probes import network
from sidecar.probes.checks.facts import Place, TrainerFacts, is_loopback
from sidecar.probes.dns.client import DnsFailure
from sidecar.roster import is_address
from sidecar.text import plain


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
