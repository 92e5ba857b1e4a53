"""The real world, as the loops ask for it: this machine's clocks, DNS and sockets.

The simulator has a machine of its own.
"""

import asyncio
import time
from bisect import bisect_left

from sidecar.config.settings import Settings
from sidecar.messages.wire import Identity
from sidecar.probes import network, tcp
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.peer import PeerProbe

BOUNDS = (0.002, 0.01, 0.05, 0.25, 1.0, 5.0)
_BEAT = 0.5
_LATE = 1.0


class Timings:
    """How long lookups or connections take."""

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)  # One for each bound, and one for anything slower.
        self.seconds = 0.0
        self.failures = 0

    def record(self, seconds: float, succeeded: bool) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds
        self.failures += not succeeded


class Machine:
    def __init__(self, settings: Settings, identity: Identity, born: float) -> None:
        self._roster, self._identity, self._born = settings.roster, identity, born
        self.lookups, self.lag_count = Timings(), 0
        self._beat_due, self._last_lag = time.monotonic() + _BEAT, float("-inf")
        self.resolver = Resolver(settings.pod, self.lookups.record)

    def now(self) -> float:
        """Seconds since this pod's sidecar first started."""
        return time.monotonic() - self._born

    def wall_clock(self) -> float:
        return time.time()

    async def notice_lag(self) -> None:
        while True:
            self._beat_due = time.monotonic() + _BEAT
            await asyncio.sleep(_BEAT)
            if time.monotonic() - self._beat_due > _LATE:
                self.lag_count, self._last_lag = self.lag_count + 1, time.monotonic()

    def lagged_within(self, seconds: float) -> bool:
        """A time-out is not blamed on a peer if this process was running late at the time."""
        now = time.monotonic()
        return now - self._beat_due > _LATE or now - self._last_lag < seconds

    def asker(self, rank: int) -> PeerProbe:
        return PeerProbe(self._identity, rank, self._roster[rank])

    async def look_up(self, name: str, both_families: bool, known: str = "") -> list[str]:
        """Given a `known` address, this may ask only whether the name exists. Raises DnsFailure."""
        if known and (exists := await self.resolver.still_exists(name)) is not None:
            return [known] if exists else []
        return await self.resolver.lookup(name, both_families)

    async def dial(self, address: str, port: int) -> None:
        await tcp.connect(address, port)

    def free_port(self) -> int:
        return network.spare_port()

    def listens(self, port: int) -> bool:
        return network.listens(port)
