"""StatefulSet: the pod with ordinal n is `<name>-<n>.<serviceName>`."""

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, wrong_value
from sidecar.manifests.group import Group, Role, checked_size, name_of, span, subdomain_for

# Its pods carry a label of the name, a dash and a hash of up to 10 characters.
_MAX_NAME = 52


def read(workload: Field) -> Group:
    spec = workload["spec"]
    name, _ = name_of(workload)
    size = checked_size(spec["replicas"].number(1), spec["replicas"])
    first = spec["ordinals"]["start"].number(0)
    ordinals = span(first, size) if first else "{rank}"
    policy = spec["podManagementPolicy"]
    in_order = size > 1 and policy.text() != "Parallel"
    problem = "start-up is ordered: pod 1 is created only once pod 0 is Ready, which waits for it"
    return Group(
        workload,
        roles=[Role(spec["template"], leads=True, rank="" if first else "$(POD_INDEX)")],
        size=size,
        size_field=spec["replicas"],
        peers=f"{name}-{ordinals}.{subdomain_for(workload, spec['serviceName'])}",
        subdomain=spec["serviceName"],
        findings=name_findings(workload, name),
        gated_findings=[wrong_value(policy, problem, "Parallel")] if in_order else [],
    )


def name_findings(workload: Field, name: str) -> list[Finding]:
    if len(name) <= _MAX_NAME:
        return []
    problem = (
        f"the StatefulSet name {name!r} has {len(name)} characters, "
        f"and above {_MAX_NAME} Kubernetes cannot create its pods"
    )
    return [Finding(workload["metadata"]["name"], problem, "shorten the name")]
