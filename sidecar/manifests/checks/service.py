"""The headless Service that gives the pods their names."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Reason, wrong_value
from sidecar.manifests.read.call import SIDECAR
from sidecar.manifests.read.group import Group, default_subdomain
from sidecar.manifests.read.neighbours import Neighbours, selects
from sidecar.manifests.read.pod import GROUP_LABEL, SERVICE_LABEL
from sidecar.manifests.yaml import render
from sidecar.roster import DEFAULT_PORT


def check(neighbours: Neighbours, group: Group, is_gated: bool) -> Iterator[Finding]:
    namespace = group.workload.namespace
    name = group.operator_service if group.subdomain is None else group.subdomain.text()
    if group.subdomain is not None and not name:
        services = neighbours.services_selecting(namespace, group.roles[0].labels)
        fitting = (each["metadata"]["name"].text() for each in services if _is_headless(each))
        problem = "without a headless Service's name here, the pods have no DNS names"
        name = next(fitting, "") or default_subdomain(group.workload)
        yield replace(wrong_value(group.subdomain, problem, name), is_routine=True, repaired="")
    # An operator makes its Service only if none has that name.
    elif name and (service := neighbours.named("Service", namespace, name)):
        yield from _check_service(service, group, is_gated)


def missing(neighbours: Neighbours, group: Group) -> Finding | None:
    """A finding if the Service that the pods name is absent."""
    where, namespace = group.subdomain, group.workload.namespace
    if not where or not where.text() or neighbours.named("Service", namespace, where.text()):
        return None
    problem = f"the pods get their names from the Service {where.text()!r}, which was not found"
    example = render.flow(headless_service(group, where.text()))
    return Finding(where, problem, f"pass it in too, or else add this: {example}", Reason.NO_NAMES)


def headless_service(group: Group, name: str) -> dict[str, Any]:
    workload = group.workload
    # A subdomain that the user named may be shared, so its Service cannot select just one group.
    is_ours = name == default_subdomain(workload)
    labels = {GROUP_LABEL: workload.label} if is_ours else {SERVICE_LABEL: name}
    namespace = {"namespace": workload.namespace} if workload.namespace else {}
    return service_for(labels, {"name": name, **namespace, "labels": dict(labels)})


def service_for(selector: dict[str, str], metadata: dict[str, Any]) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata,
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": selector,
            "ports": [{"name": SIDECAR, "port": DEFAULT_PORT}],
        },
    }


def _is_headless(service: Field) -> bool:
    spec = service["spec"]
    return "None" in (spec["clusterIP"].text(), *spec["clusterIPs"].texts())


def _check_service(service: Field, group: Group, is_gated: bool) -> Iterator[Finding]:
    spec, label = service["spec"], group.workload.label
    selects_all = all(selects(service, {GROUP_LABEL: label} | role.labels) for role in group.roles)
    if not _is_headless(service):
        problem = f"it is not headless, so only some DNS servers name the pods of {label!r}"
        fix = "set it to None, or give the pods a Service of their own"
        yield Finding(spec["clusterIP"], problem, fix, Reason.NO_NAMES)
    elif not selects_all and spec["selector"].mapping().keys() == {SERVICE_LABEL}:
        for labels in (pod.template["metadata"]["labels"] for pod in group.pods):
            wanted = spec["selector"][SERVICE_LABEL].text()
            yield wrong_value(labels[SERVICE_LABEL], "the Service selects by it", wanted)
    elif not selects_all:
        # This is not repaired, because the Service's clients would then be sent to other pods.
        problem = f"it does not select all pods of {label!r}, so they get no DNS names"
        fix = "rename the Service" if group.operator_service else "select a label that they share"
        yield Finding(spec["selector"], problem, fix, Reason.NO_NAMES)
    elif is_gated and not spec["publishNotReadyAddresses"].flag():
        problem = "pods at the gate are not Ready, so get no DNS names"
        yield wrong_value(spec["publishNotReadyAddresses"], problem, True)
