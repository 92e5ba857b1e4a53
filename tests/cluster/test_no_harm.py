"""Twin runs of what people do to a gated job: retry a pod, shrink it, or share a node."""

import re
import time

import pytest

from tests.cluster import supervised
from tests.cluster.namespace import until
from tests.cluster.workloads import (
    IMAGE,
    MOST_SECONDS_LATER,
    SECONDS_FOR_A_GATE,
    STAY,
    fail_apart,
    injected,
    job_of,
    statefulset_of,
)
from tests.unit.manifests.command import muster, trainer_of

pytestmark = pytest.mark.cluster

LATER = MOST_SECONDS_LATER + SECONDS_FOR_A_GATE
# What a pod that joins a running group may wait for ranks that are absent.
SECONDS_FOR_ABSENT_RANKS = 60
# What the other ranks get to finish too, after one has exited 0: the default `--stop-grace`.
SECONDS_TO_FINISH = 10


def started_at(namespace, pod, after=0):
    def seen():
        times = map(float, re.findall(r"started at (\S+)", namespace.output(pod)))
        return next((time for time in times if time > after), None)

    return until(seen, f"{pod} to start")


@pytest.mark.parametrize("kind", ["job", "statefulset"])
def test_a_service_that_is_kept_in_another_file_is_neither_changed_nor_deleted(namespace, kind):
    manifest, service = statefulset_of(2)
    if kind == "job":
        manifest = job_of(2, then=STAY, subdomain="peers")
        manifest["spec"]["template"]["metadata"] = {"labels": {"app": "train"}}
    service["metadata"]["labels"] = {"owner": "platform"}
    service["spec"]["ports"] = [{"name": "metrics", "port": 9000}]
    namespace.apply(service)
    before = namespace.get("service", "peers")
    printed = muster(manifest, "inject", "--image", IMAGE)
    assert "'peers'" in printed.err

    namespace.kubectl("apply", "--filename", "-", stdin=printed.out)

    assert namespace.get("service", "peers") == before
    for pod in namespace.pods(2):
        started_at(namespace, pod)

    namespace.kubectl("delete", "--filename", "-", stdin=printed.out)

    assert namespace.get("service", "peers") == before


def test_two_jobs_on_the_hosts_network_share_a_node(namespace):
    namespace.allow("privileged")
    (node, *_) = namespace.get("nodes", "--field-selector=spec.unschedulable=false")["items"]
    there = {"kubernetes.io/hostname": node["metadata"]["name"]}

    for name in ("alpha", "beta"):
        namespace.apply(*injected(job_of(1, name, STAY, hostNetwork=True, nodeSelector=there)))

    for pod in namespace.pods(2):
        started_at(namespace, pod)
        assert "1/1 present; released" in namespace.output(pod, "muster")


@pytest.mark.timed
def test_a_server_that_exits_0_under_restarts_runs_again(namespace, bare):
    server = supervised.manifest("statefulset", 2)
    bare.apply(*server)
    namespace.apply(*injected(server, "--restarts", "3"))
    for each in (bare, namespace):
        for pod in each.pods(2):
            started_at(each, pod)
    time.sleep(30)  # The other tests finish starting their pods.

    def recovery(each):
        began = time.time()
        supervised.finish(each, "train-1")
        return started_at(each, "train-1", began) - began

    without, ours = recovery(bare), recovery(namespace)
    print(f"it ran again after {without:.1f} s without Muster, and {ours:.1f} s with it")
    assert ours <= without + SECONDS_TO_FINISH + MOST_SECONDS_LATER


@pytest.mark.timed
@pytest.mark.parametrize(
    "finished", [0, pytest.param(1, marks=pytest.mark.long)], ids=["leader", "member"]
)
def test_a_pod_that_is_retried_after_a_rank_has_finished_starts_at_once(namespace, bare, finished):
    script = f"""
    case $JOB_COMPLETION_INDEX-$FAILURES in
      {finished}-*) ;;
      2-0) until [ -e /dev/shm/fail ]; do sleep 0.5; done; exit 1 ;;
      *) {STAY} ;;
    esac"""
    job = fail_apart(job_of(3, then=script), retries=1)
    path = "metadata.annotations['batch.kubernetes.io/job-index-failure-count']"
    trainer_of(job)["env"] = [{"name": "FAILURES", "valueFrom": {"fieldRef": {"fieldPath": path}}}]
    bare.apply(job)
    namespace.apply(*injected(job))
    twins = {each: each.pods(3) for each in (bare, namespace)}
    for each, pods in twins.items():
        each.await_phase(pods[finished], "Succeeded")
    time.sleep(30)  # The DNS cache forgets the finished pod.

    began = {}
    for each, pods in twins.items():
        each.attempt("exec", pods[2], "--", "touch", "/dev/shm/fail")
        began[each] = time.time()

    retried = {each: (set(each.pods(4)) - set(pods)).pop() for each, pods in twins.items()}
    without, ours = (started_at(each, pod) - began[each] for each, pod in retried.items())
    print(f"the retry started after {without:.1f} s without Muster, and {ours:.1f} s with it")
    assert ours <= without + LATER
    assert "is that pod scheduled?" not in namespace.output(retried[namespace], "muster")


@pytest.mark.timed
@pytest.mark.parametrize("how", ["scale", pytest.param("apply", marks=pytest.mark.long)])
def test_a_pod_of_a_statefulset_that_has_shrunk_waits_a_minute_at_most(namespace, bare, how):
    twins = {bare: list, namespace: injected}
    for each, prepare in twins.items():
        each.apply(*prepare(statefulset_of(3)))
    for each in twins:
        for pod in each.pods(3):
            started_at(each, pod)

    began = {}
    for each, prepare in twins.items():
        began[each] = time.time()
        if how == "scale":
            each.kubectl("scale", "statefulset/train", "--replicas=2")
            each.kubectl("delete", "pod", "train-1", "--wait=false")
        else:
            # The annotation stands for any edit, so that the bare pods are replaced too.
            manifest, service = statefulset_of(2)
            manifest["spec"]["template"]["metadata"]["annotations"] = {"example.com/edit": "2"}
            each.apply(*prepare([manifest, service]))

    without, ours = (started_at(each, "train-1", began[each]) - began[each] for each in twins)
    print(f"rank 1 started after {without:.1f} s without Muster, and {ours:.1f} s with it")
    assert ours <= without + SECONDS_FOR_ABSENT_RANKS + LATER
    assert "Parallel" not in namespace.output("train-1", "muster")
    if how == "apply":
        leader = started_at(namespace, "train-0", began[namespace]) - began[namespace]
        assert leader <= ours + SECONDS_FOR_ABSENT_RANKS + LATER
