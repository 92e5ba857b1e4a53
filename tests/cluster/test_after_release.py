"""A running StatefulSet loses a sidecar or a pod."""

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import STAY, injected, statefulset_of

pytestmark = pytest.mark.cluster

PODS = ["train-0", "train-1"]
KILL_THE_SIDECAR = """
import psutil
(sidecar,) = (each for each in psutil.process_iter() if each.cmdline()[-1:] == ["serve"])
sidecar.kill()
"""


def start(namespace, gate, then=STAY, **pod_fields):
    namespace.apply(*injected(statefulset_of(len(PODS), then, **pod_fields), "--gate", gate))
    return namespace.start_times(PODS)


@pytest.mark.parametrize("gate", [pytest.param("probe", marks=pytest.mark.long), "init"])
def test_killing_the_leaders_sidecar_disturbs_nothing(namespace, gate):
    # A container's first process cannot be killed from inside its own PID namespace.
    started = start(namespace, gate, shareProcessNamespace=True)

    namespace.attempt("exec", "train-0", "-c", "muster", "--", "python3", "-c", KILL_THE_SIDECAR)

    def is_back():
        sidecar = namespace.statuses("train-0")["muster"]
        return sidecar["restartCount"] == 1 and sidecar["started"]

    until(is_back, "the sidecar to restart")
    namespace.await_present("train-0", 2)
    namespace.kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=120s")
    assert namespace.start_times(PODS) == started
    assert [namespace.statuses(pod)["trainer"]["restartCount"] for pod in PODS] == [0, 0]


@pytest.mark.parametrize(
    ("gate", "rank"), [("init", 0), pytest.param("exec", 1, marks=pytest.mark.long)]
)
def test_a_deleted_pod_is_replaced_and_released(namespace, gate, rank):
    before = start(namespace, gate)

    namespace.kubectl("delete", "pod", PODS[rank])

    after = namespace.start_times(PODS)
    assert after.pop(rank) > before.pop(rank)
    assert after == before


def test_a_terminating_pod_stops_counting_while_its_trainer_still_runs(namespace):
    linger = "trap '' TERM; until [ -e /dev/shm/done ]; do sleep 1; done"
    start(namespace, "init", then=linger, terminationGracePeriodSeconds=100)

    namespace.kubectl("delete", "pod", "train-1", "--wait=false")

    def reasons():
        return [peer["reason"] for peer in namespace.peers("train-0")]

    until(lambda: reasons() == [None, "leaving"], "rank 1 to be leaving")
    assert "running" in namespace.statuses("train-1")["trainer"]["state"]
    namespace.kubectl("delete", "statefulset", "train")
    for pod in PODS:
        namespace.attempt("exec", pod, "--", "touch", "/dev/shm/done")
