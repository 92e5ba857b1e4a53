"""The checks of a link between two sidecars: full-size packets, and ports besides their own."""

from typing import Protocol

from sidecar.messages.observation import Observation


class Ask(Protocol):
    async def __call__(
        self, address: str, padding: int = 0, patience: float = 0
    ) -> Observation: ...
