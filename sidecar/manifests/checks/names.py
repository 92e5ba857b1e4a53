"""The pods' names: DNS, the headless Service that gives them, and the roster that lists them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sidecar.errors import ConfigError
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Reason, wrong_value
from sidecar.manifests.read import downward
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.neighbours import selects
from sidecar.manifests.read.pod import GROUP_LABEL, SERVICE_LABEL, SIDECAR, Call, Given, PodTemplate
from sidecar.manifests.yaml import spelling
from sidecar.roster import DEFAULT_PORT, is_address, parse_peers, same_host

_FIX = "run `muster inject` again, or correct it"


def check_dns(group: Group) -> Iterator[Finding]:
    """Whether the names are valid, and whether the pods ask a resolver that knows them."""
    try:
        _check_longest_names(group)
    except ConfigError as error:
        yield Finding(group.workload.manifest["metadata"]["name"], str(error))
    for pod in group.pods:
        spec = pod.spec
        policy = spec["dnsPolicy"].text("ClusterFirst")
        if spec["hostNetwork"].flag() and policy in ("ClusterFirst", "Default"):
            problem = "with hostNetwork the pod asks the node's DNS, which knows no pod names"
            yield wrong_value(spec["dnsPolicy"], problem, "ClusterFirstWithHostNet")
        elif policy == "Default":
            problem = "the pod asks the node's DNS, which knows no pod names"
            yield wrong_value(spec["dnsPolicy"], problem, "ClusterFirst")


def pod_hosts(group: Group) -> list[str]:
    """The names that the workload gives its pods, in rank order. Empty if they are invalid."""
    with suppress(ConfigError):
        return hosts_in(downward.expand(group.peers, group.examples), group.size)
    return []


def hosts_in(peers: str | None, size: int | None, where: str = "pod names") -> list[str]:
    return [each.host for each in parse_peers(peers, size, DEFAULT_PORT, where)] if peers else []


def _check_longest_names(group: Group) -> None:
    """Check the longest names first, so that a large group's other names need not be built."""
    peers = downward.expand(group.peers, group.examples) or ""
    longest = re.sub(r"\{[0-9]+\.\.([0-9]+)\}", r"\1", peers).replace("{rank}", str(group.size - 1))
    try:
        hosts_in(longest, None)
    except ConfigError:
        hosts_in(peers, group.size)


def check_service(group: Group, is_gated: bool) -> Iterator[Finding]:
    name = group.service_name
    if group.subdomain is not None and not name:
        services = group.neighbours.services_selecting(group.roles[0].labels)
        fitting = (each["metadata"]["name"].text() for each in services if _is_headless(each))
        problem = "without a headless Service's name here, the pods have no DNS names"
        name = next(fitting, "") or group.workload.default_subdomain
        yield replace(wrong_value(group.subdomain, problem, name), is_routine=True, repaired="")
    # An operator makes its Service only if none has that name.
    elif name and (service := group.neighbours.named("Service", name)):
        yield from _check_existing(service, group, is_gated)


def missing_service(group: Group) -> Finding | None:
    """A finding if the Service that the pods name is absent."""
    where = group.subdomain
    if not where or not where.text() or group.neighbours.named("Service", where.text()):
        return None
    problem = f"the pods get their names from the Service {where.text()!r}, which was not found"
    example = spelling.flow(headless_service(group, where.text()))
    return Finding(where, problem, f"pass it in too, or else add this: {example}", Reason.NO_NAMES)


def headless_service(group: Group, name: str) -> dict[str, Any]:
    workload = group.workload
    # A subdomain that the user named may be shared, so its Service cannot select just one group.
    is_ours = name == workload.default_subdomain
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


def _check_existing(service: Field, group: Group, is_gated: bool) -> Iterator[Finding]:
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


def check_roster(group: Group, pod: PodTemplate, server: Call) -> Iterator[Finding]:
    """Whether the roster that the sidecar is given matches the pods that will be made."""
    given = server.options(group.examples)
    peers, size, rank = (given.get(name) for name in ("peers", "size", "rank"))
    if size and size.value and not re.fullmatch(r"\s*[0-9]{1,9}\s*", size.value):
        yield Finding(size.where, f"the size {size.value!r} is not a whole number", _FIX)
        return
    count = int(size.value) if size and size.value else None
    if rank and rank.value and group.size > 1 and len(group.roles) == 1 and not group.is_launcher:
        problem = f"every pod of this template would have rank {rank.value}"
        yield Finding(rank.where, problem, "take it from the pod's index, or leave it out")

    if group.overridable:
        if size:
            yield Finding(size.where, "each TrainJob sets its own size", _FIX)
    elif peers and peers.value and peers.value != "none" and (count is not None or size is None):
        if (peers.value, count) != (downward.expand(group.peers, group.examples), group.size):
            yield from _compare(group, pod, peers, count)
    elif size and count is not None and count != group.size:
        yield Finding(size.where, f"the size is {count}, but the group has {group.size} pods", _FIX)


def _compare(group: Group, pod: PodTemplate, peers: Given, count: int | None) -> Iterator[Finding]:
    try:
        named = hosts_in(peers.value, count, "the roster")
    except ConfigError as error:
        yield Finding(peers.where, str(error))
        return
    own = pod_hosts(group)
    if not own or any(map(is_address, named)):
        return
    strangers = _not_among(named, own)
    # A roster that was written by hand may span several workloads, such as one Job for the leader.
    shapes = {_shape(host) for host in own}
    is_wider = not pod.is_injected and shapes.isdisjoint(map(_shape, strangers))
    if (is_wider or not strangers) and not _not_among(own, named):
        return
    if len(named) != len(own):
        problem = f"the roster's size is {len(named)}, but the group has {group.size} pods"
    else:
        wrong = (strangers or named)[0]
        problem = f"the roster has {wrong!r}, but the pods have names such as {own[0]!r}"
    yield Finding(peers.where, problem, _FIX)


def _not_among(hosts: list[str], others: list[str]) -> list[str]:
    by_label = {other.partition(".")[0]: other for other in others}
    return [host for host in hosts if not same_host(host, by_label.get(host.partition(".")[0], ""))]


def _shape(host: str) -> str:
    return re.sub("[0-9]+", "", host.partition(".")[0])
