"""LeaderWorkerSet: each replica g is a group of `<name>-<g>` and workers `<name>-<g>-<w>`."""

from collections.abc import Iterator
from dataclasses import replace

from sidecar.manifests.choices import Choices
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Reason, wrong_value
from sidecar.manifests.kinds import statefulset
from sidecar.manifests.kinds.roster import checked_size, name_of, span
from sidecar.manifests.read.group import Group, ReplicaRole, Restarts, Workload
from sidecar.manifests.read.pod import PodTemplate, is_init, port_of

_ORDERED = (
    "start-up is ordered: workers are created only once the leader is Ready, and it waits for them"
)


def read(workload: Workload, choices: Choices) -> list[Group]:
    spec = workload.spec
    templates = spec["leaderWorkerTemplate"].required()
    name, example = name_of(workload, "GROUP_NAME")
    size = checked_size(templates["size"].number(1), templates["size"])
    last_group = str(max(spec["replicas"].number(1) - 1, 0))

    leader = f"{name}-$(GROUP_INDEX)"
    is_unique = spec["networkConfig"]["subdomainPolicy"].text() == "UniquePerReplica"
    subdomain = leader if is_unique else name
    workers = f",{leader}-{span(1, size - 1)}.{subdomain}" if size > 1 else ""

    counts = {"leaderTemplate": 1, "workerTemplate": size - 1}
    if not templates["leaderTemplate"]:
        counts = {"workerTemplate": size}
    labels = {"leaderworkerset.sigs.k8s.io/name": name}
    roles = [
        ReplicaRole(PodTemplate(templates[key]), count, "Always", "$(WORKER_INDEX)", "", labels)
        for key, count in counts.items()
    ]
    in_order = size > 1 and spec["startupPolicy"].text() == "LeaderReady"
    port = _readiness_port(roles[0].pod, roles[-1].pod) if in_order else 0
    is_equal = port and choices.get("master-port", str(port)) == str(port)
    is_equal = is_equal and choices.get("leader-first") != "false"
    is_replaced = is_equal and choices.get("gate") != "none"
    group = Group(
        workload,
        roles,
        size=size,
        peers=f"{leader}.{subdomain}{workers}",
        roster={},  # from LWS_LEADER_ADDRESS and LWS_GROUP_SIZE, which follow a resize
        # In an update, a new leader is up while the old workers still run.
        run_id="$(GROUP_REVISION)",
        options={"leader-first": "true", "master-port": str(port)} if is_replaced else {},
        examples={"GROUP_NAME": example, "GROUP_INDEX": last_group},
        operator_service=f"{name}-0" if is_unique else name,
        declared_by="its kind is LeaderWorkerSet",
        title=f"each group of {size} pod{'s' * (size > 1)}",
        findings=statefulset.name_findings(workload, f"{example}-{last_group}"),
        gated_findings=[_order(spec["startupPolicy"], port * bool(is_equal))] if in_order else [],
        restart_findings=lambda restarts: _restart_findings(workload, restarts),
    )
    return [group]


def _restart_findings(workload: Workload, restarts: Restarts) -> Iterator[Finding]:
    policy = workload.spec["leaderWorkerTemplate"]["restartPolicy"]
    # These are two names for one policy, which is not the default.
    if restarts.fatal_exit_codes and policy.text() not in ("None", "Default"):
        problem = "after a fatal exit code the group would be recreated, and would run again"
        yield wrong_value(policy, problem, "None")
    yield from statefulset.never_ends(workload, restarts)


def _order(policy: Field, port: int) -> Finding:
    if not port:
        fix = "set it to LeaderCreated, or give the leader only a tcpSocket readiness probe"
        return Finding(policy, _ORDERED, fix, Reason.ORDERED)
    done = f"set to LeaderCreated; the workers are still held until port {port} listens"
    fix = f"set it to LeaderCreated, and use --leader-first with --master-port {port}"
    return replace(wrong_value(policy, _ORDERED, "LeaderCreated", done), fix=fix)


def _readiness_port(leader: PodTemplate, worker: PodTemplate) -> int:
    """The port, if "the leader is Ready" means just that it listens there; else 0."""
    probes = [
        (container, container[kind])
        for container in leader.own_containers
        for kind in ("startupProbe", "readinessProbe")
        if container[kind]
    ]
    ports = {port_of(container, probe["tcpSocket"]["port"]) for container, probe in probes}
    # The gate would hold the workers' trainers, but not their init containers.
    is_held = not any(map(is_init, worker.own_containers))
    has_gates = bool(leader.spec["readinessGates"].value)
    return ports.pop() if len(ports) == 1 and is_held and not has_gates else 0
