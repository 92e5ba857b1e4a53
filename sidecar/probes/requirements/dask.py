"""`dask://host:8787?workers=N`: the scheduler's HTTP server counts at least N workers."""

import json

from sidecar.config.requirements import Requirement
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements import Unmet
from sidecar.probes.requirements.addresses import at_any_address
from sidecar.probes.requirements.fetch import fetch

_MOST_BYTES = 65536


async def check(requirement: Requirement, resolver: Resolver) -> None:
    await at_any_address(
        requirement.host, resolver, lambda address: count_workers(requirement, address)
    )


async def count_workers(requirement: Requirement, address: str) -> None:
    target = f"{requirement.path}/json/counts.json"
    try:
        body = await fetch(requirement, address, target, _MOST_BYTES)
    except Unmet as why:
        if str(why) == "HTTP 404":
            raise Unmet("HTTP 404; a --dashboard-prefix needs dask://host:port/prefix") from None
        raise
    try:
        workers = json.loads(body)["workers"]
    except (ValueError, LookupError, TypeError, RecursionError):
        workers = None
    if type(workers) is not int:
        raise Unmet("the reply is not a Dask scheduler's")
    if workers < requirement.count:
        raise Unmet(f"{workers} of {requirement.count} workers")
