"""NCCL and data loaders outgrow the 64 MiB of /dev/shm that a container gets by default."""

from sidecar.core.messages import Flaw
from sidecar.probes.checks.facts import Place, Trainer


async def check(trainer: Trainer, place: Place) -> Flaw | None:
    if not trainer.shm_bytes or trainer.shm_bytes > 64 << 20:
        return None
    what = f"/dev/shm is {trainer.shm_bytes / (1 << 20):.0f} MiB"
    return Flaw("shm", what, "mount an emptyDir with medium: Memory there")
