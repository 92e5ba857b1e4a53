"""What someone who knows only kubectl learns of a job, and what they are spared."""

import re
import time

import pytest

from tests.cluster.examples import example, needs_torch
from tests.cluster.injector import installed, is_gated, preview
from tests.cluster.namespace import until
from tests.cluster.workloads import injected, job_of, unscheduled
from tests.unit.manifests.command import trainer_of

pytestmark = pytest.mark.cluster

CRASH = """
import os, time

def load():
    raise KeyError("a secret")

time.sleep(2)
load() if os.environ["JOB_COMPLETION_INDEX"] == "1" else time.sleep(600)
"""


def says(namespace, pattern):
    """Wait for an Event, and check that kubectl shows it."""
    until(lambda: re.search(pattern, namespace.events()), f"an Event like {pattern}")
    assert re.search(pattern, namespace.kubectl("get", "events"))


@needs_torch
@pytest.mark.long  # The quickstart runs the same job, without the injector.
def test_with_the_label_alone_a_torch_jobs_hang_and_its_crash_are_named(namespace):
    *rest, job = example("faulty.yaml")
    namespace.allow("privileged")
    with installed(replicas=1) as release:
        release.cover(namespace, "muster/inject=true")
        namespace.apply(*rest)
        until(lambda: is_gated(preview(namespace, job)), "the injector to answer")
        namespace.apply(job)
    leader, _ = namespace.pods(2)
    until(lambda: "step 2" in namespace.output(leader), "the training to begin")

    says(namespace, r"Stall 1: .*rank 1 on node .* is idle in read_batch \(train\.py:7\)")
    namespace.await_job("faulty", "Failed")

    namespace.clear()
    says(namespace, r"rank 1 on node \S+ failed first \(.*ValueError in read_batch.*train\.py:9")
    assert not re.search(
        "rank 0 on node \\S+ (failed|was the cause)|a bad batch", namespace.events()
    )


@pytest.mark.parametrize("late", [pytest.param(190, marks=pytest.mark.long), 40])
def test_a_long_wait_leaves_room_for_the_event_of_a_failure(namespace, late):
    job = job_of(2, **unscheduled())
    trainer_of(job)["command"] = ["python3", "-c", CRASH]
    namespace.apply(*injected(job))
    leader, culprit = namespace.pods(2)
    namespace.schedule(leader)
    time.sleep(late)
    says(namespace, "1/2 present; rank 1 ")

    namespace.schedule(culprit)

    namespace.await_job("train", "Failed")
    namespace.clear()
    says(namespace, r"rank 1 on node \S+ failed first \(.*KeyError in load")
    events = namespace.get("events")["items"]
    # The kubelet allows each pod a burst of 25.
    assert sum(each["count"] for each in events if "1/2 present" in each.get("message", "")) <= 8
    assert "a secret" not in namespace.events()


@pytest.mark.alone
@pytest.mark.timeout(900)
@pytest.mark.parametrize("jobs", [pytest.param(20, marks=pytest.mark.long), 2])
def test_healthy_jobs_leave_no_warning(namespace, jobs):
    logs = ""
    for first in range(0, jobs, 2):
        names = [f"job{number}" for number in (first, first + 1)]
        for number, name in enumerate(names, first):
            # They end at different points of the probe's period.
            namespace.apply(*injected(job_of(2, name, then=f"sleep {1 + 7 * number % 20}")))
        for name in names:
            namespace.await_job(name, "Complete")
        logs += "".join(namespace.output(pod, "muster") for pod in namespace.pods(4))
        namespace.clear()

    events = namespace.get("events")["items"]
    # Unlike a wait, the kubelet's own trouble with its caches and volumes says nothing of Muster.
    ours = [each for each in events if "muster" in each["involvedObject"].get("fieldPath", "")]
    assert len(ours) >= 2 * jobs
    assert [each.get("message") for each in ours if each["type"] == "Warning"] == []
    assert "evicted or deleted" not in logs
