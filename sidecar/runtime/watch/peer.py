"""Watching one peer: find it by its name, then follow its report for as long as it answers.

`core/presence.py` says what each look means, and `schedule.py` when the next one is due.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from sidecar.core.presence import Presence, is_timeout, skew
from sidecar.messages.observation import Observation
from sidecar.messages.states import Cause
from sidecar.messages.wire import Answer
from sidecar.probes.dns.client import DnsFailure
from sidecar.runtime.driver import Driver
from sidecar.runtime.intervals import RateLimit
from sidecar.runtime.watch.path import FullPackets, try_spare_port, wants_port_tried
from sidecar.runtime.watch.schedule import Schedule

_CALL_LINGERS = 2.0  # A caller is looked for eagerly this long after its call should have ended.
_HINT_LASTS = 10.0
_OLD_POD_PATIENCE = 1.0  # A name's other addresses get this long after one has answered.
_FLAPPING = 1.0  # A peer that is lost this soon after it was found is retried slowly.
_OVER_LIMIT = 0.1  # The pause before a poll that exceeds the rate limit.
_NOT_HELD = 1.0  # The pause after a poll that the peer was too busy to hold open.
_BETWEEN_BAD_LOOKUPS = 0.3  # Without a pause, one brief DNS fault could cause all of them.


class Watcher:
    def __init__(
        self, driver: Driver, rank: int, name: str, on_answer: Callable[[Answer], None] | None
    ) -> None:
        self._on_answer = on_answer
        self._driver, self._rank, self._name = driver, rank, name
        self._machine, self._now = driver.machine, driver.now
        self._asker = driver.machine.asker(rank)
        self._presence = Presence()
        self._polls = RateLimit(20, 20, self._now)
        self._schedule = Schedule(driver.intervals, driver.eager_limit, rank, self._now)
        self._packets = FullPackets()
        self._dns_failures = 0

    def call_began(self, incarnation: str, held_for: float) -> None:
        look_sooner, is_news = self._presence.call_began(incarnation, held_for, self._now())
        if look_sooner:
            self._schedule.be_eager(held_for + _CALL_LINGERS, afresh=is_news)
            self._tell_again()

    def call_ended(self, incarnation: str, answered: bool) -> None:
        self._presence.call_ended(incarnation, answered, self._now())
        if not answered:
            self._tell_again()
            if not self._presence.following:
                self._schedule.wind_down()

    def hint(self) -> None:
        """The leader has found this rank, or heard from it."""
        if not self._presence.following:
            self._schedule.be_eager(_HINT_LASTS, afresh=True)

    async def run(self) -> None:
        try:
            await self._schedule.nap(self._driver.intervals.first_look(self._rank))
            while True:
                found = await self._find()
                while found:
                    found = await self._follow(found)
                self._asker.hang_up()
                await self._schedule.nap(self._retry_delay())
        finally:
            self._asker.hang_up()

    async def _find(self) -> Observation | None:
        began = self._now()
        # Most peers answer in the first family, so the second is asked for only now and then.
        addresses, seen = await self._look(both_families=self._schedule.failures % 3 == 2)
        assert seen is not None
        if seen.answer:
            self._presence.confirm()
            return seen
        # DNS may have lost a pod that is still there. If that is the leader, it may release us.
        if not addresses and (same := await self._ask_last_address()):
            return same
        self._tell_absent(seen, began)
        return None

    async def _look(self, both_families: bool) -> tuple[list[str], Observation | None]:
        """The name's addresses, and the best result from those that we do not follow already."""
        presence, was_released = self._presence, self._driver.participant.state.launch is not None
        if was_released and (pause := presence.pause_before_lookup(self._now())):
            await asyncio.sleep(pause)
        known = presence.known_address(self._now()) if was_released else ""
        try:
            addresses = await self._machine.look_up(self._name, both_families, known)
        except DnsFailure as error:
            self._dns_failures += 1
            return [], Observation(Cause.DNS_FAILURE, detail=str(error))
        self._dns_failures = 0
        looks = await self._meet_all(presence.candidates(addresses))
        presence.looked(addresses, looks, bool(known), self._now())
        if not addresses:
            return [], Observation(Cause.MISSING)
        if known and not presence.known_address(self._now()):
            return await self._look(both_families)  # The name may have moved, so ask for it.
        return addresses, Presence.best(looks) if looks else None

    async def _meet_all(self, addresses: list[str]) -> list[Observation]:
        """Ask them all at once, so that the address of a dead pod delays its replacement little."""
        if len(addresses) < 2:
            return [await self._meet(address) for address in addresses]
        tasks = [asyncio.create_task(self._meet(address)) for address in addresses]
        try:
            for next_done in asyncio.as_completed(tasks):
                if Presence.is_enough(await next_done):
                    await asyncio.wait(tasks, timeout=_OLD_POD_PATIENCE)
                    break
            return [task.result() for task in tasks if task.done()]
        finally:
            for task in tasks:
                task.cancel()

    async def _meet(self, address: str) -> Observation:
        began = self._now()
        if self._driver.participant.options.preflight:
            seen = await self._packets.ask(self._ask, address)
        else:
            seen = await self._ask(address)
        self._driver.connects.record(self._now() - began, seen.answer is not None)
        return seen

    async def _ask_last_address(self) -> Observation | None:
        """The answer at the address where the peer was verified, if the same pod is there."""
        if not self._presence.address:
            return None
        seen = await self._ask(self._presence.address)
        return seen if self._presence.is_same_pod(seen) else None

    async def _ask(
        self, address: str, padding: int = 0, patience: float = 0, since: str = "", wait: float = 0
    ) -> Observation:
        participant, machine = self._driver.participant, self._machine
        query = f"rank={participant.rank}&incarnation={participant.state.incarnation}"
        if since:
            query += f"&since={since}&wait={wait:.2f}"
        if self._rank == 0 and participant.state.launch:
            query += f"&launch={participant.state.launch.digest}"
        patience, asked = patience or wait + self._driver.intervals.patience(), machine.wall_clock()
        seen = await self._asker.ask(address, query, patience, padding)
        ahead = seen.answer and skew(seen.answer, asked, machine.wall_clock())
        return replace(seen, skew=ahead) if ahead else seen

    async def _follow(self, first: Observation) -> Observation | None:
        """Runs until the peer is lost. Returns its answer if it is found again at once."""
        driver, presence, began = self._driver, self._presence, self._now()
        presence.follow(first, began)
        if not presence.expects_another:
            self._schedule.calm_down()
        self._observe(presence.current(began))
        polling = asyncio.create_task(self._poll(first))
        auditing = asyncio.create_task(self._audit())
        tasks: list[asyncio.Task[object]] = [polling, auditing]
        if wants_port_tried(driver.participant, self._rank):
            tasks.append(asyncio.create_task(try_spare_port(driver, self._rank, self._ask)))
        try:
            await asyncio.wait(tasks[:2], return_when=asyncio.FIRST_COMPLETED)
        finally:
            presence.following = False
            for task in tasks:
                task.cancel()
        if not polling.done():
            return auditing.result()
        polling.result()
        if self._now() - began < _FLAPPING:
            return None  # It keeps closing the connection, so try again later.
        self._schedule.failures = 0
        await asyncio.sleep(driver.intervals.spread() if self._rank == 0 else 0)
        return await self._ask_last_address() or await self._find()

    async def _poll(self, seen: Observation) -> None:
        driver, intervals = self._driver, self._driver.intervals
        while answer := seen.answer:
            if answer.launch:
                await asyncio.sleep(intervals.after_release())
            if not self._polls.take():
                await asyncio.sleep(_OVER_LIMIT)
            began, wait = self._now(), intervals.heartbeat(driver.participant.released)
            seen = await self._ask(seen.address, since=answer.tag, wait=wait)
            now = self._now()
            seen = self._presence.polled(seen, now)
            if seen.answer:
                self._observe(self._presence.current(now))
                if seen.answer.tag == answer.tag and now - began < wait / 2:
                    await asyncio.sleep(_NOT_HELD)
        self._presence.following = False
        self._tell_absent(seen, began)

    async def _audit(self) -> Observation:
        """Runs until the name leads to a better address, and returns the answer from there."""
        presence = self._presence
        while True:
            await self._schedule.nap(self._audit_delay())
            both_families = bool(presence.bad_lookups) or ":" in presence.address
            addresses, other = await self._look(both_families)
            if presence.audited(addresses, other) and other:
                return other
            if not presence.bad_lookups and not presence.is_leaving:
                self._schedule.failures = 0
            self._tell_again()

    def _observe(self, seen: Observation) -> None:
        self._driver.observe(self._rank, seen)
        if self._on_answer and seen.answer:
            self._on_answer(seen.answer)

    def _tell_again(self) -> None:
        if self._presence.following:
            self._observe(self._presence.current(self._now()))

    def _tell_absent(self, seen: Observation, began: float) -> None:
        now = self._now()
        if not (is_timeout(seen) and self._machine.lagged_within(now - began)):
            self._observe(self._presence.absent(seen, now))

    def _retry_delay(self) -> float:
        # Hurrying helps when a record is about to appear. When DNS is failing, it does harm.
        may_hurry = self._dns_failures < 2
        return self._schedule.after_failure(len(self._driver.participant.peers.awaited), may_hurry)

    def _audit_delay(self) -> float:
        intervals = self._driver.intervals
        if self._presence.bad_lookups or self._presence.is_leaving or self._schedule.eager:
            return max(self._retry_delay(), _BETWEEN_BAD_LOOKUPS)
        return intervals.audit(len(self._driver.participant.peers))
