"""gloo tells its peers the address of the hostname, unless it is given an interface."""

from sidecar.core.messages import Flaw
from sidecar.probes.checks.facts import Place, Trainer, is_loopback
from sidecar.probes.dns.client import DnsFailure


async def check(trainer: Trainer, place: Place) -> Flaw | None:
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
