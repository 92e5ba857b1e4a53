"""The chart's own example, installed under the restricted Pod Security profile."""

import subprocess
from pathlib import Path

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import IMAGE

# Two such groups at once could each get half of the node, and wait for the other half.
pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("large")]

CHART = Path(__file__).parents[2] / "helm" / "muster"


def install(namespace, *values):
    settings = ",".join([f"muster.image={IMAGE}", *values])
    command = ["helm", "install", "demo", CHART, "--namespace", namespace.name, "--set", settings]
    subprocess.run(command, check=True, timeout=120)


def test_the_defaults_run_a_job_to_completion(namespace):
    install(namespace)

    namespace.await_job("demo", "Complete")

    for rank, pod in enumerate(namespace.pods(2)):
        assert f"rank {rank} of 2 started; the leader is demo-0.muster-demo" in namespace.output(
            pod
        )
        assert namespace.get("pod", pod)["status"]["qosClass"] == "Guaranteed"


def test_a_statefulset_under_the_exec_gate_gets_the_leaders_address(namespace):
    install(namespace, "kind=StatefulSet", "muster.gate=exec", "networkPolicy.enabled=true")

    output = until(lambda: "started" in (text := namespace.output("demo-1")) and text, "rank 1")

    address = namespace.get("pod", "demo-0")["status"]["podIP"]
    assert f"rank 1 of 2 started; the leader is {address}\n" in output
