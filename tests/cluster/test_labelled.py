"""The same Job in a namespace with the label and in one without.

The label must cost a Job nothing, beyond the time that the kubelet takes to start and stop a gate.
The runs are timed and one of them fills a node, so nothing else may use the cluster meanwhile.
"""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from sidecar.manifests.read import quantity
from tests.cluster.injector import installed, is_gated, preview
from tests.cluster.namespace import Namespace, until
from tests.cluster.workloads import MOST_SECONDS_LATER, SECONDS_FOR_A_GATE, workload
from tests.unit.manifests.command import neighbour, pod_spec, trainer_of

pytestmark = [pytest.mark.cluster, pytest.mark.alone]

# An image whose only file is /busybox.
BUSYBOX_IMAGE = os.environ.get("MUSTER_TEST_BUSYBOX_IMAGE", "")

# Each of two pods waits for the other, so both must be on the node at the same time.
MEET = """
import os, socket
if os.environ["JOB_COMPLETION_INDEX"] == "0":
    socket.create_server(("127.0.0.1", 29511)).accept()
else:
    socket.create_connection(("127.0.0.1", 29511))
"""


class Twins(NamedTuple):
    labelled: Namespace
    plain: Namespace


class Run(NamedTuple):
    is_gated: bool
    seconds: float


@pytest.fixture(scope="module")
def release():
    with installed(replicas=1) as made:
        yield made


@pytest.fixture
def twins(release, namespace, bare):
    release.cover(bare)
    release.cover(namespace, "muster/inject=true")
    until(lambda: is_gated(preview(namespace, group())), "the injector to answer")
    return Twins(namespace, bare)


def tasks(count, script="true", **spec):
    """An Indexed Job whose pods have nothing to do with each other."""
    job = workload("job")
    job["spec"] |= {"completions": count, "parallelism": count, **spec}
    trainer_of(job).update(command=["sh", "-c", script], resources={})
    return job


def group(has_evidence=True, **trainer):
    job = tasks(2)
    trainer_of(job).update(env=[{"name": "NNODES", "value": "2"}] * has_evidence, **trainer)
    return job


gated_or_not = pytest.mark.parametrize(
    "gated", [pytest.param(False, marks=pytest.mark.long), True], ids=["tasks", "a group"]
)


def run(namespace, *objects):
    """Times the one Job that comes of the objects, from its creation to its completion."""
    namespace.apply(*objects)
    if objects[-1]["kind"] == "CronJob":
        # Its controller makes up for a missed run at once, so the test need not wait for the clock.
        missed = json.dumps({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}})
        namespace.kubectl(
            "patch", "cronjob/train", "--subresource=status", "--type=merge", "--patch", missed
        )
    began = time.monotonic()
    (job,) = until(lambda: namespace.get("jobs")["items"], "a Job")
    namespace.await_job(job["metadata"]["name"], "Complete")
    return Run(is_gated(job), round(time.monotonic() - began, 1))


def run_together(twins, *objects):
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(lambda namespace: run(namespace, *objects), twins))


def check(runs, gated):
    labelled, plain = runs
    print(f"labelled: {labelled}; not labelled: {plain}")
    assert (labelled.is_gated, plain.is_gated) == (gated, False)
    assert labelled.seconds <= plain.seconds + SECONDS_FOR_A_GATE * gated + MOST_SECONDS_LATER


@pytest.mark.long
def test_a_sweep_in_which_one_task_is_retried(twins):
    sweep = tasks(3, 'test "$JOB_COMPLETION_INDEX-$FAILURES" != 1-0', backoffLimitPerIndex=1)
    del sweep["spec"]["backoffLimit"]
    path = "metadata.annotations['batch.kubernetes.io/job-index-failure-count']"
    trainer_of(sweep)["env"] = [
        {"name": "FAILURES", "valueFrom": {"fieldRef": {"fieldPath": path}}}
    ]

    check(run_together(twins, sweep), gated=False)

    assert [each.get("job", "train")["status"]["failed"] for each in twins] == [1, 1]


def test_tasks_that_run_in_waves_under_a_quota(twins):
    for namespace in twins:
        namespace.apply(neighbour("ResourceQuota", "quota", {"hard": {"pods": "2"}}))
        until(lambda each=namespace: each.get("quota", "quota")["status"], "the quota to count")

    check(run_together(twins, tasks(4)), gated=False)


@gated_or_not
def test_a_cronjob(twins, gated):
    spec = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": group(gated)["spec"]}}

    check(run_together(twins, group() | {"kind": "CronJob", "spec": spec}), gated)


@pytest.mark.skipif(not BUSYBOX_IMAGE, reason="set MUSTER_TEST_BUSYBOX_IMAGE")
@pytest.mark.long
@gated_or_not
def test_an_image_with_no_shell(twins, gated):
    job = group(gated, image=BUSYBOX_IMAGE, command=["/busybox", "true"])

    check(run_together(twins, job), gated)


@gated_or_not
def test_pods_that_exactly_fill_their_node(twins, gated):
    nodes = twins.plain.get("nodes", "--field-selector=spec.unschedulable=false")["items"]
    node = nodes[0]["metadata"]
    selector = f"--field-selector=spec.nodeName={node['name']},status.phase=Running"
    pods = twins.plain.get("pods", "--all-namespaces", selector)["items"]
    requests = [c["resources"].get("requests", {}) for p in pods for c in p["spec"]["containers"]]

    def half_of_the_rest(resource, parts):
        used = sum(quantity.parse(each.get(resource, "0")) for each in requests)
        return (quantity.parse(nodes[0]["status"]["allocatable"][resource]) - used) * parts // 2

    halves = {"cpu": f"{half_of_the_rest('cpu', 1000)}m", "memory": half_of_the_rest("memory", 1)}
    job = group(gated, resources={"requests": halves})
    pod_spec(job)["nodeSelector"] = {"kubernetes.io/hostname": node["name"]}

    check([run(namespace, job) for namespace in twins], gated)


@pytest.mark.long
@pytest.mark.parametrize(
    ("bounds", "gated"),
    [({"min": {"memory": "128Mi"}}, False), ({"defaultRequest": {"cpu": "100m"}}, True)],
    ids=["minimum", "default"],
)
def test_a_limit_range_that_comes_in_the_same_file(twins, bounds, gated):
    limit_range = neighbour("LimitRange", "bounds", {"limits": [{"type": "Container", **bounds}]})
    job = group(resources={"requests": {"memory": "256Mi"}})

    check(run_together(twins, limit_range, job), gated)


def test_a_group_on_the_hosts_network_still_fits_on_one_node(twins):
    for namespace in twins:
        namespace.allow("privileged")
    node, *_ = twins.plain.get("nodes", "--field-selector=spec.unschedulable=false")["items"]
    job = group(command=["sh", "-c", 'until python3 -c "$0" 2>/dev/null; do sleep 0.2; done', MEET])
    there = {"kubernetes.io/hostname": node["metadata"]["name"]}
    pod_spec(job).update(hostNetwork=True, nodeSelector=there)

    runs = [run(namespace, job) for namespace in twins]

    check(runs, runs[0].is_gated)
