"""DeepSpeed with ZeRO stage 2."""

import course  # isort: skip
import deepspeed
import torch
import torch_course

# It would compile this extension at every start, and exchange through one machine's memory.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

model = torch_course.Regression()
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.Adam(model.parameters()),
    config={
        "train_micro_batch_size_per_gpu": 2,
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 999, "allgather_bucket_size": 1000},
    },
)
for step, batch in zip(range(course.STEPS), torch_course.loader(), strict=False):
    torch_course.before_step(step, model)
    engine.backward(engine(**batch))
    engine.step()
torch_course.finish(model)
deepspeed.comm.barrier()
deepspeed.comm.destroy_process_group()
