"""The loop that checks one `--require`: until it is met, and slowly again after the release."""

import asyncio

from sidecar.config.requirements import Requirement
from sidecar.probes import requirements
from sidecar.probes.dns.resolver import Resolver
from sidecar.runtime.watch.intervals import REQUIREMENT_AUDIT
from sidecar.runtime.watch.outside import Host


async def watch_requirement(
    host: Host, requirement: Requirement, resolver: Resolver, released: asyncio.Event
) -> None:
    pod, failures = host.participant, 0
    while True:
        why_not = await requirements.check(requirement, resolver)
        failures = failures + 1 if why_not else 0
        # Once it has been met, one failed check is not news.
        if not why_not or failures > 1 or requirement.label in pod.unmet:
            pod.requirement(requirement.label, why_not, host.outside.now())
            host.settle()
        if why_not:
            await asyncio.sleep(host.intervals.requirement(requirements.interval(requirement)))
        else:
            await released.wait()
            await asyncio.sleep(host.intervals.requirement(REQUIREMENT_AUDIT))
