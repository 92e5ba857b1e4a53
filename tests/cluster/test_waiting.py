"""What a long wait costs a job, and what it leaves behind for someone who knows only kubectl."""

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import STAY, injected, statefulset_of, unscheduled, workload
from tests.unit.manifests import operators

pytestmark = pytest.mark.cluster


def pair(**pod_fields):
    job = workload("job", **pod_fields, **unscheduled())
    job["spec"] |= {"completions": 2, "parallelism": 2}
    return job


@pytest.mark.long
@pytest.mark.parametrize("gate", ["init", "exec"])
def test_waiting_spends_no_retry_and_its_reason_outlives_the_pod(namespace, gate):
    job, service = injected(pair(restartPolicy="OnFailure"), "--gate", gate)
    assert "'--on-timeout', 'start'" in str(job)
    namespace.apply(service, job)
    early, late = pods = namespace.pods(2)

    namespace.schedule(early)

    until(lambda: "1/2 present; rank 1 " in namespace.events(early), "the Event")
    assert "1/2 present; rank 1 " in namespace.kubectl("describe", "pod", early)
    namespace.schedule(late)
    namespace.await_job("train", "Complete")  # backoffLimit is 0
    assert {s["restartCount"] for pod in pods for s in namespace.statuses(pod).values()} == {0}
    namespace.clear()
    assert namespace.get("pods")["items"] == []
    assert "1/2 present; rank 1 " in namespace.kubectl("get", "events")


def test_a_pod_that_has_a_name_only_while_ready_gets_the_event_and_stays_ready(namespace):
    manifest = workload("pytorchjob", "train-master-0", STAY)
    (master, *_), services = operators.pytorchjob(injected(manifest)[0])

    namespace.apply(*services, master)

    until(lambda: "1/4 present" in namespace.events("train-master-0"), "the Event")
    assert all(each["ready"] for each in namespace.statuses("train-master-0").values())


@pytest.mark.long
def test_at_its_deadline_a_pod_can_start_anyway(namespace):
    namespace.apply(*injected(pair(then=STAY), "--timeout", "3", "--on-timeout", "start"))
    early, _ = namespace.pods(2)

    namespace.schedule(early)

    namespace.start_times([early])
    assert "starting anyway" in namespace.kubectl("logs", early, "--container", "muster-wait")


def test_a_pod_beyond_the_roster_starts(namespace):
    namespace.apply(*injected(statefulset_of(2)))
    namespace.start_times(namespace.pods(2))

    namespace.kubectl("scale", "statefulset/train", "--replicas=3")

    namespace.start_times(["train-2"])
    assert namespace.statuses("train-2")["muster"]["restartCount"] == 0
