"""How each framework is launched. The lines come from the manual, so that it is tested."""

import re
from pathlib import Path
from typing import NamedTuple

MANUAL = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
TRAINERS = Path(__file__).with_name("trainers")

# JAX has no launcher. For several workers in a pod, a script gives each a rank of its own.
_JAX_WORKERS = """
pod=$NODE_RANK NNODES=$((NNODES * GPUS))
for each in $(seq 1 $((GPUS - 1))); do
  NODE_RANK=$((pod * GPUS + each)) LOCAL_RANK=$each python train.py &
done
NODE_RANK=$((pod * GPUS)) python train.py && wait $!
"""


def recipe(heading):
    return re.search(rf"### {heading}\n.*?```\w+\n(.*?)```", MANUAL, re.DOTALL)[1]


class Framework(NamedTuple):
    trainer: str
    script: str
    is_torch: bool = True


FRAMEWORKS = {
    "ddp": Framework("train_ddp.py", recipe("torchrun")),
    "trainer": Framework("train_hugging_face.py", recipe("torchrun")),
    "accelerate": Framework("train_hugging_face.py", recipe("accelerate")),
    "lightning": Framework("train_lightning.py", recipe("Lightning")),
    "deepspeed": Framework("train_deepspeed.py", recipe("DeepSpeed")),
    "jax": Framework("train_jax.py", _JAX_WORKERS, is_torch=False),
}
