"""Data-parallel training over gloo that resumes from its checkpoint: `trainer.py DIRECTORY`.

It trains up to the step in the file `limit`, and there keeps exchanging messages. A file
`fault-<rank>` makes that rank raise or die. At step 40 it prints a digest of its weights.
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
torch.set_num_threads(1)
rank = int(os.environ.get("RANK", os.environ["NODE_RANK"]))
dist.init_process_group("gloo", rank=rank, world_size=int(os.environ["NNODES"]))
torch.manual_seed(0)
model = torch.nn.Linear(8, 1)
checkpoint, step = directory / "checkpoint", 0
if checkpoint.exists():
    step, weights = torch.load(checkpoint)
    model.load_state_dict(weights)
attempt, said = os.environ["MUSTER_ATTEMPT"], None
print(f"attempt {attempt} resumes at step {step}", flush=True)

while step < 40:
    if (fault := directory / f"fault-{rank}").exists():
        how = fault.read_text()
        fault.unlink()
        if how == "SIGKILL":
            os.kill(os.getpid(), signal.SIGKILL)
        raise RuntimeError("a bad batch")
    limit = torch.tensor([int((directory / "limit").read_text())])
    dist.all_reduce(limit, dist.ReduceOp.MIN)
    if step >= limit:
        if said != step:
            print(f"attempt {attempt} holds at step {(said := step)}", flush=True)
        time.sleep(0.02)
        continue
    batch = torch.randn(16, 8, generator=torch.Generator().manual_seed(step * 100 + rank))
    model.zero_grad()
    (model(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
        parameter.data -= 0.01 * parameter.grad
    step += 1
    if step % 5 == 0 and rank == 0:
        torch.save((step, model.state_dict()), directory / "draft")
        (directory / "draft").replace(checkpoint)

weights = repr([parameter.tolist() for parameter in model.parameters()])
print("weights", hashlib.sha256(weights.encode()).hexdigest(), flush=True)
dist.barrier()
dist.destroy_process_group()
