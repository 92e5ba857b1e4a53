"""The headless Service that gives the pods of a Job or StatefulSet their names."""

from collections.abc import Iterator
from typing import Any

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Repair, wrong_value
from sidecar.manifests.group import GROUP_LABEL, Group, default_subdomain
from sidecar.manifests.pod import SIDECAR
from sidecar.manifests.stream import Stream
from sidecar.roster import DEFAULT_PORT

# A subdomain that the user named may be shared, so its Service cannot select just one group.
_SERVICE_LABEL = "muster/service"


def check(stream: Stream, group: Group, is_gated: bool) -> Iterator[Finding]:
    if group.subdomain is None:
        return
    services = neighbouring_services(stream, group)
    name = group.subdomain.text()
    if not name:
        fitting = (s["metadata"]["name"].text() for s in services if _fits(s, group))
        name = next(fitting, "") or default_subdomain(group.workload)
        problem = "without a headless Service's name here, the pods have no DNS names"
        yield wrong_value(group.subdomain, problem, name)
    elif service := next((s for s in services if s["metadata"]["name"].text() == name), None):
        yield from _check_service(service, group, is_gated)
    else:
        yield Finding(
            group.subdomain,
            f"no headless Service {name!r} is in the input, and without it the pods have no names",
            "add one with clusterIP: None and publishNotReadyAddresses: true, "
            "or pass the file that has it too",
            Repair(_added(name, group), lambda: _add_service(stream, group, name)),
        )


def neighbouring_services(stream: Stream, group: Group) -> list[Field]:
    """Services that are, or with `kubectl -n` may be, in the workload's namespace."""
    namespace = _namespace(group.workload)
    services = [
        each
        for each in stream.objects
        if (each["apiVersion"].text(), each["kind"].text()) == ("v1", "Service")
        and (not namespace or _namespace(each) in ("", namespace))
    ]
    return sorted(services, key=lambda service: _namespace(service) != namespace)


def selects(service: Field, group: Group) -> bool:
    selector = service["spec"]["selector"].mapping()
    labels = {**group.controller_labels, **group.roles[0].template["metadata"]["labels"].mapping()}
    return bool(selector) and all(labels.get(key) == value for key, value in selector.items())


def _fits(service: Field, group: Group) -> bool:
    return _is_headless(service) and selects(service, group)


def _is_headless(service: Field) -> bool:
    spec = service["spec"]
    return "None" in (spec["clusterIP"].text(), *spec["clusterIPs"].texts())


def _check_service(service: Field, group: Group, is_gated: bool) -> Iterator[Finding]:
    spec = service["spec"]
    if not _is_headless(service):
        yield Finding(
            spec["clusterIP"],
            f"the Service is not headless, so it cannot name the pods of {group.label!r}",
            "set it to None, or give the pods a Service of their own",
        )
    elif not selects(service, group) and spec["selector"].mapping().keys() == {_SERVICE_LABEL}:
        label = group.roles[0].template["metadata"]["labels"][_SERVICE_LABEL]
        yield wrong_value(
            label, "the Service selects by it", spec["selector"][_SERVICE_LABEL].text()
        )
    elif not selects(service, group):
        yield Finding(
            spec["selector"],
            f"it does not select all pods of {group.label!r}, so they get no DNS names",
            "select a label that their template has",
        )
    elif is_gated and not spec["publishNotReadyAddresses"].flag():
        problem = "pods at the gate are not Ready, so get no DNS names"
        yield wrong_value(spec["publishNotReadyAddresses"], problem, True)


def _added(name: str, group: Group) -> str:
    told = f"added the headless Service {name!r}, which gives the pods their DNS names"
    if name == default_subdomain(group.workload):
        return told
    return f"{told}; if you keep that Service elsewhere, pass it in too, or this one replaces it"


def _add_service(stream: Stream, group: Group, name: str) -> None:
    metadata: dict[str, Any] = {"name": name}
    if namespace := _namespace(group.workload):
        metadata["namespace"] = namespace
    is_own = name == default_subdomain(group.workload)
    key, value = (GROUP_LABEL, group.label) if is_own else (_SERVICE_LABEL, name)
    group.roles[0].template["metadata"]["labels"][key].set(value)
    stream.add(
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata | {"labels": {key: value}},
            "spec": {
                "clusterIP": "None",
                "publishNotReadyAddresses": True,
                "selector": {key: value},
                "ports": [{"name": SIDECAR, "port": DEFAULT_PORT}],
            },
        }
    )


def _namespace(manifest: Field) -> str:
    return manifest["metadata"]["namespace"].text()
