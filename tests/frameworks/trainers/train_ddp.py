"""Plain DistributedDataParallel."""

import course  # isort: skip
import torch
import torch.distributed as dist
import torch_course

dist.init_process_group("gloo")
model = torch_course.Regression()
parallel = torch.nn.parallel.DistributedDataParallel(model)
for step, batch in zip(range(course.STEPS), torch_course.loader(), strict=False):
    torch_course.before_step(step, model)
    model.zero_grad()
    parallel(**batch).backward()
    for parameter in model.parameters():
        parameter.data -= 0.01 * parameter.grad
torch_course.finish(model)
dist.barrier()
dist.destroy_process_group()
