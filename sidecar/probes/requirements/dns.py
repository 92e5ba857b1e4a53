"""`dns://name?count=N`: the name has at least N addresses."""

from sidecar.config.requirements import Requirement
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements import Unmet
from sidecar.probes.requirements.addresses import resolve


async def check(requirement: Requirement, resolver: Resolver) -> None:
    addresses = set(await resolve(requirement.host, resolver))
    # A dual-stack pod has an address in each family, and is still one pod.
    ipv6 = sum(":" in address for address in addresses)
    found = max(ipv6, len(addresses) - ipv6)
    if found < requirement.count:
        raise Unmet(f"{found} of {requirement.count} addresses")
