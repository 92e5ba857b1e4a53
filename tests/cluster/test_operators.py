"""Kinds that need an operator. The test creates what that would, from the injected templates."""

import time

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import STAY, injected, unscheduled, workload
from tests.unit.manifests import operators

pytestmark = pytest.mark.cluster


def check_held_until_the_last_pod(namespace, objects, services, count):
    """The leader's name sorts first."""
    namespace.apply(*services, *objects)
    *early, late = pods = namespace.pods(count)
    namespace.schedule(*early)
    namespace.await_present(early[0], count - 1)
    assert not any(map(namespace.has_started, early))

    arrival = time.time()
    namespace.schedule(late)

    assert min(namespace.start_times(pods)) > arrival


def test_leaderworkerset(namespace):
    (manifest,) = injected(workload("leaderworkerset", "train-1.train", STAY, **unscheduled()))
    manifest["metadata"]["namespace"] = namespace.name

    check_held_until_the_last_pod(namespace, *operators.leaderworkerset(manifest, group=1), 4)


def test_pytorchjob(namespace):
    (manifest,) = injected(workload("pytorchjob", "train-master-0", STAY))
    (master, *workers, late), services = operators.pytorchjob(manifest)
    # The operator's own lookup loop would cache a miss, so give it a master to find.
    namespace.apply(*services, master)
    namespace.kubectl("wait", "pod/train-master-0", "--for=condition=Ready", "--timeout=120s")
    namespace.apply(*workers)
    namespace.await_present("train-master-0", 3)
    assert not any(map(namespace.has_started, namespace.pods(3)))

    arrival = time.time()
    namespace.apply(late)

    assert min(namespace.start_times(namespace.pods(4))) > arrival
    assert "rank 3 of 4" in until(lambda: namespace.output("train-worker-2"), "its output")


def test_jobset(namespace):
    (manifest,) = injected(workload("jobset", "train-driver-0-0.train", **unscheduled()))

    check_held_until_the_last_pod(namespace, *operators.jobset(manifest), 4)


def test_trainjob_sized_differently_from_its_runtime(namespace):
    fields = unscheduled() | {"restartPolicy": "Never"}
    (runtime,) = injected(workload("trainingruntime", "llama-node-0-0.llama", **fields))

    jobs, services = operators.jobset(operators.trainjob(runtime, "llama", nodes=3))

    check_held_until_the_last_pod(namespace, jobs, services, 3)
