"""RDMA pins its buffers, and fails when the limit on locked memory is small."""

from sidecar.core.messages import Flaw
from sidecar.probes.checks.facts import Place, Trainer


async def check(trainer: Trainer, place: Place) -> Flaw | None:
    if not trainer.has_rdma or trainer.memlock is None or trainer.memlock > 64 << 20:
        return None
    what = f"memlock is {trainer.memlock >> 10:,} KiB beside RDMA devices"
    return Flaw("memlock", what, "add the IPC_LOCK capability, or raise the runtime's LimitMEMLOCK")
