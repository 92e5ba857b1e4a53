"""The files of examples/, with only their images changed."""

from pathlib import Path

import pytest
import yaml

from sidecar import __version__
from tests.cluster.workloads import IMAGE, TRAINER_IMAGE, injected

pytestmark = pytest.mark.cluster

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(namespace, name):
    namespace.allow("baseline")
    text = (EXAMPLES / name).read_text().replace("python:3.12-slim", TRAINER_IMAGE)
    return list(
        yaml.safe_load_all(text.replace(f"registry.example.com/muster:{__version__}", IMAGE))
    )


def test_the_flaky_job_restarts_once_and_completes(namespace):
    namespace.apply(*injected(*example(namespace, "restarts.yaml")))

    namespace.await_job("flaky", "Complete")

    for rank, pod in enumerate(namespace.pods(3)):
        assert f"rank {rank} starts attempt 1" in namespace.output(pod)
        assert "failed first (exit 1)" in namespace.output(pod)
        assert "another waiter" not in namespace.output(pod)


def test_the_job_that_was_gated_by_hand_completes(namespace):
    namespace.apply(*example(namespace, "by-hand.yaml"))

    namespace.await_job("train", "Complete")

    assert all("started" in namespace.output(pod) for pod in namespace.pods(4))
