"""The one loop: find a peer by its name, then follow its report for as long as it answers.

While it is followed, its name is looked up again slowly. Three bad answers in a row make it
absent; one or two change nothing.
"""

import asyncio
import time
from dataclasses import replace
from typing import Protocol

from sidecar.core.barrier import Barrier, Observation
from sidecar.core.causes import Cause
from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.peer import CLOSED, SILENT, TIMED_OUT, PeerProbe
from sidecar.roster import Endpoint
from sidecar.watch.intervals import Budget, Intervals
from sidecar.watch.schedule import Schedule
from sidecar.watch.stalls import StallDetector
from sidecar.watch.timings import Timings

_STRIKES = 3
_MOST_ADDRESSES = 4
_HINT_LASTS = 10.0


class Host(Protocol):
    """What a watcher needs of its sidecar."""

    barrier: Barrier
    resolver: Resolver
    intervals: Intervals
    stalls: StallDetector
    connects: Timings
    hurry: Budget  # for all looks that others prompt

    def now(self) -> float: ...

    def observe(self, rank: int, seen: Observation) -> None: ...


class Watcher:
    def __init__(self, host: Host, rank: int, peer: Endpoint) -> None:
        self._host, self._rank, self._name = host, rank, peer.host
        self._probe = PeerProbe(host.barrier.role.identity, rank, peer)
        self._polls = Budget(rate=20, burst=20)
        self._schedule = Schedule(host.intervals, host.hurry, rank)
        self._dns_failures = 0
        self._verified: Observation | None = None  # the latest answer it gave as itself
        self._following = False
        self._strikes = 0
        self._doubt: Observation | None = None  # what DNS says instead, after enough strikes
        self._caller = ""  # the incarnation that last knocked
        self._calling_until = 0.0

    def knock(self, incarnation: str, held_for: float) -> None:
        """Someone claims to be this rank. That is a reason to look sooner, and no more."""
        if held_for:
            self._calling_until = time.monotonic() + held_for + 1
        if self._following and incarnation == self._incarnation and not self._strikes:
            return
        self._schedule.be_eager(held_for + 2, afresh=incarnation != self._caller)
        self._caller = incarnation

    def call_ended(self, answered: bool) -> None:
        """A caller that was answered is expected back in a moment."""
        self._calling_until = time.monotonic() + 1 if answered else 0.0
        if not answered and not self._following:
            self._schedule.wind_down()

    def hint(self) -> None:
        """The leader has found this rank, or heard from it."""
        if not self._following:
            self._schedule.be_eager(_HINT_LASTS, afresh=True)

    async def run(self) -> None:
        try:
            await self._schedule.nap(self._host.intervals.first_look(self._rank))
            while True:
                found = await self._find()
                while found:
                    found = await self._follow(found)
                await self._probe.hang_up()
                await self._schedule.nap(self._retry_delay())
        finally:
            await self._probe.hang_up()

    @property
    def _incarnation(self) -> str:
        answer = self._verified.answer if self._verified else None
        return answer.report.incarnation if answer else ""

    async def _find(self) -> Observation | None:
        began = time.monotonic()
        # Most peers answer in the first family, so the second is asked for only now and then.
        looked_up = await self._look_up(both_families=self._schedule.failures % 3 == 2)
        if isinstance(looked_up, list):
            seen = await self._try(looked_up)
            if seen.answer:
                self._strikes, self._doubt = 0, None
        else:
            # DNS has lost a pod that we knew. It may still be there, holding our admission.
            seen = await self._return() or looked_up
        if seen.answer:
            return seen
        if not self._our_own_fault(seen, began):
            self._tell(seen)
        return None

    async def _look_up(self, both_families: bool) -> list[str] | Observation:
        try:
            addresses = await self._host.resolver.lookup(self._name, both_families)
        except DnsFailure as error:
            self._dns_failures += 1
            return Observation(Cause.DNS_FAILURE, detail=str(error))
        self._dns_failures = 0
        return addresses or Observation(Cause.MISSING)

    async def _try(self, addresses: list[str]) -> Observation:
        """The first address that answers as the peer; failing that, what the first one did."""
        failures = []
        for address in addresses[:_MOST_ADDRESSES]:
            began = time.monotonic()
            seen = await self._ask(address)
            self._host.connects.record(time.monotonic() - began, seen.answer is not None)
            if seen.answer:
                return seen
            failures.append(seen)
        return min(failures, key=lambda failure: failure.address)

    async def _return(self) -> Observation | None:
        """The same pod again, at the address where it was verified."""
        if self._verified:
            seen = await self._ask(self._verified.address)
            if seen.answer and seen.answer.report.incarnation == self._incarnation:
                return seen
        return None

    async def _ask(self, address: str, since: str = "", wait: float = 0) -> Observation:
        barrier = self._host.barrier
        query = f"rank={barrier.rank}&incarnation={barrier.latch.incarnation}"
        if since:
            query += f"&since={since}&wait={wait:.2f}"
        if self._rank == 0 and barrier.latch.launch:
            query += f"&launch={barrier.latch.launch.digest}"
        return await self._probe.ask(address, query, wait + self._host.intervals.patience())

    async def _follow(self, first: Observation) -> Observation | None:
        """Until the peer is lost. Returns its answer if it is found again straight away."""
        began = time.monotonic()
        self._verified, self._following = first, True
        if self._caller == self._incarnation or not self._caller:
            self._schedule.calm_down()
        self._tell(first)
        polling = asyncio.create_task(self._poll(first))
        auditing = asyncio.create_task(self._audit(first.address))
        try:
            await asyncio.wait([polling, auditing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._following = False
            polling.cancel()
            auditing.cancel()
        if not polling.done():
            return auditing.result()
        polling.result()
        if time.monotonic() - began < 1:
            return None  # it keeps dropping us, so back off
        self._schedule.failures = 0
        await asyncio.sleep(self._host.intervals.stampede() if self._rank == 0 else 0)
        return await self._return() or await self._find()

    async def _poll(self, seen: Observation) -> None:
        host = self._host
        while answer := seen.answer:
            if answer.launch:
                await asyncio.sleep(host.intervals.aftermath())
            if not self._polls.take():
                await asyncio.sleep(0.1)
            began = time.monotonic()
            wait = host.intervals.heartbeat(host.barrier.opened)
            seen = await self._ask(seen.address, answer.edition, wait)
            if seen.answer and seen.answer.report.incarnation != answer.report.incarnation:
                seen = Observation(Cause.UNREACHABLE, seen.address, CLOSED)  # DNS must vouch anew
            if seen.answer:
                self._verified = seen
                self._tell(seen)
                if seen.answer.edition == answer.edition and time.monotonic() - began < wait / 2:
                    await asyncio.sleep(1)  # it has no room to hold us
        if self._caller in ("", self._incarnation):
            self._calling_until = 0.0  # it was this pod that called, and it has gone
        if seen.detail in (CLOSED, SILENT):  # it was Muster a moment ago
            seen = replace(seen, cause=Cause.UNREACHABLE)
        if not self._our_own_fault(seen, began):
            self._tell(seen)

    async def _audit(self, address: str) -> Observation:
        """Runs until the name leads to another address, where the peer answers."""
        while True:
            await self._schedule.nap(self._audit_delay())
            looked_up = await self._look_up(both_families=bool(self._strikes) or ":" in address)
            if isinstance(looked_up, list) and address in looked_up:
                self._strikes, self._schedule.failures, doubt = 0, 0, None
            else:
                seen = await self._try(looked_up) if isinstance(looked_up, list) else looked_up
                if seen.answer:
                    self._strikes, self._doubt = 0, None
                    return seen
                self._strikes += 1
                doubt = seen if self._strikes >= _STRIKES else None
            if doubt != self._doubt and self._verified:
                self._doubt = doubt
                self._tell(self._verified, news=False)

    def _tell(self, seen: Observation, news: bool = True) -> None:
        if seen.answer and not news:  # its age was true when it came
            peer = self._host.barrier.peers[self._rank]
            seen = replace(seen, answer=replace(seen.answer, age=self._host.now() - peer.started))
        if seen.answer and self._doubt:
            seen = replace(self._doubt, answer=seen.answer)
        if seen.cause and time.monotonic() < self._calling_until:
            seen = replace(seen, calling=True)
        self._host.observe(self._rank, seen)

    def _our_own_fault(self, seen: Observation, began: float) -> bool:
        """A timeout proves nothing if we were stalled ourselves meanwhile."""
        timed_out = seen.detail in (SILENT, TIMED_OUT) or seen.cause is Cause.DNS_FAILURE
        return timed_out and self._host.stalls.stalled_within(time.monotonic() - began)

    def _retry_delay(self) -> float:
        # Hurrying helps when a record is about to appear. When DNS is failing, it does harm.
        may_hurry = self._dns_failures < 2
        return self._schedule.after_failure(self._host.barrier.unclear, may_hurry)

    def _audit_delay(self) -> float:
        host = self._host
        leaving = host.barrier.peers[self._rank].cause is Cause.LEAVING
        if self._strikes or leaving or self._schedule.eager:
            # Strikes in quick succession would all come from the same bad moment.
            return max(self._retry_delay(), 0.3 * host.intervals.scale)
        return host.intervals.audit(len(host.barrier.peers))
