"""One reader for each workload kind: the workload in, its groups out.

A reader raises NotGated where the workload holds no group that could be gated.
"""

from collections.abc import Callable

from sidecar.manifests.choices import Choices
from sidecar.manifests.finding import NotGated, Reason
from sidecar.manifests.kinds import (
    job,
    jobset,
    kubeflow,
    leaderworkerset,
    mpijob,
    statefulset,
    training_runtime,
    volcano,
)
from sidecar.manifests.read.group import Group, Workload
from sidecar.manifests.read.pod import templates_in
from sidecar.text import plain

Reader = Callable[[Workload, Choices], list[Group]]

READERS: dict[tuple[str, str], Reader] = {
    ("batch", "Job"): job.read,
    ("apps", "StatefulSet"): statefulset.read,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): leaderworkerset.read,
    ("jobset.x-k8s.io", "JobSet"): jobset.read,
    **{("kubeflow.org", kind): kubeflow.read for kind in kubeflow.KINDS},
    ("kubeflow.org", "MPIJob"): mpijob.read,
    ("trainer.kubeflow.org", "TrainingRuntime"): training_runtime.read,
    ("trainer.kubeflow.org", "ClusterTrainingRuntime"): training_runtime.read,
    ("batch.volcano.sh", "Job"): volcano.read,
}

_RAY = "Ray's workers wait for the head themselves, and have no fixed names"
_UNNUMBERED = "its pods have no ranks or fixed names"
_UNSUPPORTED = {
    "RayCluster": _RAY,
    "RayJob": _RAY,
    "RayService": _RAY,
    "TrainJob": "a TrainJob cannot add containers; pass its runtime",
    "Deployment": f"a Deployment is not supported: {_UNNUMBERED}",
    "ReplicaSet": f"a ReplicaSet is not supported: {_UNNUMBERED}",
    "DaemonSet": f"a DaemonSet is not supported: {_UNNUMBERED}",
    "Pod": "a bare Pod is not supported: nothing says who its peers are",
}

_PARENTS = {kind for _, kind in READERS} | {"CronJob", "AppWrapper"}
# `kubectl apply` drops an object's owners, but not these.
_PARENT_LABELS = {
    "jobset.sigs.k8s.io/jobset-name": "JobSet",
    "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet",
}


def makes_pods(workload: Workload) -> bool:
    if workload.manifest["kind"].text() in _PARENTS:
        workload.manifest["apiVersion"].required()
    if workload.api[1] in ("CustomResourceDefinition", "PodTemplate"):
        return False
    is_known = workload.api in READERS or workload.api[1] in _UNSUPPORTED
    return is_known or bool(templates_in(workload.manifest))


def read_groups(workload: Workload, choices: Choices) -> list[Group]:
    if workload.api not in READERS:
        raise unsupported(workload)
    _refuse_a_child(workload)
    return READERS[workload.api](workload, choices)


def _refuse_a_child(workload: Workload) -> None:
    metadata = workload.manifest["metadata"]
    parents = [(each["kind"], each["kind"].text()) for each in metadata["ownerReferences"]]
    if workload.api in (("batch", "Job"), ("apps", "StatefulSet")):
        parents += [(metadata["labels"][label], kind) for label, kind in _PARENT_LABELS.items()]
    for where, kind in parents:
        if where and kind in _PARENTS:
            raise NotGated(where, Reason.OWNED, f"its {kind} decides the group", "inject that")


def unsupported(workload: Workload) -> NotGated:
    manifest = workload.manifest
    name = plain(f"{manifest['apiVersion'].text()} {manifest['kind'].text()}", 80).strip()
    unknown = f"{name} is not supported: Muster does not know how it names its pods"
    problem = _UNSUPPORTED.get(workload.api[1], unknown)
    return NotGated(manifest["kind"], Reason.UNSUPPORTED, problem)
