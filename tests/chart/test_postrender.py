"""`muster postrender` under the real Helm. A Helm 3 is tried too if it is on the PATH as helm3."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sidecar import __version__
from tests.chart.test_chart import CHART, pytestmark  # noqa: F401
from tests.unit.manifests.command import IMAGE, inject, load, pod_spec

PLUGIN = CHART.parent / "post-renderer"


@pytest.fixture(params=["helm", "helm3"])
def helm_template(request, tmp_path):
    """Renders a chart that has that one template, as `muster postrender --help` says to."""
    if not (helm := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not on the PATH")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"HELM_DATA_HOME": str(tmp_path), "PATH": path}
    command = [helm, "template", "a", tmp_path / "chart", "--post-renderer", "muster"]
    if subprocess.check_output([helm, "version", "--short"]).startswith(b"v3."):
        command += ["--post-renderer-args", "postrender"]
    else:
        subprocess.run([helm, "plugin", "install", PLUGIN], env=env, check=True)
    command += ["--post-renderer-args", f"--image={IMAGE}"]
    (tmp_path / "chart" / "templates").mkdir(parents=True)
    (tmp_path / "chart" / "Chart.yaml").write_text("{apiVersion: v2, name: a, version: 1.0.0}")

    def run(text):
        (tmp_path / "chart" / "templates" / "a.yaml").write_text(text)
        found = filter(None, yaml.safe_load_all(subprocess.check_output(command, env=env)))
        return sorted(found, key=lambda each: each["kind"])

    return run


def test_it_does_what_inject_does(helm_template):
    job = load("job")
    job["metadata"]["labels"] = {"muster/inject": "true"}

    assert helm_template(yaml.safe_dump(job)) == inject(job).objects


def test_it_passes_a_chart_with_nothing_to_gate(helm_template):
    server = load("statefulset")
    pod_spec(server)["containers"][0] |= {"image": "example.com/store:1", "command": ["store"]}

    assert helm_template(yaml.safe_dump(server)) == [server]


def test_the_plugin_has_the_version_of_the_program():
    assert yaml.safe_load((PLUGIN / "plugin.yaml").read_text())["version"] == __version__
