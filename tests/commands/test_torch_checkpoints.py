"""One pod of a real torch job is told to stop. Muster must lose no checkpoint, and then resume."""

import re
import sys
from pathlib import Path

import psutil
import pytest

from tests.rig.job import eventually, free_port
from tests.rig.supervised import Supervised
from tests.rig.training import OFFLINE

pytestmark = [pytest.mark.torch, pytest.mark.timeout(400)]

SIZE = 3
TRAINER = Path(__file__).parents[1] / "rig" / "saving_trainer.py"
LAUNCHERS = {
    "directly": [sys.executable],
    "behind bash": ["bash", "-c", '"$@"; exit', "bash", sys.executable],
    "torchrun": [sys.executable, "-m", "torch.distributed.run"],
}


def count(job, pattern):
    return len(list(job.directory.glob(pattern)))


def start_bare(job, launcher):
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "NNODES": SIZE}
    pods = []
    for rank in range(SIZE):
        env = {name: str(value) for name, value in (group | {"NODE_RANK": rank}).items()}
        env |= {f"PET_{name}": value for name, value in env.items()}
        pods.append(job.run([*launcher, TRAINER, job.directory], env | OFFLINE))
    return pods


def digests(processes):
    assert [each.exit_code(120) for each in processes] == [0] * SIZE
    return {re.search(r"weights (\w{64})", each.log)[1] for each in processes}


def shards_saved_without_muster(job, launcher):
    pods = start_bare(job, launcher)
    eventually(lambda: count(job, "holding-*") == SIZE, 180)
    first = psutil.Process(pods[1].popen.pid)
    others = first.children(recursive=True)
    first.terminate()
    pods[1].exit_code(60)
    for process in filter(psutil.Process.is_running, others):
        process.kill()  # A container ends with its first process.
    for pod in pods:
        pod.exit_code(60)
    return count(job, "shard-*")


@pytest.mark.parametrize("how", LAUNCHERS)
def test_every_rank_saves_and_the_job_resumes(make_job, how):
    bare = shards_saved_without_muster(make_job(SIZE), LAUNCHERS[how])
    job = make_job(SIZE)
    command = [*LAUNCHERS[how], TRAINER, job.directory]
    pods = Supervised(job, "--restarts", 1, "--master-port", free_port(), script=command)
    pods.env = OFFLINE
    pods.start_all()
    eventually(lambda: count(job, "holding-*") == SIZE, 180)

    assert pods.evict(1).exit_code(60) == 143
    (job.directory / "go").touch()
    pods.start(1)

    assert len(digests(pods.waiters.values())) == 1
    print(f"{bare} shards were saved without Muster, and {count(job, 'shard-*')} with it")
    assert bare <= count(job, "shard-*") == SIZE
    assert all("it resumes at step 10" in waiter.log for waiter in pods.waiters.values())
