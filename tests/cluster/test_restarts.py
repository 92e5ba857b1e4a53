"""Restarts and preflight, with the real kubelet and controllers."""

import re

import pytest

from tests.cluster.namespace import until
from tests.cluster.supervised import crash, finish, manifest, start_times
from tests.cluster.workloads import injected
from tests.unit.manifests.command import trainer_of

pytestmark = pytest.mark.cluster


def restart_counts(namespace, pods):
    return {each["restartCount"] for pod in pods for each in namespace.statuses(pod).values()}


def endings(namespace):
    """Of the trainers in the pods that a failed Job has kept."""
    namespace.await_job("train", "Failed")
    pods = namespace.get("pods")["items"]
    kept = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    assert kept
    return [pod["status"]["containerStatuses"][0]["state"]["terminated"] for pod in kept]


@pytest.mark.parametrize(
    ("kind", "lost"), [("job", 0), pytest.param("statefulset", 2, marks=pytest.mark.long)]
)
def test_three_crashes_and_a_deleted_pod_restart_no_container(namespace, kind, lost):
    workload = manifest(kind, 3)
    if kind == "job":
        workload["spec"]["backoffLimit"] = 1  # With none, the deleted pod would end the Job.
    namespace.apply(*injected(workload, "--restarts", "4"))
    pods = namespace.pods(3)
    for attempt, pod in enumerate(pods):
        start_times(namespace, pods, attempt)
        crash(namespace, pod)
    start_times(namespace, pods, 3)

    namespace.kubectl("delete", "pod", pods.pop(lost))

    now = namespace.pods(3)
    start_times(namespace, now, 4)
    assert set(pods) < set(now)
    assert all("attempt 0" in namespace.output(pod) for pod in pods)
    assert restart_counts(namespace, now) == {0}
    failures = namespace.report(now[0])["failures"]
    assert [each["rank"] for each in failures] == [0, 1, 2, lost]
    assert [each["exit_code"] for each in failures[:3]] == [7, 7, 7]
    if kind == "job":
        for pod in now:
            finish(namespace, pod)
        namespace.await_job("train", "Complete")


@pytest.mark.parametrize("size", [pytest.param(1, marks=pytest.mark.long), 2])
def test_a_spent_budget_fails_the_job_and_names_the_culprit(namespace, size):
    namespace.apply(*injected(manifest("job", size), "--restarts", "1"))
    pods = namespace.pods(size)

    for attempt in range(2):
        start_times(namespace, pods, attempt)
        crash(namespace, pods[-1])

    for ended in endings(namespace):
        assert ended["exitCode"] in (7, 125)
        assert ended["message"].startswith(f"rank {size - 1} on node ")
        assert "failed first (exit 7)" in ended["message"]
        assert "gave up" in ended["message"]
    namespace.clear()
    events = namespace.kubectl("get", "events")
    for record in ("Failure 1", "Failure 2", "Gave up after failure 2"):
        assert re.search(
            rf"{record}: .*rank {size - 1} on node \S+ failed first \(exit 7\)", events
        )


def test_a_failed_check_is_in_the_termination_message_at_the_deadline(namespace):
    # Left alone, the kubelet would expand the first and shorten the second.
    check = """test "$(MUSTER_SIZE)$JOB_COMPLETION_INDEX" = 0 -a $$ -gt 0"""
    options = ["--check", check, "--timeout", "20", "--restarts", "1"]

    namespace.apply(*injected(manifest("job", 2), *options))

    for ended in endings(namespace):
        assert ended["exitCode"] == 124
        assert "rank 1 on node " in ended["message"]
        assert "has not passed --check 1 (" in ended["message"]


def test_a_sound_server_has_no_warning_and_is_ready_only_when_every_rank_listens(namespace):
    server, service = manifest("statefulset", 2)
    server["metadata"]["annotations"] = {"muster/gate": "exec", "muster/expect-port": "8000"}
    script = (
        "echo up; until [ -e /dev/shm/go ]; do sleep 0.2; done; exec python3 -m http.server 8000"
    )
    trainer_of(server)["command"] = ["sh", "-c", script]
    probe = {"httpGet": {"path": "/ready?live=true", "port": 7411}, "periodSeconds": 1}
    trainer_of(server)["readinessProbe"] = probe | {"timeoutSeconds": 5}
    namespace.apply(*injected([server, service]))
    pods = namespace.pods(2)

    def ready():
        return [namespace.statuses(pod)["trainer"]["ready"] for pod in pods]

    until(lambda: all("up" in namespace.output(pod).split() for pod in pods), "the release")
    namespace.kubectl("exec", "train-0", "--", "touch", "/dev/shm/go")
    alone = "; rank 1 does not listen on port 8000"
    until(lambda: alone in namespace.report("train-0")["summary"], "rank 1 alone to be named")
    assert ready() == [False, False]

    namespace.kubectl("exec", "train-1", "--", "touch", "/dev/shm/go")

    until(lambda: all(ready()), "both pods to be Ready")
    assert [namespace.report(pod)["warnings"] for pod in pods] == [[], []]

    namespace.kubectl("delete", "pod", "train-1")

    until(lambda: not namespace.statuses("train-0")["trainer"]["ready"], "rank 0 to leave service")
