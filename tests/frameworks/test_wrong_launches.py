"""Two common mistakes with `accelerate launch`, which by itself says nothing about either."""

import pytest

from tests.frameworks.recipes import recipe
from tests.frameworks.training import PATIENCE, prepared
from tests.rig.job import eventually, free_port

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(PATIENCE)]


def test_pods_that_each_train_alone_are_told_so():
    with prepared("accelerate", script="exec accelerate launch train.py") as training:
        training.start("--diagnose")

        eventually(lambda: "trains alone" in training.logs(), 200)

        assert not training.group()["failures"]


def test_the_same_machine_rank_in_every_pod_is_named():
    """Each rank 0 listens on the master port. These pods share a network, so they get one each."""
    script = recipe("accelerate").replace('"$NODE_RANK"', "0")
    script = script.replace("$MASTER_PORT", f"$((NODE_RANK ? {free_port()} : MASTER_PORT))")
    with prepared("accelerate", script=script) as training:
        training.start("--stall-after", 4)

        eventually(lambda: "--machine_rank" in training.logs(), 200)
