"""The short form of `matrix.py`. It also runs each recipe of the manual."""

import time

import pytest

from tests.frameworks.faults import STALL_AFTER, suffer
from tests.frameworks.training import PATIENCE, prepared
from tests.rig.job import eventually

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(PATIENCE)]


@pytest.mark.parametrize(
    ("framework", "pods", "workers", "like_nccl", "faults"),
    [
        ("ddp", 2, 2, True, {"stuck rank": 1, "stuck loader": 2, "watchdog": 3}),
        ("accelerate", 2, 1, False, {"stuck loader": 0, "dead loader": 1}),
        ("lightning", 2, 2, False, {"stuck rank": 0, "mismatch": 3}),
        ("deepspeed", 2, 1, False, {"stuck rank": 1, "segfault": 0}),
    ],
)
def test_the_true_rank_is_named_with_its_place(framework, pods, workers, like_nccl, faults):
    with prepared(framework, pods, workers, like_nccl="yes" * like_nccl) as training:
        training.start("--stall-after", STALL_AFTER)

        for fault, worker in faults.items():
            result = suffer(training, fault, worker, like_nccl)

            assert (result.verdict, result.has_words) == ("true", True), (fault, result.lines)
            assert "hunter2" not in str(training.group())


def test_a_jax_exception_restarts_the_group_long_before_its_exit_handler_gives_up():
    """JAX waits there for 300 s. `python -m tests.frameworks.jax_restart` takes the time."""
    with prepared("jax") as training:
        training.start("--diagnose", "--restarts", 1, "--stop-grace", 3).train()

        training.start_fault("exception", 1)
        eventually(lambda: time.sleep(0.2) or min(training.steps(attempt=1)) >= 1, 120)

        (failure,) = training.group()["failures"]
        assert (failure["rank"], failure["named"]) == (1, True)
        assert "FloatingPointError in check_loss" in failure["what"]
