"""Data-parallel training over gloo that hangs or crashes on request: `faulty_trainer.py DIRECTORY`.

It prints each step without flushing, and resumes from its checkpoint. The file `fault-<rank>` names
a fault for that rank, which lasts until the file `mended` appears. It trains up to the step in
`limit`, and there keeps exchanging messages. At step 40 it prints a digest of its weights.
"""

import atexit
import datetime
import hashlib
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

directory = Path(sys.argv[1])
rank = int(os.environ.get("RANK", os.environ["NODE_RANK"]))
size = int(os.environ.get("WORLD_SIZE", os.environ["NNODES"]))


def take_fault(*kinds):
    path = directory / f"fault-{rank}"
    if not path.exists() or (kind := path.read_text()) not in kinds:
        return None
    path.unlink()
    return kind


def read_shard():
    with open(directory / "fifo") as shard:
        shard.read()


def tokenize():
    while not os.access(directory / "mended", os.F_OK):
        sum(number * number for number in range(2000))


def check_loss():
    raise FloatingPointError("the token is hunter2")


class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            if take_fault("stuck loader"):
                read_shard()
            yield 0


def suffer(fault):
    if fault == "stuck read":
        read_shard()
    elif fault == "endless loop":
        tokenize()
    elif fault == "SIGSTOP":
        (directory / "stopped").write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
    elif fault == "skipped collective":
        dist.barrier()
    elif fault == "early exit":
        sys.exit(0)
    elif fault == "dead child":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "exit 42":
        sys.exit(42)
    elif fault == "slow atexit":
        atexit.register(lambda: (dist.destroy_process_group(), time.sleep(2)))
        check_loss()
    elif fault == "slow finally":
        try:
            check_loss()
        finally:
            dist.destroy_process_group()
            time.sleep(2)


def train():
    torch.manual_seed(0)
    model, step = torch.nn.Linear(8, 1), 0
    if (directory / "checkpoint").exists():
        step, weights = torch.load(directory / "checkpoint")
        model.load_state_dict(weights)
    for _ in loader:
        suffer(take_fault(*set(os.environ["FAULTS"].split(",")) - {"stuck loader"}))
        limit = torch.tensor([int((directory / "limit").read_text())])
        dist.all_reduce(limit, dist.ReduceOp.MIN)
        print(f"attempt {os.environ.get('MUSTER_ATTEMPT', 0)} is at step {step}")
        (directory / f"training-{rank}").touch()
        time.sleep(0.1)
        if step >= 40:
            return model
        if step >= limit:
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
            (directory / "draft").replace(directory / "checkpoint")
    return model


torch.set_num_threads(1)
# The loader is forked first, so that it holds none of gloo's connections open.
loader = iter(torch.utils.data.DataLoader(Endless(), num_workers=1))
dist.init_process_group("gloo", rank=rank, world_size=size)
if patience := os.environ.get("COLLECTIVE_TIMEOUT"):
    dist.barrier()
    dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=float(patience)))
weights = repr([parameter.tolist() for parameter in train().parameters()])
print("weights", hashlib.sha256(weights.encode()).hexdigest())
(directory / f"training-{rank}").unlink()
dist.barrier()
dist.destroy_process_group()
