"""Requirements that only a gated container could meet."""

from collections.abc import Iterator

from sidecar.config.requirements import parse_requirement
from sidecar.errors import ConfigError
from sidecar.manifests.checks.dns import pod_hosts
from sidecar.manifests.finding import Finding
from sidecar.manifests.read.call import Call
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.pod import PodTemplate, is_init
from sidecar.roster import same_host


def check(
    neighbours: Neighbours, group: Group, pod: PodTemplate, server: Call
) -> Iterator[Finding]:
    given = server.options(group.examples)
    required, peer_check = given.get("require"), given.get("peer-check")
    if pod.gate == "none" or not (required or peer_check):
        return
    open_ports = {server.port, *_ungated_ports(group)}
    if peer_check and group.size > 1 and not group.is_launcher:
        kind, _, port = (peer_check.value or "").partition(":")
        if kind == "tcp" and port.isdecimal() and port not in map(str, open_ports):
            problem = f"port {port} of each peer is gated: it opens only after the release"
            fix = "remove it, so that the sidecars check each other"
            yield Finding(peer_check.where, problem, fix)
    if not required or not required.value:
        return
    gated = _gated_hosts(neighbours, group, pod)
    for url in required.value.split():
        try:
            wanted = parse_requirement(url)
        except ConfigError:
            continue  # the check of the settings reports it
        if (
            wanted.kind != "dns"
            and wanted.port not in open_ports
            and any(_is_form_of(wanted.host, host) for host in gated)
        ):
            yield Finding(
                required.where,
                f"port {wanted.port} of {wanted.host!r} is gated: "
                "it opens only after the release, which would wait for it",
                "remove the requirement; to start rank 0 first, use --leader-first",
            )


def _gated_hosts(neighbours: Neighbours, group: Group, pod: PodTemplate) -> list[str]:
    hosts = [] if pod.spec["hostNetwork"].flag() else ["localhost", "127.0.0.1"]
    services = neighbours.services_selecting(group.workload.namespace, group.roles[0].labels)
    hosts += [service["metadata"]["name"].text() for service in services]
    return hosts if group.is_launcher else hosts + pod_hosts(group)


def _is_form_of(required: str, host: str) -> bool:
    """`train.team.svc` is the Service `train`, but `train.example.com` is not."""
    labels = required.split(".")
    is_outside = "." not in host and len(labels) > 2 and labels[2] != "svc"
    return same_host(required, host) and not is_outside


def _ungated_ports(group: Group) -> Iterator[int]:
    """Declared by containers that run while the pod is held."""
    for pod in group.pods:
        for container in pod.containers:
            is_beside_trainer = pod.gate == "exec" and container not in pod.trainers
            if is_init(container) or is_beside_trainer:
                yield from (port["containerPort"].number(0) for port in container["ports"])
