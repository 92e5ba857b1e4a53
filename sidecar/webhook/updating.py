"""A change to a workload that exists, and may be running.

An update keeps the stored gate exactly, unless the author changed what the gate depends on and the
kind lets its templates change. The injector's own image and defaults never cause a change.
"""

from copy import deepcopy
from dataclasses import replace

from sidecar.manifests.finding import Reason
from sidecar.manifests.read.workload import api_of
from sidecar.webhook import basis
from sidecar.webhook.api import ApiError
from sidecar.webhook.cluster import Cluster
from sidecar.webhook.creating import create, has_sidecar, recorded
from sidecar.webhook.gating import Defaults, gate
from sidecar.webhook.record import Record, root_of
from sidecar.webhook.verdict import GATED, Manifest, Verdict

_IMMUTABLE = ("Job", "JobSet", "AppWrapper")  # Volcano's kind is Job too
_FIXED_IN_A_STATEFULSET = ("serviceName", "podManagementPolicy")


def update(manifest: Manifest, stored: Manifest, defaults: Defaults, cluster: Cluster) -> Verdict:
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
