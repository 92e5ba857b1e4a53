"""A trainer with no retries: it adds up the ranks of a gloo group."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist

rank, size = int(os.environ["NODE_RANK"]), int(os.environ["NNODES"])
dist.init_process_group("gloo", rank=rank, world_size=size, timeout=timedelta(seconds=90))
total = torch.tensor([rank + 1])
dist.all_reduce(total)
print(f"total {total.item()}")
dist.destroy_process_group()
