"""gloo training that saves a shard on each rank when asked to stop: `saving_trainer.py DIRECTORY`.

As large trainers do, it only notes SIGTERM. The ranks then agree to stop, draw one more batch from
their DataLoader's worker, save, and leave together. It holds at step 10 until `go` appears.
"""

import hashlib
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

directory = Path(sys.argv[1])
rank, size = int(os.environ["NODE_RANK"]), int(os.environ["NNODES"])
torch.set_num_threads(1)


def start_loader(_):
    if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun signals a worker's whole process group.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


loader = iter(torch.utils.data.DataLoader(range(10**6), num_workers=1, worker_init_fn=start_loader))
asked = []
signal.signal(signal.SIGTERM, lambda *_: asked.append(True))
dist.init_process_group("gloo", rank=rank, world_size=size)
shard = directory / f"shard-{rank}"
step, weights = torch.load(shard) if shard.exists() else (0, torch.zeros(8))
print(f"it resumes at step {step}", flush=True)

while step < 20:
    next(loader)
    votes = torch.tensor([len(asked), step == 10 and not (directory / "go").exists()])
    dist.all_reduce(votes)
    if votes[0]:
        time.sleep(1)
        for _ in range(5):
            next(loader)
        torch.save((step, weights), shard)
        dist.barrier()
        del loader  # Python would wait for ever to end a worker that ignores SIGTERM.
        sys.exit(143)
    if votes[1]:
        (directory / f"holding-{rank}").touch()
        time.sleep(0.05)
        continue
    gradient = torch.randn(8, generator=torch.Generator().manual_seed(step * 100 + rank))
    dist.all_reduce(gradient)
    step, weights = step + 1, weights * 0.9 + gradient

print("weights", hashlib.sha256(repr(weights.tolist()).encode()).hexdigest(), flush=True)
dist.barrier()
dist.destroy_process_group()
del loader
