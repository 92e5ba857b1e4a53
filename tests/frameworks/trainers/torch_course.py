"""The data and the step that the trainers on torch share."""

import course
import like_nccl
import torch
import torch.distributed as dist

WIDTH = 8


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 20_000

    def __getitem__(self, index):
        course.before_sample(worker())
        tokens = torch.arange(index, index + WIDTH) % 32
        return {"input_ids": tokens, "labels": tokens}


class Regression(torch.nn.Linear):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(WIDTH, WIDTH)

    def forward(self, input_ids, labels):
        return (super().forward(input_ids / 32) - labels / 32).square().mean()


def worker():
    return dist.get_rank() if dist.is_initialized() else 0


def loader():
    return torch.utils.data.DataLoader(Samples(), batch_size=2, num_workers=1)


def before_step(step, model):
    @torch.no_grad()
    def forward():
        tokens = torch.ones(2, WIDTH, dtype=torch.long)
        model(input_ids=tokens, labels=tokens)

    odd_collective = like_nccl.broadcast_alone if course.IS_LIKE_NCCL else dist.barrier
    course.before_step(worker(), step, forward, odd_collective)
    if course.IS_LIKE_NCCL:
        like_nccl.exchange()


def finish(model):
    course.finish(worker(), [parameter.tolist() for parameter in model.parameters()])
