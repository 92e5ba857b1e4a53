"""Checks of the memory that the trainer may share or lock."""

from sidecar.messages.wire import Flaw
from sidecar.probes.checks.facts import Place, TrainerFacts


async def check_shared(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """NCCL and data loaders outgrow the 64 MiB of /dev/shm that a container gets by default."""
    if not trainer.shm_bytes or trainer.shm_bytes > 64 << 20:
        return None
    what = f"/dev/shm is {trainer.shm_bytes / (1 << 20):.0f} MiB"
    return Flaw("shm", what, "mount an emptyDir with medium: Memory there")


async def check_lockable(trainer: TrainerFacts, place: Place) -> Flaw | None:
    """RDMA pins its buffers, and fails when the limit on locked memory is small."""
    if not trainer.has_rdma or trainer.memlock is None or trainer.memlock > 64 << 20:
        return None
    what = f"memlock is {trainer.memlock >> 10:,} KiB beside RDMA devices"
    return Flaw("memlock", what, "add the IPC_LOCK capability, or raise the runtime's LimitMEMLOCK")
