"""The loops that look at this pod itself: its requirements, its trainer's checks and its ports."""

import asyncio
import logging
from itertools import islice

from sidecar.config.requirements import Requirement
from sidecar.messages.states import Cause
from sidecar.messages.wire import Blocker, Flaw
from sidecar.probes import checks, network, requirements
from sidecar.runtime.driver import Driver
from sidecar.runtime.intervals import CHECK_PATIENCE, PEERS_POLL, REQUIREMENT_AUDIT

log = logging.getLogger("muster")
_BAD_LOOKUPS_TO_WARN = 3
_MOST_PEERS = 16


async def watch_requirement(
    driver: Driver, requirement: Requirement, released: asyncio.Event
) -> None:
    """Check one `--require` until it is met, and slowly again after the release."""
    pod, failures = driver.participant, 0
    if requirement.url and requirement.url.rstrip("/") != requirement.label:
        log.info("--require %s is shown to others as %s", requirement.url, requirement.label)
    while True:
        why_not = await requirements.check(requirement, driver.machine.resolver)
        failures = failures + 1 if why_not else 0
        # Once it has been met, one failed check is not news.
        if not why_not or failures > 1 or requirement.label in pod.unmet:
            pod.requirement(requirement.label, why_not, driver.now())
            driver.settle()
        if why_not:
            await asyncio.sleep(driver.intervals.requirement(requirements.interval(requirement)))
        else:
            await released.wait()
            await asyncio.sleep(driver.intervals.requirement(REQUIREMENT_AUDIT))


class TrainerChecks:
    def __init__(self, driver: Driver, place: checks.Place) -> None:
        self._driver, self._place = driver, place
        self._local: list[Flaw] = []
        self._by_route: list[Flaw] = []
        self._by_name: list[Flaw] = []
        self._pending = True

    async def check_now(self, trainer: checks.TrainerFacts) -> None:
        """Run the local checks. They must end before the command starts and takes its port."""
        self._local = await checks.run(checks.LOCAL, trainer, self._place)
        self._tell()

    async def keep_checking(self, trainer: checks.TrainerFacts) -> None:
        """Once the peers are found, run the other checks. A name must fail several lookups."""
        driver, pod, bad_lookups = self._driver, self._driver.participant, 0
        while not pod.state.launch and any(peer.cause for peer in pod.peers.values()):
            await asyncio.sleep(PEERS_POLL + pod.size / 1000)
        found = (peer.address for rank, peer in pod.peers.items() if rank != pod.rank)
        place = self._place._replace(peer_addresses=tuple(islice(filter(None, found), _MOST_PEERS)))
        self._by_route = await checks.run(checks.BY_ROUTE, trainer, place)
        while True:
            flaws = await checks.run(checks.BY_NAME, trainer, place)
            bad_lookups = bad_lookups + 1 if flaws else 0
            if not 0 < bad_lookups < _BAD_LOOKUPS_TO_WARN:
                self._by_name, self._pending = flaws, False
            is_held = not (pod.released or pod.state.runner or pod.state.started_anyway)
            if is_held and self._local:  # A running trainer may have the master port itself.
                await self.check_now(trainer)
            self._tell()
            if not flaws and not (is_held and self._local):
                return
            await asyncio.sleep(
                driver.intervals.requirement(CHECK_PATIENCE * min(max(bad_lookups, 1), 30))
            )

    def _tell(self) -> None:
        flaws = (*self._local, *self._by_route, *self._by_name)
        self._driver.participant.checked(flaws, self._pending, self._driver.now())
        self._driver.settle()


async def watch_expected_ports(driver: Driver) -> None:
    pod = driver.participant
    while True:
        listening = network.listeners() if pod.released else {}
        missing = tuple(
            Blocker(Cause.NOT_LISTENING, str(port), "loopback" * (port in listening))
            for port in pod.options.expected_ports
            if not listening.get(port)
        )
        pod.listens(missing, driver.now())
        driver.settle()
        await asyncio.sleep(0.25 if missing else 2.0)
