"""Variables that the kubelet fills in from a pod's own metadata, written `$(NAME)` in values."""

import re
from collections.abc import Mapping
from typing import Any

FIELD_PATHS = {
    "POD_NAME": "metadata.name",
    "POD_UID": "metadata.uid",
    "NODE_NAME": "spec.nodeName",
    "POD_INDEX": "metadata.labels['apps.kubernetes.io/pod-index']",
    "JOB_NAME": "metadata.labels['batch.kubernetes.io/job-name']",
    "JOB_UID": "metadata.labels['batch.kubernetes.io/controller-uid']",
    "JOB_INDEX": "metadata.annotations['batch.kubernetes.io/job-completion-index']",
    "JOBSET_NAME": "metadata.labels['jobset.sigs.k8s.io/jobset-name']",
    "JOBSET_UID": "metadata.labels['jobset.sigs.k8s.io/jobset-uid']",
    "JOBSET_ATTEMPT": "metadata.labels['jobset.sigs.k8s.io/restart-attempt']",
    "GROUP_NAME": "metadata.labels['leaderworkerset.sigs.k8s.io/name']",
    "GROUP_INDEX": "metadata.labels['leaderworkerset.sigs.k8s.io/group-index']",
    "GROUP_REVISION": "metadata.labels['leaderworkerset.sigs.k8s.io/template-revision-hash']",
    "WORKER_INDEX": "metadata.labels['leaderworkerset.sigs.k8s.io/worker-index']",
    "REPLICA_JOB": "metadata.labels['training.kubeflow.org/job-name']",
    "REPLICA_INDEX": "metadata.labels['training.kubeflow.org/replica-index']",
    "VOLCANO_JOB": "metadata.labels['volcano.sh/job-name']",
}

_LONGEST_VALUE = 128 * 1024
_REFERENCE = re.compile(r"\$\((\w+)\)")


def env_list(values: Mapping[str, str]) -> list[dict[str, Any]]:
    """A container's `env`. The kubelet expands only names that are defined further up."""
    references: dict[str, dict[str, Any]] = {}
    entries = []
    for name, value in values.items():
        if whole := _REFERENCE.fullmatch(value):
            entries.append(_from_field(name, whole[1]))
        else:
            references |= {used: _from_field(used, used) for used in _REFERENCE.findall(value)}
            entries.append({"name": name, "value": value})
    return [*references.values(), *entries]


def expand(text: str, values: Mapping[str, str | None]) -> str | None:
    """None if `text` uses a variable whose value only the cluster knows."""
    if "$" not in text and len(text) < _LONGEST_VALUE:
        return text
    pieces = text.split("$$")
    if any(values.get(name) is None for piece in pieces for name in _REFERENCE.findall(piece)):
        return None
    expanded = "$".join(_REFERENCE.sub(lambda found: values[found[1]] or "", p) for p in pieces)
    # Variables that each repeat the last could grow without end, and Linux would refuse this one.
    return expanded if len(expanded) < _LONGEST_VALUE else None


def literal(text: str) -> str:
    """Spelled so that the kubelet expands nothing in it."""
    return text.replace("$", "$$")


def _from_field(name: str, variable: str) -> dict[str, Any]:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": FIELD_PATHS[variable]}}}
