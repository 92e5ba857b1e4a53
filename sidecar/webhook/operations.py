"""What becomes of an object that is created or updated.

An update keeps the stored gate exactly, unless the author changed what the gate depends on and the
kind lets its templates change.
"""

import json
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

from sidecar.manifests.field import Manifest, root_of
from sidecar.manifests.finding import Reason
from sidecar.manifests.read.neighbours import api_of
from sidecar.manifests.read.pod import SERVICE_LABEL, WAITER, pods_in, templates_in
from sidecar.webhook import basis
from sidecar.webhook.api import ApiError
from sidecar.webhook.cluster import SHARED, Cluster
from sidecar.webhook.gating import Defaults, gate
from sidecar.webhook.record import Record
from sidecar.webhook.verdict import GATED, HAS_MUSTER, Verdict

_MOST_ANNOTATION_BYTES = 256 << 10  # Kubernetes refuses an object with more
# etcd stores 1.5 MiB, and the object's status and managed fields are still to come.
_MOST_BYTES = 1280 << 10
_IMMUTABLE = ("Job", "JobSet", "AppWrapper")  # Volcano's kind is Job too
_FIXED_IN_A_STATEFULSET = ("serviceName", "podManagementPolicy")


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
    return any(pod.server for pod in pods_in(root_of(manifest)["spec"]))


def _waits_in_another_image(manifest: Manifest) -> bool:
    """If the trainer's image was corrected in a copy, the old one may be impossible to pull."""
    pods = pods_in(root_of(manifest)["spec"])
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


def update(manifest: Manifest, stored: Manifest, defaults: Defaults, cluster: Cluster) -> Verdict:
    """The injector's own image and defaults never cause a change."""
    record = Record.on(stored)
    if record is None:
        return _never_gated(manifest, defaults, cluster)
    # They differ where an earlier call for this same update has made a new gate.
    own = Record.on(manifest) or record
    bare, bare_stored = own.undo(manifest), record.undo(stored)
    is_resized = basis.rosters(bare) != basis.rosters(bare_stored)
    is_tuned = basis.options(bare) != basis.options(bare_stored)
    is_rebuilt = basis.containers(bare) != basis.containers(bare_stored)

    obstacle = _obstacle(stored, is_rebuilt)
    if (is_resized or is_tuned or is_rebuilt) and not obstacle:
        try:
            verdict = _gate_again(bare, stored, record, defaults, cluster)
            if is_rebuilt or Reason.INVALID not in verdict.results:
                return verdict
            obstacle = verdict.warnings[0]  # A mistake in an annotation must not restart the pods.
        except ApiError as error:
            obstacle = str(error)
    kept = record.carry(stored, manifest if own == record else bare)
    warning = f"{root_of(manifest).place}: keeps the gate and roster that it has: {obstacle}"
    return Verdict(kept, warnings=[warning] if is_resized or is_tuned else [])


def _never_gated(manifest: Manifest, defaults: Defaults, cluster: Cluster) -> Verdict:
    """Only a CronJob gains a gate, since its template is that of Jobs yet to come."""
    if manifest.get("kind") == "CronJob":
        verdict = create(manifest, defaults, cluster)
        if GATED in verdict.results or verdict.audited:
            return verdict
    return Verdict(manifest)


def _obstacle(stored: Manifest, is_rebuilt: bool) -> str:
    root = root_of(stored)
    api_group, kind = api_of(root)
    if kind in _IMMUTABLE:
        return "its pod templates cannot be changed"
    if root["metadata"]["deletionTimestamp"]:
        return "it is being deleted"
    # That operator replaces no pod, so new ones would wait for peers that know another roster.
    is_running = api_group == "kubeflow.org" and not root["spec"]["runPolicy"]["suspend"].flag()
    return "its running pods would keep the old roster" if is_running and not is_rebuilt else ""


def _gate_again(
    bare: Manifest, stored: Manifest, record: Record, defaults: Defaults, cluster: Cluster
) -> Verdict:
    pinned = deepcopy(bare)
    if stored["kind"] == "StatefulSet":
        for change in record.changes:
            if (key := change.at[0]) in _FIXED_IN_A_STATEFULSET:
                pinned["spec"][key] = stored["spec"].get(key)
    # This field tells `inject` that the object exists. An unconditional update leaves it out.
    pinned["metadata"]["resourceVersion"] = stored["metadata"].get("resourceVersion")
    verdict = gate(pinned, defaults, cluster, had_gate=has_sidecar(stored))
    result = deepcopy(bare) | {"spec": verdict.manifest["spec"]}
    # The record is kept even if the gate is gone, so that immutable fields stay and the gate can
    # return.
    return recorded(bare, replace(verdict, manifest=result), cluster)
