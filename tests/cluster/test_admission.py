"""Whatever admitted a pod admits it with Muster. Every namespace here is also `restricted`.

`inject` is given the Job alone, so it cannot see the rule that it must meet.
"""

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import injected, workload
from tests.unit.manifests.command import neighbour, pod_spec, trainer_of

# Two such groups at once could each get half of the node, and wait for the other half.
pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("large")]

AMOUNTS = {"cpu": "500m", "memory": "256Mi"}
BOUNDS = {"type": "Container", "min": {"cpu": "100m", "memory": "64Mi"}, "max": AMOUNTS}
QUOTA = {
    f"{side}.{name}": "4" if name == "cpu" else "4Gi"
    for side in ("requests", "limits")
    for name in AMOUNTS
}


def run_guaranteed(namespace, gate, **pod_fields):
    job = workload("job", **pod_fields)
    job["spec"] |= {"completions": 2, "parallelism": 2}
    trainer_of(job)["resources"] = {"limits": {"cpu": "250m", "memory": "256Mi"}}
    objects = injected(job, "--gate", gate)
    assert pod_spec(objects)["initContainers"]

    namespace.apply(*objects)

    namespace.await_job("train", "Complete")
    pods = namespace.pods(2)
    namespace.start_times(pods)
    assert {namespace.get("pod", pod)["status"]["qosClass"] for pod in pods} == {"Guaranteed"}


@pytest.mark.parametrize("gate", ["init", pytest.param("exec", marks=pytest.mark.long)])
def test_a_limit_range_and_a_quota(namespace, gate):
    bounds = neighbour("LimitRange", "bounds", {"limits": [BOUNDS]})
    namespace.apply(bounds, neighbour("ResourceQuota", "quota", {"hard": QUOTA}))
    until(lambda: namespace.get("quota", "quota").get("status"), "the quota")

    run_guaranteed(namespace, gate)


@pytest.mark.long
def test_a_quota_with_no_limit_range_to_fill_in_for_us(namespace):
    namespace.apply(neighbour("ResourceQuota", "quota", {"hard": QUOTA}))
    until(lambda: namespace.get("quota", "quota").get("status"), "the quota")

    run_guaranteed(namespace, "init")


def test_pod_level_resources_equal_to_the_trainers(namespace):
    amounts = {"cpu": "250m", "memory": "256Mi"}

    run_guaranteed(namespace, "init", resources={"requests": amounts, "limits": amounts})
