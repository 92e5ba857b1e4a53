"""A new workload."""

import json
from contextlib import suppress

from sidecar.manifests.finding import Reason
from sidecar.manifests.read.call import WAITER
from sidecar.manifests.read.pod import SERVICE_LABEL, PodTemplate, templates_in
from sidecar.webhook import basis
from sidecar.webhook.api import ApiError
from sidecar.webhook.cluster import Cluster
from sidecar.webhook.gating import Defaults, gate
from sidecar.webhook.record import Record, root_of
from sidecar.webhook.services import SHARED
from sidecar.webhook.verdict import GATED, HAS_MUSTER, Manifest, Verdict

_MOST_ANNOTATION_BYTES = 256 << 10  # Kubernetes refuses an object with more
# etcd stores 1.5 MiB, and the object's status and managed fields are still to come.
_MOST_BYTES = 1280 << 10


def create(manifest: Manifest, defaults: Defaults, cluster: Cluster) -> Verdict:
    if record := Record.on(manifest):
        # We are asked again after another webhook's edit, or this is a copy of a gated workload.
        bare = record.undo(manifest)
        is_same = record.basis == basis.summary(bare, cluster.namespace)
        if cluster.is_audit or (is_same and not _waits_in_another_image(manifest)):
            _bring_back_services(manifest, cluster)
            return Verdict(manifest)
        manifest = bare
    elif has_sidecar(manifest):
        _bring_back_services(manifest, cluster)
        return Verdict(manifest, [HAS_MUSTER])
    verdict = gate(manifest, defaults, cluster)
    return recorded(manifest, verdict, cluster) if GATED in verdict.results else verdict


def has_sidecar(manifest: Manifest) -> bool:
    return any(PodTemplate(each).server for each in templates_in(root_of(manifest)["spec"]))


def _waits_in_another_image(manifest: Manifest) -> bool:
    """If the trainer's image was corrected in a copy, the old one may be impossible to pull."""
    pods = map(PodTemplate, templates_in(root_of(manifest)["spec"]))
    pairs = ((pod.spec["initContainers"].named(WAITER), pod.trainer) for pod in pods)
    return any(w and w["command"] and w["image"].value != t["image"].value for w, t in pairs)


def recorded(bare: Manifest, verdict: Verdict, cluster: Cluster) -> Verdict:
    gated = verdict.manifest
    Record.between(bare, gated, basis.summary(bare, cluster.namespace)).write(gated)
    annotations = gated["metadata"]["annotations"]
    size = sum(len(f"{key}{value}".encode()) for key, value in annotations.items())
    if size > _MOST_ANNOTATION_BYTES:
        problem = "its annotations leave no room for the injector's; shorten them"
    elif len(json.dumps(gated, ensure_ascii=False, separators=(",", ":")).encode()) > _MOST_BYTES:
        problem = "with a gate it would be too large for the cluster to store; split it"
    else:
        return verdict
    return Verdict(bare, [Reason.NO_ROOM], [f"{root_of(bare).place}: {problem} (left as it is)"])


def _bring_back_services(manifest: Manifest, cluster: Cluster) -> None:
    """Create the shared Service again if it was deleted.

    A CronJob's Jobs are already gated when they are made.
    """
    templates = templates_in(root_of(manifest)["spec"])
    names = {each["metadata"]["labels"][SERVICE_LABEL].text() for each in templates}
    for name in names.intersection(SHARED):
        # The gate stays. If the Service cannot be made, the deadline opens it.
        with suppress(ApiError):
            if not cluster.has_service(name):
                cluster.create_service(name)
