"""The built-in checks of the trainer's container.

Each is `async def check(trainer, place) -> Flaw | None`. The waiter gathers what only that
container can see; the network is the pod's, so the sidecar looks at that itself.
"""

from collections.abc import Awaitable, Callable, Iterable

from sidecar.messages.wire import Flaw
from sidecar.probes.checks import interfaces, memory, proxy, rendezvous
from sidecar.probes.checks.facts import Place, TrainerFacts

__all__ = ["BY_NAME", "BY_ROUTE", "LOCAL", "Place", "TrainerFacts", "run"]

Check = Callable[[TrainerFacts, Place], Awaitable[Flaw | None]]

LOCAL: list[Check] = [
    rendezvous.check_node_count,
    rendezvous.check_master_port,
    interfaces.check_variables,
    memory.check_lockable,
    memory.check_shared,
]
BY_ROUTE: list[Check] = [interfaces.check_nccl_default, proxy.check]
BY_NAME: list[Check] = [rendezvous.check_master_address, interfaces.check_hostname]


async def run(checks: Iterable[Check], trainer: TrainerFacts, place: Place) -> list[Flaw]:
    return [flaw for check in checks if (flaw := await check(trainer, place))]
