"""What a gate depends on. While these stay the same, so does the gate."""

from typing import Any

from sidecar.errors import ConfigError
from sidecar.manifests import kinds
from sidecar.manifests.choices import AUDIT, SWITCH
from sidecar.manifests.field import Manifest, root_of
from sidecar.manifests.finding import NotGated
from sidecar.manifests.read import quantity
from sidecar.manifests.read.group import Workload, unwrapped
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.pod import templates_in
from sidecar.webhook.record import digest


def rosters(bare: Manifest) -> list[Any]:
    """The rosters that are written into the pods. Other kinds read their size at run time."""
    found: list[Any] = []
    for workload in _workloads(bare):
        try:
            groups = kinds.read_groups(workload, {})
        except (NotGated, ConfigError):
            found.append(None)
        else:
            found += [(group.size, group.peers) for group in groups if group.roster is None]
    return found


def options(bare: Manifest) -> list[Any]:
    found = []
    for owner in (owner for workload in _workloads(bare) for owner in workload.owners):
        annotations = owner["metadata"]["annotations"].mapping()
        ours = {key: value for key, value in annotations.items() if key.startswith("muster/")}
        found.append([ours, owner["metadata"]["labels"][SWITCH].text() in ("false", AUDIT)])
    return found


def containers(bare: Manifest) -> list[Any]:
    """Only the containers are compared, because a queue edits the rest of a template when it admits
    a workload.
    """
    specs = (template["spec"] for template in templates_in(root_of(bare)["spec"]))
    lists = ("initContainers", "containers")
    return [_meaning({key: spec[key].value for key in lists}) for spec in specs]


def summary(bare: Manifest, namespace: str) -> str:
    parts = [namespace, bare["metadata"].get("name"), rosters(bare), options(bare)]
    # Kueue's webhook may name the default queue after ours has run, and a deadline depends on it.
    queued = ["queued" for workload in _workloads(bare) if workload.is_queued]
    return digest(parts + queued)


def _meaning(value: Any, is_amount: bool = False) -> Any:
    """A Go client that reads an object and writes it back respells empty fields and amounts."""
    if isinstance(value, dict):
        inner = {
            key: _meaning(each, is_amount or key in ("requests", "limits"))
            for key, each in value.items()
        }
        return {key: each for key, each in inner.items() if each}
    if isinstance(value, list):
        return list(map(_meaning, value))
    return quantity.parse(str(value)) if is_amount else value


def _workloads(manifest: Manifest) -> list[Workload]:
    return list(unwrapped(root_of(manifest), Neighbours()))
