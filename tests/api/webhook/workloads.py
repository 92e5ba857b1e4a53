"""The workloads that the injector's tests send, and what they read from the results."""

import json

import pytest

from sidecar.manifests.kinds import kubeflow
from tests.unit.manifests import command
from tests.unit.manifests.command import named, pod_spec, sidecar_of, templates

RECORD = "injector.muster/record"


def load(kind, **metadata):
    """Labelled where that is needed, and with no Service of its own."""
    manifest = json.loads(json.dumps(command.load(kind)))
    manifest["metadata"] |= metadata
    manifest["spec"].pop("serviceName", None)
    if kind in ("statefulset", "trainingruntime"):
        manifest["metadata"].setdefault("labels", {"muster/inject": "true"})
    return manifest


def every_kind():
    found = [load(kind) for kind in command.KINDS]
    for kind in ("TrainingRuntime", "ClusterTrainingRuntime"):
        found.append(load("trainingruntime") | {"kind": kind})
    for kind, known in kubeflow.KINDS.items():
        workers = {"Worker": load("pytorchjob")["spec"]["pytorchReplicaSpecs"]["Worker"]}
        found.append(load("pytorchjob") | {"kind": kind, "spec": {known.replica_specs: workers}})
    schedule = {"schedule": "@daily", "jobTemplate": {"spec": load("job")["spec"]}}
    found.append(load("job") | {"kind": "CronJob", "spec": schedule})
    wrapper = {"apiVersion": "workload.codeflare.dev/v1beta2", "kind": "AppWrapper"}
    components = [{"template": load("pytorchjob")}]
    found.append(wrapper | {"metadata": {"name": "w"}, "spec": {"components": components}})
    return {f"{m['apiVersion'].partition('/')[0]}/{m['kind']}": m for m in reversed(found)}


EVERY_KIND = every_kind()
for_every_kind = pytest.mark.parametrize("manifest", EVERY_KIND.values(), ids=EVERY_KIND)


def stored_by(injector, manifest):
    stored = injector.admit(manifest).manifest
    assert RECORD in stored["metadata"]["annotations"]
    stored["metadata"]["resourceVersion"] = "7"
    return stored


def is_gated(manifest):
    specs = (template["spec"] for template in templates(manifest))
    return any(c["name"] == "muster" for spec in specs for c in spec.get("initContainers", []))


def variable(manifest, name):
    return named(sidecar_of(manifest)["env"], name)["value"]


def waiter_flags(manifest):
    return " ".join(named(pod_spec(manifest)["initContainers"], "muster-wait")["command"][1:])


def own_service(**spec):
    spec = {"clusterIP": "None", "selector": {"job-name": "train"}, **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "own"}, "spec": spec}


def job_under(subdomain):
    job = load("job")
    pod_spec(job)["subdomain"] = subdomain
    return job


def one_pod():
    job = load("job")
    job["spec"] |= {"completions": 1, "parallelism": 1}
    return job
