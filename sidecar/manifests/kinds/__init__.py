"""One reader for each workload kind: the workload in, its Group out."""

from collections.abc import Callable

from sidecar.errors import ConfigError
from sidecar.manifests.field import Field
from sidecar.manifests.group import OPT_OUT, Group, switched_off
from sidecar.manifests.kinds import (
    job,
    jobset,
    leaderworkerset,
    pytorchjob,
    statefulset,
    training_runtime,
)
from sidecar.manifests.pod import Pod
from sidecar.manifests.stream import Stream
from sidecar.text import plain

_READERS: dict[tuple[str, str], Callable[[Field], Group]] = {
    ("batch", "Job"): job.read,
    ("apps", "StatefulSet"): statefulset.read,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): leaderworkerset.read,
    ("jobset.x-k8s.io", "JobSet"): jobset.read,
    ("kubeflow.org", "PyTorchJob"): pytorchjob.read,
    ("trainer.kubeflow.org", "TrainingRuntime"): training_runtime.read,
    ("trainer.kubeflow.org", "ClusterTrainingRuntime"): training_runtime.read,
}
_SUPPORTED = [kind for _, kind in _READERS]
# Kinds that a user may well expect to be gated, so passing them over is worth a word.
_MULTI_POD = {*_SUPPORTED, "MPIJob", "TFJob", "JAXJob", "XGBoostJob", "RayJob", "RayCluster"}


def read_group(workload: Field) -> Group:
    return _READERS[_api(workload)](workload)


def find_workloads(stream: Stream) -> tuple[list[Field], list[str]]:
    """The workloads to gate, and a note for each look-alike that is passed over."""
    workloads, notes, others = [], [], []
    opted_out = False
    for manifest in stream.objects:
        kind = manifest["kind"].text()
        if kind in _MULTI_POD and switched_off(manifest, "inject"):
            opted_out = True
        elif reason := _why_not(manifest):
            # If nothing is left, the error is about the first object that may make pods.
            is_unlikely = kind == "Service" or not manifest["spec"]
            others.append((is_unlikely, reason))
            if kind in _MULTI_POD:
                notes.append(f"{reason} (left as it is)")
        else:
            workloads.append(manifest)
    # Beside a real group, a StatefulSet of one is most likely a database or a scheduler.
    lone = [each for each in workloads if _is_lone_pod(each)]
    if len(lone) < len(workloads):
        workloads = [each for each in workloads if each not in lone]
        notes += [f"{each.place}: one pod has no peers (left as it is)" for each in lone]
    if workloads or opted_out:
        return workloads, notes
    if not others:
        raise ConfigError(f"{stream.source}: holds no manifests; pass a Kubernetes workload")
    _, likeliest = min(others, key=lambda other: other[0])
    raise ConfigError(notes[0].removesuffix(" (left as it is)") if notes else likeliest)


def _is_lone_pod(workload: Field) -> bool:
    if workload["kind"].text() != "StatefulSet" or workload["spec"]["replicas"].number(1) > 1:
        return False
    return Pod(workload["spec"]["template"]).server is None


def _why_not(manifest: Field) -> str:
    api_group, kind = _api(manifest)
    if (api_group, kind) == ("batch", "Job") and job.is_single_pod(manifest):
        return (
            f"{manifest['spec']['completionMode'].place}: one pod that is not Indexed has no peers;"
            f" set completionMode: Indexed and completions, or {OPT_OUT}"
        )
    if (api_group, kind) in _READERS:
        return ""
    if kind == "TrainJob":
        return f"{manifest['kind'].place}: a TrainJob cannot add containers; pass its runtime"
    return (
        f"{manifest['kind'].place}: {plain(manifest['apiVersion'].text() + ' ' + kind, 80).strip()}"
        f" is not supported; pass a {', '.join(_SUPPORTED[:-1])} or {_SUPPORTED[-1]}"
    )


def _api(manifest: Field) -> tuple[str, str]:
    kind = manifest["kind"].text()
    if kind in _SUPPORTED:
        manifest["apiVersion"].required()
    return manifest["apiVersion"].text().partition("/")[0], kind
