"""The sample manifests, with a trainer that reports when it started."""

import os
import subprocess
import sys

import yaml

from tests.unit.manifests.command import load, templates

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
        }
    return manifest


def injected(manifest, *arguments):
    """`manifest` is one object, or a list of them."""
    text = yaml.dump_all(manifest if isinstance(manifest, list) else [manifest])
    command = [sys.executable, "-m", "sidecar", "inject", "--image", IMAGE, *arguments]
    return list(
        yaml.safe_load_all(
            subprocess.check_output(command, input=text, text=True, stderr=subprocess.PIPE)
        )
    )


def unscheduled():
    """Pod fields that keep each pod off the node until the test calls `schedule`."""
    return {"schedulingGates": [{"name": "example.com/test"}]}
