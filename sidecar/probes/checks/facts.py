"""What a check is given."""

import ipaddress
from dataclasses import dataclass, field
from typing import NamedTuple

from sidecar.config.settings import Settings
from sidecar.probes.dns.resolver import Resolver


@dataclass(frozen=True)
class TrainerFacts:
    """The trainer's container, as its waiter found it. None means unknown or unlimited."""

    shm_bytes: int | None = None
    memlock: int | None = None
    has_rdma: bool = False
    hostname: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    proxies: tuple[str, ...] = ()  # the names of the proxy variables that are set
    no_proxy: dict[str, str] = field(default_factory=dict)  # each list of exceptions, by its name

    def setting(self, name: str) -> tuple[str, str]:
        """The variable that torchrun would go by, and its value."""
        name = f"PET_{name}" if self.variables.get(f"PET_{name}") else name
        return name, self.variables.get(name, "").strip()


class Place(NamedTuple):
    settings: Settings
    resolver: Resolver
    peer_addresses: tuple[str, ...] = ()  # of a few other pods, once they are found

    @property
    def spans_hosts(self) -> bool:
        return not all(map(is_loopback, self.peer_addresses))


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
