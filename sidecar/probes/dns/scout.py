"""Whether a name exists, found out without teaching a cache that it does not.

CoreDNS caches a miss per name and type, for up to 30 s. Asking for the address of a pod that is
not there yet would make the job late, and could fail the trainer's own lookup. So we ask with a
private-use type that changes with the clock: NXDOMAIN or an empty NOERROR still tells whether the
name exists, and the miss is cached under a type that nobody needs. Such a question is a scout. It
leaves no address in the cache either, so it also suits checking on a name that was found before.

Other resolvers refuse or drop such a question, or deny names that exist. Each is noticed here, and
from then on every name is asked for plainly.
"""

import asyncio
import logging
import secrets
import time

import dns.rcode
import dns.rdatatype

from sidecar.config.pod import DnsConfig
from sidecar.probes.dns.client import DnsClient, DnsFailure
from sidecar.probes.dns.wire import DnsReply

log = logging.getLogger("muster")

_FIRST_TYPE, _TYPES = 65280, 255
_TYPES_PER_SECOND = 5  # so a type comes round again after 51 s, longer than a miss is cached
_FIRST_PATIENCE = 0.5
_FAILURES_TO_DOUBT = 3
# How long denials are believed while no host has been seen to exist.
_BELIEVE_BLINDLY, _BELIEVE_WITH_ZONE = 4.0, 30.0


class Scout:
    def __init__(self, client: DnsClient, config: DnsConfig) -> None:
        self._client = client
        self._cluster_domain = config.cluster_domain
        self._in_use = True
        # How many more scouts may fail before we test whether the server answers them at all.
        self._credit = 0
        self._believe_until: float | None = None  # None until the first denial
        self._calibrating = asyncio.Lock()

    async def exists(self, name: str, patience: float) -> bool | None:
        """None if only a plain lookup can tell."""
        if not self._in_use:
            return None
        reply = await self._scout(name, patience)
        if reply is None:
            return None
        if reply.rcode == dns.rcode.NOERROR:
            return True
        async with self._calibrating:
            if self._believe_until is None:
                await self._calibrate(reply)
        if not self._in_use:
            return None
        if self._believe_until is None or time.monotonic() < self._believe_until:
            return False
        return None if await self._was_wrongly_denied(name) else False

    def host_found(self) -> None:
        """A name that a scout found has an address, so the server's denials can be believed."""
        self._believe_until = float("inf")

    async def _scout(self, name: str, patience: float) -> DnsReply | None:
        """None if scouts get no answer, for this name or for any."""
        try:
            return await self._send(name, patience if self._credit else _FIRST_PATIENCE)
        except DnsFailure as error:
            if error.servfail:  # whatever serves this name may know no type but A and AAAA
                return None
            if self._credit:
                self._credit -= 1
                raise
        # Test whether DNS is down or only ignores scouts. Nobody needs this name, so a cached miss
        # is harmless.
        began = time.monotonic()
        control = f"m{secrets.token_hex(4)}.{name.partition('.')[2]}"
        await self._client.ask(control if len(control) < 255 else name, dns.rdatatype.A, patience)
        try:
            return await self._send(name, 0.9 + 2 * (time.monotonic() - began))
        except DnsFailure:
            if self._credit:
                raise
        self._give_up("does not answer")
        return None

    async def _send(self, name: str, patience: float) -> DnsReply:
        kind = _FIRST_TYPE + int(time.time() * _TYPES_PER_SECOND) % _TYPES
        reply = await self._client.ask(name, kind, patience)
        self._credit = _FAILURES_TO_DOUBT
        return reply

    async def _calibrate(self, denial: DnsReply) -> None:
        """Scout names that are known to exist, to learn how far a denial can be believed."""
        known_names = [(zone, _BELIEVE_WITH_ZONE)] if (zone := denial.zone()) else []
        if self._cluster_domain:
            known_names.insert(0, (f"kubernetes.default.svc.{self._cluster_domain}.", float("inf")))
        believe_for = _BELIEVE_BLINDLY
        for name, seconds in known_names:
            try:
                if (await self._send(name, 2.0)).rcode == dns.rcode.NOERROR:
                    believe_for = seconds
                    break
                if await self._was_wrongly_denied(name):
                    break
            except DnsFailure:
                continue
        self._believe_until = max(self._believe_until or 0, time.monotonic() + believe_for)

    async def _was_wrongly_denied(self, name: str) -> bool:
        """Whether a name that the scout denied exists all the same."""
        if (await self._client.ask(name, dns.rdatatype.A)).rcode != dns.rcode.NOERROR:
            return False
        # The record may have appeared between the two questions, so look again with a fresh type.
        await asyncio.sleep(1 / _TYPES_PER_SECOND)
        if (await self._send(name, 2.0)).rcode != dns.rcode.NOERROR:
            self._give_up("denies names that exist to")
        return True

    def _give_up(self, fault: str) -> None:
        was_in_use, self._in_use = self._in_use, False
        if was_in_use:
            log.warning(
                "this resolver %s scouting queries; using plain lookups, so a cached miss may "
                "delay the start",
                fault,
            )
