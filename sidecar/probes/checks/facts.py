"""What a check is given."""

import ipaddress
from dataclasses import dataclass, field
from typing import NamedTuple

from sidecar.config.settings import Settings
from sidecar.probes.dns.resolver import Resolver


@dataclass(frozen=True)
class Trainer:
    """As its waiter found it. None is unknown, or for `memlock` unlimited."""

    shm_bytes: int | None = None
    memlock: int | None = None
    has_rdma: bool = False
    hostname: str = ""
    variables: dict[str, str] = field(default_factory=dict)

    def setting(self, name: str) -> tuple[str, str]:
        """The variable that torchrun would go by, and its value."""
        name = f"PET_{name}" if self.variables.get(f"PET_{name}") else name
        return name, self.variables.get(name, "").strip()


class Place(NamedTuple):
    settings: Settings
    resolver: Resolver
    peer_address: str = ""  # of any peer, once one is found

    @property
    def spans_hosts(self) -> bool:
        return (
            self.settings.size > 1
            and bool(self.peer_address)
            and not is_loopback(self.peer_address)
        )


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
