"""The sidecar's options, judged by the code that will judge them in the pod."""

from collections.abc import Iterator
from typing import Any

from sidecar.config.from_options import Options, make_settings
from sidecar.config.options import GROUP_OPTIONS, OptionError
from sidecar.config.pod import Pod as Host
from sidecar.config.settings import Settings
from sidecar.errors import ConfigError
from sidecar.manifests.checks.names import pod_hosts
from sidecar.manifests.finding import Finding
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.pod import Call, PodTemplate, covering_mount, is_init, words_of
from sidecar.roster import same_host

# The roster has a check of its own, and only a running pod can find its rank.
_STAND_IN = {"peers": "leader.invalid,member.invalid", "rank": "0"}
_NOT_JUDGED = ("peers", "peers-file", "size", "rank")
# For an option that is set to something that only the cluster knows.
_PLAUSIBLE = {"master-port": "29500", "state-dir": "/run/muster"}


def check(group: Group, pod: PodTemplate, server: Call) -> Iterator[Finding]:
    given = server.options(group.examples)
    values: dict[str, Any] = dict(_STAND_IN)
    for option in GROUP_OPTIONS:
        if option.name not in given:
            continue
        value = given[option.name].value or _PLAUSIBLE.get(option.name)
        if value and option.choices and value not in option.choices:
            problem = f"{option.flag}: is not one of {', '.join(option.choices)}"
            yield Finding(given[option.name].where, problem)
        elif value and option.name not in _NOT_JUDGED:
            values[option.key] = value if option.metavar else server.is_switched_on(option.name)
    try:
        settings = make_settings(Options(**values), Host(), server.environ | _trainer_ports(pod))
    except ConfigError as error:
        named = given.get(error.name) if isinstance(error, OptionError) else None
        yield Finding(named.where if named else server.container, str(error))
        return

    if pod.gate != "none" and (settings.requirements or settings.peer_check == "tcp"):
        yield from _check_gated_ports(group, pod, server, settings)
    words = words_of(pod.trainer)
    if "--no-launch-env" in words:
        words = words[words.index("--no-launch-env") :]
    is_told = any("/env" in word or "muster" in word for word in words)
    if settings.master_port is None and pod.gate in ("init", "probe") and not is_told:
        problem = f"under the {pod.gate} gate the trainer is never told which port 'auto' chose"
        yield Finding(given["master-port"].where, problem, "give a port, or use --gate exec")
    for wanted in settings.requirements:
        is_file = wanted.kind.endswith("file") and server.subcommand == "serve"
        if is_file and not covering_mount(server.container, wanted.path):
            problem = f"{wanted.label!r} is in no volume that the sidecar mounts"
            problem += ", so it never appears"
            yield Finding(given["require"].where, problem, "mount it there")


def _trainer_ports(pod: PodTemplate) -> dict[str, str]:
    entries = ((each["name"].text(), each["value"].value) for each in pod.trainer["env"])
    return {name: str(value) for name, value in entries if name.endswith("MASTER_PORT")}


def _check_gated_ports(
    group: Group, pod: PodTemplate, server: Call, settings: Settings
) -> Iterator[Finding]:
    """Requirements that only a gated container could meet."""
    given, open_ports = server.options(group.examples), {server.port, *_ungated_ports(group)}
    checks_peers = settings.peer_check == "tcp" and group.size > 1 and not group.is_launcher
    if checks_peers and (port := settings.roster[0].port) not in open_ports:
        problem = f"port {port} of each peer is gated: it opens only after the release"
        fix = "remove it, so that the sidecars check each other"
        yield Finding(given["peer-check"].where, problem, fix)
    gated = _gated_hosts(group, pod)
    for wanted in settings.requirements:
        is_gated = any(_is_form_of(wanted.host, host) for host in gated)
        if is_gated and wanted.kind != "dns" and wanted.port not in open_ports:
            problem = f"port {wanted.port} of {wanted.host!r} is gated: "
            problem += "it opens only after the release, which would wait for it"
            fix = "remove the requirement; to start rank 0 first, use --leader-first"
            yield Finding(given["require"].where, problem, fix)


def _gated_hosts(group: Group, pod: PodTemplate) -> list[str]:
    hosts = [] if pod.spec["hostNetwork"].flag() else ["localhost", "127.0.0.1"]
    services = group.neighbours.services_selecting(group.roles[0].labels)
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
