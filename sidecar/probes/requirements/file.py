"""`file:///path`: the path exists."""

import os

from sidecar.config.requirements import Requirement
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements import Unmet
from sidecar.probes.requirements.off_loop import off_loop


async def check(requirement: Requirement, resolver: Resolver) -> None:
    try:
        await off_loop(os.stat, requirement.path)
    except OSError as error:
        raise Unmet(str(error.strerror).lower()) from None
