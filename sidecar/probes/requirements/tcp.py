"""`tcp://host:port`: the port accepts a connection."""

from sidecar.config.requirements import Requirement
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements.addresses import at_any_address
from sidecar.probes.tcp import connect


async def check(requirement: Requirement, resolver: Resolver) -> None:
    await at_any_address(
        requirement.host, resolver, lambda address: connect(address, requirement.port)
    )
