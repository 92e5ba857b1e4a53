"""`http://` and `https://`: a GET is answered with a 2xx status."""

from sidecar.config.requirements import Requirement
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements.addresses import at_any_address
from sidecar.probes.requirements.fetch import fetch


async def check(requirement: Requirement, resolver: Resolver) -> None:
    async def attempt(address: str) -> None:
        await fetch(requirement, address, requirement.path)

    await at_any_address(requirement.host, resolver, attempt)
