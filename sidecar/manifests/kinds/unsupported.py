"""Kinds that make pods and are never gated, and why."""

from sidecar.manifests.finding import NotGated, Reason, not_gated
from sidecar.manifests.read.workload import Workload
from sidecar.text import plain

_RAY = "Ray's workers wait for the head themselves, and have no fixed names"
_UNNUMBERED = "its pods have no ranks or fixed names"

REASONS = {
    "RayCluster": _RAY,
    "RayJob": _RAY,
    "RayService": _RAY,
    "TrainJob": "a TrainJob cannot add containers; pass its runtime",
    "Deployment": f"a Deployment is not supported: {_UNNUMBERED}",
    "ReplicaSet": f"a ReplicaSet is not supported: {_UNNUMBERED}",
    "DaemonSet": f"a DaemonSet is not supported: {_UNNUMBERED}",
    "Pod": "a bare Pod is not supported: nothing says who its peers are",
}


def explain(workload: Workload) -> NotGated:
    manifest = workload.manifest
    name = plain(f"{manifest['apiVersion'].text()} {manifest['kind'].text()}", 80).strip()
    unknown = f"{name} is not supported: Muster does not know how it names its pods"
    return not_gated(manifest["kind"], Reason.UNSUPPORTED, REASONS.get(workload.api[1], unknown))
