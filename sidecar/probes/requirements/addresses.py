"""From a requirement's host to an address at which it is met."""

import asyncio
import os
import random
from collections.abc import Awaitable, Callable

from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.requirements import Unmet

_MOST_TRIED = 3
_PATIENCE = 4.5


async def resolve(host: str, resolver: Resolver) -> list[str]:
    try:
        addresses = await resolver.lookup(host)
    except DnsFailure as failure:
        raise Unmet(f"DNS failed: {failure}") from None
    if not addresses:
        raise Unmet("no DNS record")
    return addresses


async def at_any_address(
    host: str, resolver: Resolver, attempt: Callable[[str], Awaitable[None]]
) -> None:
    """Try a few addresses in turn, as the trainer would. A silent one gets its share of time."""
    addresses = await resolve(host, resolver)
    if len(addresses) > _MOST_TRIED:
        addresses = random.sample(addresses, _MOST_TRIED)
    answers, failures = [], []
    for address in addresses:
        try:
            async with asyncio.timeout(_PATIENCE / len(addresses)):
                return await attempt(address)
        except Unmet as why:
            answers.append(str(why))
        except OSError as error:
            failures.append(os.strerror(error.errno).lower() if error.errno else "timed out")
    raise Unmet((answers or failures)[0])
