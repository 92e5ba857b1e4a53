"""A MASTER_ADDR at which the other pods cannot find anyone."""

from sidecar.core.messages import Flaw
from sidecar.probes.checks.facts import Place, Trainer, is_loopback
from sidecar.probes.dns.client import DnsFailure
from sidecar.text import plain


async def check(trainer: Trainer, place: Place) -> Flaw | None:
    variable, value = trainer.setting("MASTER_ADDR")
    if not value or place.settings.size == 1:
        return None
    try:
        addresses = await place.resolver.lookup(value.lower().strip("[]"))
    except DnsFailure:
        return None
    is_local = place.spans_hosts and place.settings.rank and all(map(is_loopback, addresses))
    if addresses and not is_local:
        return None
    what = f"{variable}={plain(value, 80)} {'is loopback' if addresses else 'does not resolve'}"
    return Flaw("master_addr", what, "correct it, or unset it and Muster sets it")
