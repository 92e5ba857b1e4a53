import sys
import time

import pytest

from tests.rig.job import free_port
from tests.rig.training import OFFLINE

TRAINER = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print("total", total.item(), flush=True)
dist.destroy_process_group()
"""


@pytest.mark.torch
@pytest.mark.timeout(300)
@pytest.mark.parametrize("order", [(2, 1, 0), (0, 2, 1)], ids=["leader last", "leader first"])
def test_three_nodes_started_seconds_apart_finish_an_all_reduce(make_job, tmp_path, order):
    """torchrun is given no address, rank or size, and no restarts."""
    job, port = make_job(3), free_port()
    (tmp_path / "train.py").write_text(TRAINER)
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--max-restarts=0",
        tmp_path / "train.py",
    ]

    trainers = []
    for rank in order:
        time.sleep(2 if trainers else 0)
        assert not any("released" in trainer.log for trainer in trainers)
        state = job.state_dir(rank)
        job.start(rank, "--state-dir", state, "--needs-waiter", "--master-port", port).up()
        trainers.append(
            job.run([sys.executable, state / "muster-wait.py", "--", *torchrun], OFFLINE)
        )

    assert [trainer.exit_code(200) for trainer in trainers] == [0, 0, 0]
    assert all("total 6" in trainer.log for trainer in trainers)
