"""Requirements that only a gated container could meet."""

from collections.abc import Iterator

from sidecar.config.requirements import parse_requirement
from sidecar.errors import ConfigError
from sidecar.manifests.checks.roster import valid_hosts
from sidecar.manifests.checks.service import neighbouring_services, selects
from sidecar.manifests.finding import Finding
from sidecar.manifests.group import Group
from sidecar.manifests.options import listen_port, read_option
from sidecar.manifests.pod import Call, Pod, is_init
from sidecar.manifests.stream import Stream
from sidecar.roster import same_host


def check(stream: Stream, group: Group, pod: Pod, server: Call) -> Iterator[Finding]:
    yield from _check_peer_port(group, pod, server)
    required = read_option(server, "require", group.examples)
    if not required or not required.value:
        return
    services = (each for each in neighbouring_services(stream, group) if selects(each, group))
    gated = ["localhost", "127.0.0.1", *valid_hosts(group)]
    gated += [service["metadata"]["name"].text() for service in services]
    if pod.spec["hostNetwork"].flag():
        gated = gated[2:]
    for url in required.value.split():
        try:
            wanted = parse_requirement(url)
        except ConfigError as error:
            problem, _, fix = str(error).partition("; ")
            yield Finding(required.where, problem, fix or "correct it")
            continue
        if (
            pod.gate != "none"
            and wanted.kind != "dns"
            and wanted.port not in {listen_port(server), *_ungated_ports(group)}
            and any(_is_form_of(wanted.host, host) for host in gated)
        ):
            yield Finding(
                required.where,
                f"port {wanted.port} of {wanted.host!r} is gated: "
                "it opens only after the release, which would wait for it",
                "remove the requirement; to start rank 0 first, use --leader-first",
            )


def _check_peer_port(group: Group, pod: Pod, server: Call) -> Iterator[Finding]:
    peer_check = read_option(server, "peer-check", group.examples)
    if not peer_check or pod.gate == "none" or group.size == 1:
        return
    kind, _, port = (peer_check.value or "").partition(":")
    if kind == "tcp" and port not in map(str, {listen_port(server), *_ungated_ports(group)}):
        problem = f"port {port} of each peer is gated: it opens only after the release"
        yield Finding(peer_check.where, problem, "remove it, so that the sidecars check each other")


def _is_form_of(required: str, host: str) -> bool:
    """`train.team.svc` is the Service `train`, but `train.example.com` is not."""
    labels = required.split(".")
    is_outside = "." not in host and len(labels) > 2 and labels[2] != "svc"
    return same_host(required, host) and not is_outside


def _ungated_ports(group: Group) -> Iterator[int]:
    """Declared by containers that run while the pod is held."""
    for role in group.roles:
        pod = Pod(role.template, group.trainer_name)
        for container in pod.containers:
            is_beside_trainer = pod.gate == "exec" and container != pod.trainer
            if is_init(container) or is_beside_trainer:
                yield from (port["containerPort"].number(0) for port in container["ports"])
