"""JobSet: one group of all its pods, `<name>-<replicated job>-<job>-<pod>.<subdomain>`."""

from collections.abc import Iterator

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, wrong_value
from sidecar.manifests.group import (
    Group,
    Role,
    checked_size,
    dns_name,
    name_of,
    span,
    switched_off,
)
from sidecar.manifests.kinds import job

RUN_ID = "$(JOBSET_UID)-$(JOBSET_ATTEMPT)"


def read(workload: Field) -> Group:
    spec = workload["spec"]
    name, example = name_of(workload, "JOBSET_NAME")
    members = _members(spec["replicatedJobs"].required())
    roles: list[Role] = []
    entries, size = [], 0
    for member in members:
        job_spec = member["template"]["spec"]
        jobs, pods = member["replicas"].number(1), job.pod_count(job_spec)
        prefix = f"{name}-{dns_name(member['name'].required())}"
        entries.append(f"{prefix}-{span(0, jobs)}-{span(0, pods)}.{subdomain(spec, name)}")
        size += jobs * pods
        rank = "$(JOB_INDEX)" if not roles and jobs == 1 else ""
        roles.append(Role(job_spec["template"], not roles, rank, "$(JOB_NAME)-$(JOB_INDEX)"))
    job_specs = [member["template"]["spec"] for member in members]
    return Group(
        workload,
        roles,
        size=checked_size(size, spec["replicatedJobs"]),
        size_field=spec["replicatedJobs"],
        peers=",".join(entries),
        run_id=RUN_ID,
        examples={"JOBSET_NAME": example},
        findings=[
            *hostname_findings(spec),
            *(f for each in job_specs for f in job.index_findings(each, default_mode="Indexed")),
        ],
        gated_findings=[
            *not_ready_findings(spec),
            *_order_findings(spec, members),
            *(f for each in job_specs for f in job.parallelism_findings(each)),
        ],
    )


def subdomain(spec: Field, default: str) -> str:
    own = spec["network"]["subdomain"]
    return dns_name(own) if own.text() else default


def hostname_findings(spec: Field) -> Iterator[Finding]:
    enabled = spec["network"]["enableDNSHostnames"]
    if not enabled.flag(default=True):
        yield wrong_value(enabled, "the pods get no headless Service, and so no DNS names", True)


def not_ready_findings(spec: Field) -> Iterator[Finding]:
    published = spec["network"]["publishNotReadyAddresses"]
    if not published.flag(default=True):
        yield wrong_value(published, "pods at the gate are not Ready, so get no DNS names", True)


def _members(replicated_jobs: Field) -> list[Field]:
    """Jobs that must finish before others start, such as a download, are not part of the group."""
    earlier = {
        dependency["name"].text()
        for each in replicated_jobs
        for dependency in each["dependsOn"]
        if dependency["status"].text() == "Complete"
    }
    return [
        each
        for each in replicated_jobs
        if each["name"].text() not in earlier
        and each["replicas"].number(1)
        and not switched_off(each["template"], "inject")
    ]


def _order_findings(spec: Field, members: list[Field]) -> Iterator[Finding]:
    order = spec["startupPolicy"]["startupPolicyOrder"]
    if len(members) > 1 and order.text() == "InOrder":
        problem = "start-up is ordered: each Job waits for the one before, which waits for it"
        yield wrong_value(order, problem, "AnyOrder")
    names = [member["name"].text() for member in members]
    for dependency in (each for member in members for each in member["dependsOn"]):
        if (name := dependency["name"].text()) in names:
            yield Finding(
                dependency,
                f"start-up is ordered: this Job waits for {name!r} to be Ready, which waits for it",
                'remove it, or annotate the template of one of them with muster/inject: "false"',
            )
