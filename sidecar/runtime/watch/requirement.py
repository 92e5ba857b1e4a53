"""The loop that checks one `--require`: until it is met, and slowly again after the release."""

import asyncio
import logging

from sidecar.config.requirements import Requirement
from sidecar.probes import requirements
from sidecar.probes.dns.resolver import Resolver
from sidecar.runtime.driver import Driver
from sidecar.runtime.intervals import REQUIREMENT_AUDIT

log = logging.getLogger("muster")


async def watch_requirement(
    driver: Driver, requirement: Requirement, resolver: Resolver, released: asyncio.Event
) -> None:
    pod, failures = driver.participant, 0
    if requirement.url and requirement.url.rstrip("/") != requirement.label:
        log.info("--require %s is shown to others as %s", requirement.url, requirement.label)
    while True:
        why_not = await requirements.check(requirement, resolver)
        failures = failures + 1 if why_not else 0
        # Once it has been met, one failed check is not news.
        if not why_not or failures > 1 or requirement.label in pod.unmet:
            pod.requirement(requirement.label, why_not, driver.outside.now())
            driver.settle()
        if why_not:
            await asyncio.sleep(driver.intervals.requirement(requirements.interval(requirement)))
        else:
            await released.wait()
            await asyncio.sleep(driver.intervals.requirement(REQUIREMENT_AUDIT))
