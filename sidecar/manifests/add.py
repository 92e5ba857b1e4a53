"""The one object that `inject` adds: a headless Service, for a Job or StatefulSet that has none."""

from typing import Any

from sidecar.manifests.read.call import SIDECAR
from sidecar.manifests.read.group import Group, default_subdomain
from sidecar.manifests.read.pod import GROUP_LABEL
from sidecar.roster import DEFAULT_PORT

# A subdomain that the user named may be shared, so its Service cannot select just one group.
SERVICE_LABEL = "muster/service"


def selector_for(group: Group, name: str) -> dict[str, str]:
    if name == default_subdomain(group.workload):
        return {GROUP_LABEL: group.workload.label}
    return {SERVICE_LABEL: name}


def headless_service(group: Group, name: str) -> dict[str, Any]:
    namespace = group.workload.namespace
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {
            "name": name,
            **({"namespace": namespace} if namespace else {}),
            "labels": selector_for(group, name),
        },
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": selector_for(group, name),
            "ports": [{"name": SIDECAR, "port": DEFAULT_PORT}],
        },
    }
