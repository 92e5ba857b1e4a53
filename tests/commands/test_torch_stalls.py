"""Hangs and crashes in real gloo training. `make bench-stalls` runs every fault on every rank."""

import sys

import pytest

from tests.rig.faulty_training import STALL_AFTER, FaultyTraining
from tests.rig.job import free_port
from tests.rig.supervised import Supervised
from tests.rig.training import OFFLINE

pytestmark = [pytest.mark.torch, pytest.mark.timeout(400)]

WATCHED = ["--stall-after", STALL_AFTER]
ONE_IS_SLOW = """
import os, time, torch, torch.distributed as dist
rank = int(os.environ["NODE_RANK"])
dist.init_process_group("gloo", rank=rank, world_size=2)
while True:
    time.sleep(0.7 if rank else 0.07)
    dist.all_reduce(torch.ones(1))
"""


def test_a_rank_that_takes_ten_times_as_long_is_named_and_its_stack_can_be_seen(make_job):
    options = ["--stall-after", 3, "--master-port", free_port()]
    pods = Supervised(make_job(2), *options, script=[sys.executable, "-c", ONE_IS_SLOW])
    pods.env = OFFLINE
    leader = pods.start_all().sidecars[0].up()

    assert leader.says("rank 1 on node gpu-1 is slow: the others wait for it", 300)
    group = leader.get("/peers").json
    assert (group["waiting"]["ranks"], group["stall"]) == ([1], None)
    status = pods.job.muster("status", "--stacks", "--url", leader.url)
    assert status.exit_code() == 0
    assert "<module> (<string>" in status.log


def test_restarts_for_a_stall_and_a_crash_under_torchrun_give_the_same_weights(make_job):
    expected = FaultyTraining(make_job(4), "--diagnose").final_weights()
    options = [*WATCHED, "--on-stall", "restart", "--restarts", 2]
    training = FaultyTraining(make_job(2), *options, torchrun=True)

    training.train_to(7)
    training.start_fault("stuck read", 3)
    training.train_to(13, attempt=1)
    training.start_fault("slow finally", 0)
    training.train_to(13, attempt=2)

    stall, crash = training.group()["failures"]
    assert "rank 1 on node gpu-1 was the cause (stalled: " in stall["what"]
    assert "its worker 3 is idle in read_shard" in stall["what"]
    assert crash["rank"] == 0
    assert "FloatingPointError in check_loss" in crash["what"]
    assert "hunter2" not in str(training.group(1))
    assert training.final_weights() == expected


def test_a_peer_that_times_out_is_not_blamed(make_job):
    env = {"COLLECTIVE_TIMEOUT": "3"}
    training = FaultyTraining(make_job(4), "--diagnose", "--restarts", 0, env=env)
    training.train_to(0)

    training.start_fault("stuck read", 2)
    failure, _ = training.finding()

    assert failure["rank"] == 2
    assert "is in read_shard" in failure["what"]


def test_a_fatal_exit_code_of_a_torchrun_worker_ends_the_job(make_job):
    options = ["--diagnose", "--restarts", 5, "--fatal-exit-codes", 42]
    training = FaultyTraining(make_job(2), *options, torchrun=True)
    training.train_to(0)

    training.start_fault("exit 42", 2)

    assert [waiter.exit_code(60) for waiter in training.waiters] == [125, 42]
    assert "(exit 42, worker 2)" in training.waiters[0].log
