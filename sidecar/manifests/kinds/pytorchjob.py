"""PyTorchJob: each pod has a Service of its own name, which lists it only while it is Ready."""

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding
from sidecar.manifests.group import OPT_OUT, Group, Role, checked_size, name_of, span


def read(workload: Field) -> Group:
    replica_specs = workload["spec"]["pytorchReplicaSpecs"].required()
    name, example = name_of(workload, "REPLICA_JOB")
    for key in replica_specs.mapping():
        if key not in ("Master", "Worker"):
            raise replica_specs[key].error("is not a replica type; use Master or Worker")
    roles: list[Role] = []
    entries, size = [], 0
    for kind in ("Master", "Worker"):
        replica = replica_specs[kind]
        if replica and (count := replica["replicas"].number(1)):
            # Behind a master, a worker's rank is its index plus one, which no label holds.
            rank = "" if roles else "$(REPLICA_INDEX)"
            roles.append(Role(replica["template"], leads=not roles, rank=rank))
            entries.append(f"{name}-{kind.lower()}-{span(0, count)}")
            size += count
    return Group(
        workload,
        roles,
        size=checked_size(size, replica_specs),
        size_field=replica_specs,
        peers=",".join(entries),
        examples={"REPLICA_JOB": example},
        trainer_name="pytorch",
        named_only_when_ready=True,
        gated_findings=_elastic_findings(workload["spec"]["elasticPolicy"]),
    )


def _elastic_findings(policy: Field) -> list[Finding]:
    least, most = policy["minReplicas"], policy["maxReplicas"]
    if not least or not most or least.number(0) == most.number(0):
        return []
    problem = "an elastic job changes size, and a gate waits for a fixed roster"
    return [Finding(policy, problem, f"make minReplicas equal maxReplicas, or {OPT_OUT}")]
