"""The built-in checks of the trainer's container, one to a file.

Each is `async def check(trainer, place) -> Flaw | None`. The waiter gathers what only that
container can see; the network is the pod's, so the sidecar looks at that itself.
"""

from collections.abc import Awaitable, Callable, Iterable

from sidecar.core.messages import Flaw
from sidecar.probes.checks import (
    hostname,
    interface,
    master_address,
    master_port,
    memlock,
    nccl_interface,
    node_count,
    proxy,
    shared_memory,
)
from sidecar.probes.checks.facts import Place, Trainer

__all__ = ["BY_NAME", "BY_ROUTE", "LOCAL", "Place", "Trainer", "run"]

Check = Callable[[Trainer, Place], Awaitable[Flaw | None]]

LOCAL: list[Check] = [
    node_count.check,
    master_port.check,
    interface.check,
    memlock.check,
    shared_memory.check,
]
BY_ROUTE: list[Check] = [nccl_interface.check, proxy.check]
BY_NAME: list[Check] = [master_address.check, hostname.check]


async def run(checks: Iterable[Check], trainer: Trainer, place: Place) -> list[Flaw]:
    return [flaw for check in checks if (flaw := await check(trainer, place))]
