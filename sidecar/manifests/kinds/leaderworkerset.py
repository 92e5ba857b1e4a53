"""LeaderWorkerSet: each replica g is a group of `<name>-<g>` and workers `<name>-<g>-<w>`."""

from sidecar.manifests.field import Field
from sidecar.manifests.finding import wrong_value
from sidecar.manifests.group import Group, Role, checked_size, name_of, span
from sidecar.manifests.kinds import statefulset


def read(workload: Field) -> Group:
    spec = workload["spec"]
    templates = spec["leaderWorkerTemplate"].required()
    name, example = name_of(workload, "GROUP_NAME")
    size = checked_size(templates["size"].number(1), templates["size"])
    last_group = str(max(spec["replicas"].number(1) - 1, 0))

    leader = f"{name}-$(GROUP_INDEX)"
    is_unique = spec["networkConfig"]["subdomainPolicy"].text() == "UniquePerReplica"
    subdomain = leader if is_unique else name
    workers = f",{leader}-{span(1, size - 1)}.{subdomain}" if size > 1 else ""

    used = [templates["leaderTemplate"]] if templates["leaderTemplate"] else []
    used.append(templates["workerTemplate"])
    policy = spec["startupPolicy"]
    in_order = size > 1 and policy.text() == "LeaderReady"
    problem = "start-up is ordered: workers are created only once the leader is Ready, which waits"
    return Group(
        workload,
        roles=[Role(t, leads=t == used[0], rank="$(WORKER_INDEX)") for t in used],
        size=size,
        size_field=templates["size"],
        peers=f"{leader}.{subdomain}{workers}",
        examples={"GROUP_NAME": example, "GROUP_INDEX": last_group},
        findings=statefulset.name_findings(workload, f"{example}-{last_group}"),
        gated_findings=[wrong_value(policy, problem, "LeaderCreated")] if in_order else [],
    )
