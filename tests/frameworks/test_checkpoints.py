"""A stop between attempts must not cut a real framework's checkpoint short."""

import sys

import psutil
import pytest

from tests.frameworks.training import PATIENCE, prepared
from tests.rig.job import eventually, free_port
from tests.rig.supervised import Supervised
from tests.rig.training import OFFLINE

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(2 * PATIENCE)]


def test_the_trainer_resumes_from_a_save_during_which_its_peer_died():
    with prepared("trainer", steps=4, save_steps=3, save_seconds=4) as training:
        training.start("--restarts", 1, "--stop-grace", 60)
        eventually((training.directory / "saving").exists, PATIENCE)

        tree = psutil.Process(training.commands[1].popen.pid).children(recursive=True)
        next(each for each in tree if "LOCAL_RANK" in each.environ()).kill()

        assert training.exit_codes() == [0, 0]
        assert [failure["rank"] for failure in training.group()["failures"]] == [1]


SLOW_SAVER = """
import os, signal, sys, time
def save(*_):
    time.sleep(32)
    sys.exit(open(f"{sys.argv[1]}/saved", "w").close())
signal.signal(signal.SIGTERM, save)
open(f"{sys.argv[1]}/training", "w").close()
time.sleep(600)
"""


@pytest.mark.torch
def test_torchrun_lets_a_save_outlast_its_own_30_seconds(make_job):
    job = make_job(1)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python"]
    command = [*torchrun, sys.executable, "-c", SLOW_SAVER, job.directory]
    options = ["--restarts", 1, "--stop-grace", 120, "--master-port", free_port()]
    pods = Supervised(job, *options, script=command)
    pods.env = OFFLINE
    pods.start_all()
    eventually((job.directory / "training").exists, PATIENCE)

    assert pods.evict(0).exit_code() == 143

    assert (job.directory / "saved").exists()
