"""Policies and proxies that would keep the sidecars from reaching each other."""

from collections.abc import Iterator

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Reason
from sidecar.manifests.read.group import Group, ReplicaRole
from sidecar.manifests.read.neighbours import matches
from sidecar.manifests.read.pod import GROUP_LABEL, SIDECAR, Gate, PodTemplate

_MESHES = {"sidecar.istio.io/inject": "true", "linkerd.io/inject": "enabled"}
_EXEMPTIONS = (
    "traffic.sidecar.istio.io/excludeOutboundPorts",
    "config.linkerd.io/skip-outbound-ports",
)


def check(group: Group, gate: Gate, port: int) -> Iterator[Finding]:
    for role in group.roles:
        if gate != "exec":
            yield from check_mesh(role.pod, port)
        # A launcher uses only the port that mpirun needs anyway.
        if not group.is_launcher and group.size > 1 and not role.pod.spec["hostNetwork"].flag():
            yield from _check_policies(group, role, port)


def _check_policies(group: Group, role: ReplicaRole, port: int) -> Iterator[Finding]:
    """A policy is never repaired, because its owner decides what it allows."""
    ours = {GROUP_LABEL: group.workload.label}
    policies = group.neighbours.policies_selecting(role.labels | ours)
    for direction, side in (("ingress", "from"), ("egress", "to")):
        binding = [each["spec"] for each in policies if _binds(each["spec"], direction)]
        rules = [rule for spec in binding for rule in spec[direction] if _opens(rule, port)]
        if binding and not all(
            any(_admits(rule[side], peer.labels | ours, group) for rule in rules)
            for peer in group.roles
        ):
            problem = f"it keeps the sidecars of {group.workload.label!r} from reaching each other"
            fix = f"allow TCP port {port} {side} the group's own pods"
            yield Finding(binding[0][direction], problem, fix, Reason.NETWORK)


def _binds(spec: Field, direction: str) -> bool:
    if types := spec["policyTypes"].texts():
        return direction.title() in types
    return direction == "ingress" or bool(spec["egress"].value)


def _opens(rule: Field, port: int) -> bool:
    for each in rule["ports"]:
        first = each["port"].value
        in_range = isinstance(first, int) and first <= port <= each["endPort"].number(first)
        if each["protocol"].text("TCP") == "TCP" and (in_range or first in (SIDECAR, None)):
            return True
    return not rule["ports"].value


def _admits(peers: Field, labels: dict[str, str], group: Group) -> bool:
    """Whether a rule allows the group's own pods.

    A rule that depends on something outside the input, such as an address, is assumed to allow
    them.
    """
    namespace = group.workload.namespace
    for peer in peers:
        named = peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"].text()
        is_elsewhere = named and named != namespace and (namespace or not peer["podSelector"])
        if not is_elsewhere and matches(peer["podSelector"], labels):
            return True
    return not peers.value


def check_mesh(pod: PodTemplate, port: int) -> Iterator[Finding]:
    metadata = pod.template["metadata"]
    annotations = metadata["annotations"]
    is_native = annotations["sidecar.istio.io/nativeSidecar"].value == "true"
    if is_native or any(str(port) in str(annotations[key].value) for key in _EXEMPTIONS):
        return
    for key, value in _MESHES.items():
        for where in (metadata["labels"][key], annotations[key]):
            if where.value == value:
                problem = "the mesh's proxy may start only after the gate, which needs the network"
                fix = f"exempt port {port} from the mesh, or use --gate exec"
                yield Finding(where, problem, fix, Reason.NETWORK)
