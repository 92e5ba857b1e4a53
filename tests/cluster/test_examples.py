"""The files of examples/, with only their images changed."""

import pytest

from tests.cluster.examples import example
from tests.cluster.workloads import injected

pytestmark = pytest.mark.cluster


@pytest.fixture(autouse=True)
def as_root(namespace):
    namespace.allow("baseline")


def test_the_flaky_job_restarts_once_and_completes(namespace):
    namespace.apply(*injected(example("restarts.yaml")))

    namespace.await_job("flaky", "Complete")

    for rank, pod in enumerate(namespace.pods(3)):
        assert f"rank {rank} starts attempt 1" in namespace.output(pod)
        assert "failed first (exit 1)" in namespace.output(pod)
        assert "another waiter" not in namespace.output(pod)


def test_the_job_that_was_gated_by_hand_completes(namespace):
    namespace.apply(*example("by-hand.yaml"))

    namespace.await_job("train", "Complete")

    assert all("started" in namespace.output(pod) for pod in namespace.pods(4))
