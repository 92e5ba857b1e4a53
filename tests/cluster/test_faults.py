"""A job that cannot start fails at its deadline, and says why where Kubernetes shows it."""

import pytest

from tests.cluster import workloads
from tests.cluster.namespace import until
from tests.cluster.workloads import STAY, injected
from tests.unit.manifests.command import pod_spec, sidecar_of

pytestmark = pytest.mark.cluster

# Long enough for every sidecar to start on a busy machine.
DEADLINE = "35"
WAITERS = [("init", "muster-wait"), pytest.param("exec", "trainer", marks=pytest.mark.long)]


def job_of(*arguments, **fields):
    return workloads.fail_apart(workloads.job_of(*arguments, **fields))


@pytest.mark.parametrize(("gate", "container"), WAITERS)
def test_a_pod_that_never_comes_fails_the_others_with_the_summary(namespace, gate, container):
    # This form of quota counts failed pods too, so one of the three is never admitted.
    namespace.kubectl("create", "quota", "two", "--hard=count/pods=2")
    until(lambda: namespace.get("quota", "two").get("status"), "the quota")

    namespace.apply(*injected(job_of(3), "--gate", gate, "--timeout", DEADLINE))

    pods = namespace.pods(2)
    (missing,) = {"0", "1", "2"} - {pod.split("-")[1] for pod in pods}
    for pod in pods:
        ended = namespace.failure(pod, container)
        assert ended["exitCode"] == 124
        assert f"2/3 present; rank {missing} " in ended["message"]
    assert not any(map(namespace.has_started, pods))


def test_a_service_that_lists_only_ready_pods_is_named_as_the_cause(namespace):
    job, service = injected(job_of(2), "--timeout", DEADLINE)
    service["spec"]["publishNotReadyAddresses"] = False

    namespace.apply(job, service)

    for pod in namespace.pods(2):
        assert "publishNotReadyAddresses" in namespace.failure(pod, "muster-wait")["message"]


@pytest.mark.parametrize(("gate", "container"), WAITERS)
def test_a_sidecar_that_cannot_start_still_fails_the_pod(namespace, gate, container):
    job, service = injected(job_of(1), "--gate", gate, "--timeout", "8")
    sidecar_of(job)["env"].append({"name": "MUSTER_REQUIRE", "value": "typo"})

    namespace.apply(job, service)

    (pod,) = namespace.pods(1)
    ended = namespace.failure(pod, container)
    assert ended["exitCode"] == 124
    assert "no sidecar" in ended["message"]


def test_host_network_without_cluster_dns_is_named_as_the_cause(namespace):
    namespace.allow("privileged")
    job, service = injected(job_of(2, hostNetwork=True), "--timeout", DEADLINE)
    del pod_spec(job)["dnsPolicy"]
    job["spec"]["parallelism"] = job["spec"]["completions"] = 1

    namespace.apply(job, service)

    (pod,) = namespace.pods(1)
    assert "ClusterFirstWithHostNet" in namespace.failure(pod, "muster-wait")["message"]


def test_a_second_job_on_the_same_host_port_does_not_pass_the_first_ones_gate(namespace):
    namespace.allow("privileged")
    port = ["--listen", ":7411"]
    namespace.apply(*injected(job_of(1, "first", hostNetwork=True, then=STAY), *port))
    (first,) = namespace.pods(1)
    namespace.start_times([first])
    node = namespace.get("pod", first)["spec"]["nodeName"]
    job, service = injected(
        job_of(1, "second", hostNetwork=True, nodeName=node), *port, "--timeout", "15"
    )
    # With the port declared, Kubernetes itself keeps the two apart.
    del sidecar_of(job)["ports"]

    namespace.apply(job, service)

    _, second = namespace.pods(2)
    assert namespace.failure(second, "muster-wait")["exitCode"] in (2, 124)
    assert not namespace.has_started(second)
    assert "7411" in namespace.kubectl("logs", second, "--container", "muster")
