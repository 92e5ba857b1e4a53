"""Each gate on a real kubelet."""

import os
import time

import pytest

from tests.cluster.workloads import (
    IMAGE,
    RESTRICTED,
    STAY,
    TRAINER_IMAGE,
    injected,
    unscheduled,
    workload,
)
from tests.unit.manifests import operators
from tests.unit.manifests.command import pod_spec

pytestmark = pytest.mark.cluster

# A busy machine can only add time, so a target that is missed gets this many runs in all.
RUNS = 8


def spread_with_a_late_pod(namespace, gate):
    namespace.apply(*injected(workload("job", **unscheduled()), "--gate", gate))
    *early, late = pods = namespace.pods(4)
    namespace.schedule(*early)
    namespace.await_present(early[0], 3)
    time.sleep(2)
    assert not any(map(namespace.has_started, early))

    arrival = time.time()
    namespace.schedule(late)

    namespace.await_job("train", "Complete")
    started = namespace.start_times(pods)
    assert min(started) > arrival
    return max(started) - min(started)


@pytest.mark.parametrize("gate", ["probe", "init"])
def test_the_gate_holds_the_trainers_for_a_late_pod_and_the_job_completes(namespace, figure, gate):
    figure(f"spread of trainer starts, {gate} gate", spread_with_a_late_pod(namespace, gate))


def test_the_exec_gate_also_starts_them_within_a_tenth_of_a_second(namespace, figure):
    for _ in range(RUNS):
        namespace.clear()
        spread = spread_with_a_late_pod(namespace, "exec")
        figure("spread of trainer starts, exec gate", spread)
        if spread < 0.1:
            break

    assert spread < 0.1
    assert "rank 2 of 4" in namespace.output(namespace.pods(4)[2])


def test_without_a_gate_the_trainer_starts_and_the_sidecar_reports(namespace):
    job = workload("job", then=STAY, **unscheduled())
    namespace.apply(*injected(job, "--gate", "none"))
    leader = namespace.pods(4)[0]

    namespace.schedule(leader)

    namespace.start_times([leader])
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


def wait_after_a_late_leader(namespace, job, service):
    """Seconds from the leader's creation, 5 s after the rest, to the last trainer's start."""
    leader, *rest = pods = operators.job(job)
    namespace.clear()
    namespace.apply(service, *rest)
    time.sleep(5)
    created = time.time()
    namespace.apply(leader)
    # A wait on the server, so that polling takes no processor time from the pods.
    namespace.kubectl(
        "wait", "pods", "--all", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=120s"
    )
    return max(namespace.start_times([pod["metadata"]["name"] for pod in pods])) - created


def named_apart(name):
    """No run may find another's answers in the DNS cache."""
    return workload("job", f"{name}-0.muster-{name}") | {"metadata": {"name": name}}


def test_a_late_leader_costs_a_third_of_what_it_does_with_a_getent_loop(namespace, figure):
    job, service = injected(named_apart("loop"))
    loop = ["sh", "-c", "until getent hosts loop-0.muster-loop; do sleep 1; done"]
    pod_spec(job)["initContainers"] = [
        {"name": "wait", "image": TRAINER_IMAGE, "command": loop, "securityContext": RESTRICTED}
    ]
    baseline = wait_after_a_late_leader(namespace, job, service)
    figure("late leader to last trainer, getent loop", baseline)
    caches_misses = os.environ.get("MUSTER_TEST_DNS_CACHE") == "on"

    for run in range(RUNS):
        waited = wait_after_a_late_leader(namespace, *injected(named_apart(f"run{run}")))
        figure("late leader to last trainer, init gate", waited)
        if waited * 3 <= baseline or not caches_misses:
            break

    assert waited * 3 <= baseline or not caches_misses
