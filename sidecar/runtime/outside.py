"""What the loops need of the world. A sidecar gives the real one, the simulator its own."""

from typing import Protocol

from sidecar.messages.observation import Observation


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
