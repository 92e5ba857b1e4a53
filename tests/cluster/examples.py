"""The files of examples/, with images that the cluster has in place of the public ones."""

import os
import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml

from sidecar import __version__
from tests.cluster.workloads import IMAGE, TRAINER_IMAGE
from tests.unit.manifests.command import templates

EXAMPLES = Path(__file__).parents[2] / "examples"
# A Python with torch, on a machine whose files the nodes can see.
TORCH_PYTHON = os.environ.get("MUSTER_TEST_TORCH_PYTHON", "")

needs_torch = pytest.mark.skipif(not TORCH_PYTHON, reason="set MUSTER_TEST_TORCH_PYTHON")


def example(name):
    text = (EXAMPLES / name).read_text().replace("python:3.12-slim", TRAINER_IMAGE)
    text = text.replace(f"registry.example.com/muster:{__version__}", IMAGE)
    objects = list(yaml.safe_load_all(text))
    for spec in (template["spec"] for template in templates(objects)):
        # On a busy node, a pod that asks for no CPU gets next to none.
        spec["containers"][0].setdefault("resources", {"requests": {"cpu": "100m"}})
        if spec["containers"][0]["image"].startswith("pytorch/"):
            _lend_torch(spec)
    return objects


def _lend_torch(spec):
    """An image with torch would take minutes to load, so the pod mounts this machine's Python."""
    trainer = spec["containers"][0]
    path = f"{Path(TORCH_PYTHON).parent}:/usr/bin:/bin"
    trainer |= {"image": TRAINER_IMAGE, "env": [{"name": "PATH", "value": path}]}
    for number, place in enumerate(_places()):
        name = f"python{number}"
        spec["volumes"].append({"name": name, "hostPath": {"path": place}})
        trainer["volumeMounts"].append({"name": name, "mountPath": place, "readOnly": True})


@cache
def _places():
    # The import writes torch's bytecode, which the pods could not.
    script = "import sys, torch.distributed.run; print(sys.prefix); print(sys.base_prefix)"
    return sorted(
        set(subprocess.check_output([TORCH_PYTHON, "-c", script], text=True).splitlines())
    )
