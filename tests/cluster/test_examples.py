"""The example that the quickstart does not run."""

import pytest

from tests.cluster.examples import example

pytestmark = pytest.mark.cluster


def test_the_job_that_was_gated_by_hand_completes(namespace):
    namespace.allow("baseline")
    namespace.apply(*example("by-hand.yaml"))

    namespace.await_job("train", "Complete")

    assert all("started" in namespace.output(pod) for pod in namespace.pods(4))
