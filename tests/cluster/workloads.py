"""The sample manifests, with a trainer that reports when it started."""

import os

from tests.unit.manifests.command import load, muster, neighbour, templates

IMAGE = os.environ.get("MUSTER_TEST_IMAGE", "")
# Any image with sh, getent and python3.
TRAINER_IMAGE = os.environ.get("MUSTER_TEST_TRAINER_IMAGE", IMAGE)

RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
# How much later than its twin a job may be. The first is a margin for a busy machine. The second is
# added where pods pass a gate: the kubelet starts and stops each container on a one-second tick,
# and the sidecars load on one core. The benchmarks give the true times.
MOST_SECONDS_LATER = 5
SECONDS_FOR_A_GATE = 10
STAY = "trap 'exit 0' TERM; sleep infinity & wait"


def workload(kind, leader="train-0.muster-train", then="true", **pod_fields):
    script = (
        "date '+started at %s.%N'; echo \"rank $NODE_RANK of $NNODES\"; "
        f"getent hosts {leader} >/dev/null && echo leader found || echo leader missing; {then}"
    )
    manifest = load(kind)
    for template in templates(manifest):
        template["spec"] |= {"automountServiceAccountToken": False, **pod_fields}
        template["spec"]["containers"][0] |= {
            "image": TRAINER_IMAGE,
            "command": ["sh", "-c", script],
            "securityContext": RESTRICTED,
            # On a busy node, a pod that asks for no CPU gets next to none.
            "resources": {"requests": {"cpu": "30m"}},
        }
    return manifest


def job_of(size, name="train", then="true", **pod_fields):
    job = workload("job", f"{name}-0.muster-{name}", then, **pod_fields)
    job["spec"] |= {"completions": size, "parallelism": size}
    return job | {"metadata": {"name": name}}


def fail_apart(job, retries=0):
    """Otherwise the first failure deletes the other pods, and their messages with them."""
    del job["spec"]["backoffLimit"]
    job["spec"]["backoffLimitPerIndex"] = retries
    return job


def statefulset_of(size, then=STAY, **pod_fields):
    """The workload, and its Service."""
    manifest = workload("statefulset", "train-0.peers", then, **pod_fields)
    manifest["spec"] |= {"replicas": size, "podManagementPolicy": "Parallel"}
    return [manifest, headless("peers", {"app": "train"})]


def headless(name, selector):
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}
    return neighbour("Service", name, spec)


def injected(manifest, *arguments):
    """`manifest` is one object, or a list of them."""
    return muster(manifest, "inject", "--image", IMAGE, *arguments).objects


def unscheduled():
    """Pod fields that keep each pod off the node until the test calls `schedule`."""
    return {"schedulingGates": [{"name": "example.com/test"}]}
