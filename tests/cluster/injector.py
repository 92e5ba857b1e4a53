"""The injector, installed from the chart under the restricted profile.

Its webhooks are narrowed to namespaces with a label of this run's, so the cluster may be shared.
"""

import fcntl
import json
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.cluster.namespace import Namespace
from tests.cluster.workloads import IMAGE
from tests.rig.injector import counts_in
from tests.unit.manifests.command import pod_spec

CHART = Path(__file__).parents[2] / "helm" / "muster"
SCOPE = "example.com/injector"
DEPLOYMENT = "deployment/muster-injector"


class Release:
    def __init__(self):
        self.home = Namespace()

    def helm(self, *arguments, stdin=None):
        command = ["helm", *arguments, "--namespace", self.home.name]
        subprocess.run(command, input=stdin, text=True, check=True, timeout=180)

    def install(self, **injector):
        scope = {"key": SCOPE, "operator": "In", "values": [self.home.name]}
        # A busy test machine must not make a review late.
        injector = {"namespaceExpressions": [scope], "timeoutSeconds": 20, **injector}
        values = {"kind": "none", "muster": {"image": IMAGE}}
        values["injector"] = {"enabled": True, **injector}
        self.helm(
            "upgrade", "--install", "muster", CHART, "--values", "-", stdin=json.dumps(values)
        )
        self.home.kubectl("rollout", "status", DEPLOYMENT, "--timeout=120s")

    def cover(self, namespace, *labels):
        namespace.kubectl(
            "label", "namespace", namespace.name, f"{SCOPE}={self.home.name}", *labels
        )

    def pods(self):
        pods = (each["metadata"] for each in self.home.get("pods")["items"])
        return [each["name"] for each in pods if "deletionTimestamp" not in each]

    def count(self, name):
        path = f"/api/v1/namespaces/{self.home.name}/pods/https:{{}}:8443/proxy/metrics"
        pages = (self.home.kubectl("get", "--raw", path.format(pod)) for pod in self.pods())
        return sum(counts_in(page).get(name, 0) for page in pages)

    def signal(self, name):
        """Needs shareProcessNamespace, since a first process cannot be stopped from inside."""
        script = f"kill -{name} $(grep -ls 'webhoo[k]' /proc/[0-9]*/cmdline | cut -d/ -f3)"
        for pod in self.pods():
            self.home.kubectl("exec", pod, "--", "sh", "-c", script)


@contextmanager
def injector_lock(is_for_every_namespace):
    """Injectors with a scope can run side by side, but not beside one that has none."""
    with (Path(tempfile.gettempdir()) / "muster-test-injector.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if is_for_every_namespace else fcntl.LOCK_SH)
        yield


@contextmanager
def installed(**values):
    if not IMAGE:
        pytest.skip("set MUSTER_TEST_IMAGE to a Muster image that kubectl's cluster can run")
    with injector_lock(is_for_every_namespace=False):
        made = Release()
        try:
            made.install(**values)
            made.cover(made.home, "muster/inject=true")
            yield made
        finally:
            story = made.home.describe()
            print(story)
            made.helm("uninstall", "muster", "--ignore-not-found")
            made.home.close()
    assert "Traceback" not in story


def send(namespace, manifest, *verb):
    """The object as it was stored."""
    arguments = [*verb, "--filename", "-", "--output", "json"]
    return json.loads(namespace.kubectl(*arguments, stdin=json.dumps(manifest)))


def preview(namespace, manifest):
    return send(namespace, manifest, "create", "--dry-run=server")


def is_gated(manifest):
    return "initContainers" in pod_spec(manifest)
