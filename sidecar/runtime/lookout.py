"""Watching a peer that has no sidecar: its name resolves, and perhaps a port accepts."""

import asyncio
import errno
import time

from sidecar.config.roster import Endpoint
from sidecar.core.barrier import Observation
from sidecar.core.causes import Cause
from sidecar.probes import tcp
from sidecar.probes.dns.client import DnsFailure
from sidecar.probes.http_client import explain
from sidecar.runtime.watcher import Host

_STRIKES = 3


async def look_out(host: Host, rank: int, peer: Endpoint, connect: bool) -> None:
    barrier, pace = host.barrier, host.pace
    strikes = 0
    while True:
        present = barrier.peers[rank].cause is None
        if barrier.opened or not present:
            seen = await _look(host, peer, connect)
            strikes = strikes + 1 if seen.cause else 0
            if not present or not 0 < strikes < _STRIKES:
                host.observe(rank, seen)
        if strikes:
            await asyncio.sleep(pace.retry_alone(barrier.unclear) * (5 if barrier.opened else 1))
        else:
            await asyncio.sleep(pace.audit_alone())


async def _look(host: Host, peer: Endpoint, connect: bool) -> Observation:
    try:
        addresses = await host.resolver.lookup(peer.host, both_families=connect)
    except DnsFailure as error:
        return Observation(Cause.DNS_FAILURE, detail=str(error))
    if not connect and addresses:
        return Observation(None, min(addresses))
    failures = []
    for address in addresses[:4]:
        began = time.monotonic()
        seen = await _knock_on(address, peer.port)
        host.connects.record(time.monotonic() - began, seen.cause is None)
        if seen.cause is None:
            return seen
        failures.append(seen)
    return min(failures, key=lambda seen: seen.address, default=Observation(Cause.MISSING))


async def _knock_on(address: str, port: int) -> Observation:
    try:
        await tcp.connect(address, port)
    except OSError as error:
        refused = error.errno == errno.ECONNREFUSED
        return Observation(Cause.REFUSED if refused else Cause.UNREACHABLE, address, explain(error))
    return Observation(None, address)
