"""What the loops need of the world. A sidecar gives the real one, the simulator its own."""

from typing import Protocol

from sidecar.core.participant import Participant
from sidecar.core.presence import Observation
from sidecar.runtime.watch.delays import Timings
from sidecar.runtime.watch.intervals import Intervals, RateLimit


class Asker(Protocol):
    """Asks one rank, at whichever address."""

    async def ask(
        self, address: str, query: str, patience: float, padding: int = 0
    ) -> Observation: ...

    async def hang_up(self) -> None: ...


class Outside(Protocol):
    def now(self) -> float:
        """Seconds since this pod's sidecar first started."""

    def wall_clock(self) -> float: ...

    def lagged_within(self, seconds: float) -> bool: ...

    def asker(self, rank: int) -> Asker: ...

    async def look_up(self, name: str, both_families: bool, known: str = "") -> list[str]:
        """The addresses of `name`. Raises DnsFailure.

        Given a `known` address, this may ask only whether the name exists, and return that address.
        """

    async def dial(self, address: str, port: int) -> None:
        """Raises OSError."""

    def free_port(self) -> int: ...

    def listens(self, port: int) -> bool: ...


class Host(Protocol):
    """What a loop needs of the sidecar that runs it."""

    participant: Participant
    outside: Outside
    intervals: Intervals
    connects: Timings
    eager_limit: RateLimit  # Limits the looks that callers can cause, for all peers together.

    def observe(self, rank: int, seen: Observation) -> None: ...

    def settle(self) -> None: ...
