import contextlib

import pytest

from tests.rig.dns_server import DnsServer
from tests.rig.job import Job
from tests.rig.training import Training

pytestmark = [pytest.mark.torch, pytest.mark.timeout(500)]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with (
        contextlib.closing(DnsServer()) as dns,
        contextlib.closing(Job(3, dns, tmp_path_factory.mktemp("job"), forks=True)) as job,
    ):
        return Training(job, under_torchrun=False).final_weights()


@pytest.mark.parametrize("under_torchrun", [False, True], ids=["plain", "torchrun"])
def test_training_survives_each_kind_of_crash_and_ends_with_the_same_weights(
    dns, tmp_path, undisturbed, under_torchrun
):
    crashes = [(7, "exception", 1), (13, "SIGKILL", 2), (22, "loss", 1), (28, "loss", 0)]
    with contextlib.closing(Job(3, dns, tmp_path / "job", forks=True)) as job:
        training = Training(job, under_torchrun)

        for step, how, rank in crashes:
            training.train_to(step)
            training.crash(how, rank)

        assert training.final_weights() == undisturbed
        assert "attempt 4 resumes at step 25" in training.pods.waiters[2].log
