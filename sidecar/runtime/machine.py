"""The real world, as the loops ask for it: this machine's clocks, DNS and sockets."""

import time

from sidecar.config.settings import Settings
from sidecar.messages.wire import Identity
from sidecar.probes import network, tcp
from sidecar.probes.dns.resolver import Resolver
from sidecar.probes.peer import PeerProbe
from sidecar.runtime.delays import LagDetector, Timings


class Machine:
    def __init__(self, settings: Settings, identity: Identity, born: float) -> None:
        self._roster, self._identity, self._born = settings.roster, identity, born
        self.lookups, self.lag = Timings(), LagDetector()
        self.resolver = Resolver(settings.pod, self.lookups.record)

    def now(self) -> float:
        return time.monotonic() - self._born

    def wall_clock(self) -> float:
        return time.time()

    def lagged_within(self, seconds: float) -> bool:
        return self.lag.lagged_within(seconds)

    def asker(self, rank: int) -> PeerProbe:
        return PeerProbe(self._identity, rank, self._roster[rank])

    async def look_up(self, name: str, both_families: bool, known: str = "") -> list[str]:
        if known and (exists := await self.resolver.still_exists(name)) is not None:
            return [known] if exists else []
        return await self.resolver.lookup(name, both_families)

    async def dial(self, address: str, port: int) -> None:
        await tcp.connect(address, port)

    def free_port(self) -> int:
        return network.spare_port()

    def listens(self, port: int) -> bool:
        return network.listens(port)
