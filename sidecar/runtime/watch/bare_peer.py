"""Watching a peer that has no sidecar: its name resolves, and perhaps a port accepts."""

import asyncio
import errno

from sidecar.core.presence import BAD_LOOKUPS_TO_DOUBT
from sidecar.messages.observation import Observation
from sidecar.messages.states import Cause
from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.tcp import explain
from sidecar.roster import Endpoint
from sidecar.runtime.driver import Driver


async def watch_bare_peer(
    driver: Driver, rank: int, peer: Endpoint, connect: bool, turn: asyncio.Lock
) -> None:
    """Such peers do not call us, so every pod must ask about every other. A release needs them
    all, so it is enough to ask often about one absent peer at a time: the one that has the `turn`.
    """
    participant, intervals = driver.participant, driver.intervals
    while not participant.released and participant.peers[rank].cause:
        driver.observe(rank, await _look(driver, peer, connect))
        patience = intervals.retry_bare(len(participant.peers.awaited))
        if participant.peers[rank].cause and await _acquire(turn, patience):
            while not participant.released and participant.peers[rank].cause:
                driver.observe(rank, seen := await _look(driver, peer, connect))
                await asyncio.sleep(intervals.retry_bare(1) if seen.cause else 0)
            turn.release()
    bad_lookups = 0
    while True:
        absent = len(participant.peers.awaited)
        pause = 5 * intervals.retry_bare(absent) if bad_lookups else intervals.audit_bare()
        await asyncio.sleep(pause)
        if participant.released:
            # Asking for the address again would leave it in the DNS cache for the next job.
            known = "" if bad_lookups else participant.peers[rank].address
            seen = await _look(driver, peer, connect, known)
            bad_lookups = bad_lookups + 1 if seen.cause else 0
            if participant.peers[rank].cause or not 0 < bad_lookups < BAD_LOOKUPS_TO_DOUBT:
                driver.observe(rank, seen)


async def _acquire(lock: asyncio.Lock, patience: float) -> bool:
    try:
        async with asyncio.timeout(patience):
            return await lock.acquire()
    except TimeoutError:
        return False


async def _look(driver: Driver, peer: Endpoint, connect: bool, known: str = "") -> Observation:
    try:
        addresses = await driver.machine.look_up(peer.host, connect, known)
    except DnsFailure as error:
        return Observation(Cause.DNS_FAILURE, detail=str(error))
    if not connect and addresses:
        return Observation(None, min(addresses))
    failures = []
    for address in addresses[:4]:
        began = driver.now()
        seen = await _connect(driver, address, peer.port)
        driver.connects.record(driver.now() - began, seen.cause is None)
        if seen.cause is None:
            return seen
        failures.append(seen)
    return min(failures, key=lambda seen: seen.address, default=Observation(Cause.MISSING))


async def _connect(driver: Driver, address: str, port: int) -> Observation:
    try:
        await driver.machine.dial(address, port)
    except OSError as error:
        refused = error.errno == errno.ECONNREFUSED
        return Observation(Cause.REFUSED if refused else Cause.UNREACHABLE, address, explain(error))
    return Observation(None, address)
