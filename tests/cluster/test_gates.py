"""Each gate on a real kubelet."""

import time

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import (
    IMAGE,
    STAY,
    injected,
    job_of,
    unscheduled,
    workload,
)
from tests.unit.manifests.command import pod_spec

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("gate", ["probe", "init", pytest.param("exec", marks=pytest.mark.long)])
def test_the_gate_holds_the_trainers_for_a_late_pod_and_the_job_completes(namespace, gate):
    namespace.apply(*injected(job_of(3, **unscheduled()), "--gate", gate))
    *early, late = pods = namespace.pods(3)
    namespace.schedule(*early)
    namespace.await_present(early[0], 2)
    time.sleep(2)
    assert not any(map(namespace.has_started, early))

    arrival = time.time()
    namespace.schedule(late)

    namespace.await_job("train", "Complete")
    assert min(namespace.start_times(pods)) > arrival
    assert ("rank 2 of 3" in namespace.output(pods[2])) == (gate == "exec")


def test_without_a_gate_the_trainer_starts_and_the_sidecar_reports(namespace):
    job = workload("job", then=STAY, **unscheduled())
    namespace.apply(*injected(job, "--gate", "none"))
    leader = namespace.pods(4)[0]

    namespace.schedule(leader)

    until(lambda: namespace.has_started(leader), "the trainer to start")
    namespace.await_present(leader, 1)


def test_muster_run_gates_a_job_that_has_no_sidecar(namespace):
    job = workload("job", subdomain="muster-train", **unscheduled())
    _, service = injected(job)
    job["spec"] |= {"completions": 2, "parallelism": 2}
    job["spec"]["template"]["metadata"] = {"labels": service["spec"]["selector"]}
    (trainer,) = pod_spec(job)["containers"]
    run = ["muster", "run", "--peers", "train-{0..1}.muster-train", "--"]
    trainer |= {"image": IMAGE, "command": run + trainer["command"]}
    namespace.apply(service, job)
    early, late = pods = namespace.pods(2)
    namespace.schedule(early)
    namespace.await_present(early, 1)

    arrival = time.time()
    namespace.schedule(late)

    namespace.await_job("train", "Complete")
    assert min(namespace.start_times(pods)) > arrival
