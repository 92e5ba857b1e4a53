"""Kinds that need an operator. The test creates what that would, from the injected templates."""

import time

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import STAY, injected, unscheduled, workload
from tests.unit.manifests import operators
from tests.unit.manifests.command import neighbour, trainer_of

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


@pytest.mark.long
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


def test_mpijob(namespace):
    manifest = workload("mpijob", "train-worker-1.train")
    replicas = manifest["spec"]["mpiReplicaSpecs"]
    replicas["Worker"]["replicas"] = 2
    listen = "until [ -e /dev/shm/go ]; do sleep 0.1; done; exec python3 -m http.server 2200"
    trainer_of(replicas["Worker"])["command"] = ["sh", "-c", listen]
    pods, services = operators.mpijob(injected(manifest, "--ssh-port", "2200")[0])
    namespace.apply(*services, *pods)
    namespace.kubectl("wait", "pods", "--selector=role=worker", "--for=condition=Ready")
    namespace.kubectl("exec", "train-worker-1", "--", "touch", "/dev/shm/go")
    namespace.await_present("train-launcher", 1)
    assert not namespace.has_started("train-launcher")

    arrival = time.time()
    namespace.kubectl("exec", "train-worker-0", "--", "touch", "/dev/shm/go")

    assert namespace.start_times(["train-launcher"])[0] > arrival


@pytest.mark.long
def test_volcano(namespace):
    (manifest,) = injected(workload("volcano", "train-master-0.train", **unscheduled()))
    service = {"clusterIP": "None", "selector": {"volcano.sh/job-name": "train"}}
    service = neighbour("Service", "train", service | {"publishNotReadyAddresses": True})

    check_held_until_the_last_pod(namespace, operators.volcano(manifest), [service], 4)


def test_jobset(namespace):
    (manifest,) = injected(workload("jobset", "train-driver-0-0.train", **unscheduled()))

    check_held_until_the_last_pod(namespace, *operators.jobset(manifest), 4)


@pytest.mark.long
def test_trainjob_sized_differently_from_its_runtime(namespace):
    fields = unscheduled() | {"restartPolicy": "Never"}
    (runtime,) = injected(workload("trainingruntime", "llama-node-0-0.llama", **fields))

    jobs, services = operators.jobset(operators.trainjob(runtime, "llama", nodes=3))

    check_held_until_the_last_pod(namespace, jobs, services, 3)
