"""JobSet: each stage is a group of `<name>-<replicated job>-<job>-<pod>.<subdomain>`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sidecar.manifests.choices import Choices, opted
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, NotGated, Reason, wrong_value
from sidecar.manifests.kinds import job
from sidecar.manifests.kinds.roster import checked_size, dns_name, name_of, span, stages
from sidecar.manifests.read.group import Group, ReplicaRole, Restarts, Workload
from sidecar.manifests.read.pod import PodTemplate

RUN_ID = "$(JOBSET_UID)-$(JOBSET_ATTEMPT)"
HOSTNAME = "$(JOB_NAME)-$(JOB_INDEX)"


def read(workload: Workload, choices: Choices) -> list[Group]:
    spec = workload.spec
    refuse_own_barrier(spec, choices)
    jobs = {dns_name(each["name"].required()): each for each in spec["replicatedJobs"].required()}
    needs = _dependencies(spec, jobs)
    awaited = {name for own in needs.values() for name, state in own.items() if state == "Complete"}
    groups = []
    for stage in stages(needs, spec["replicatedJobs"]):
        members = [jobs[name] for name in stage if _pods(jobs[name]) and _is_member(jobs[name])]
        sizes = list(map(_pods, members))
        # Single pods that others wait to see finish, such as two downloads, are not peers.
        if sum(sizes) > 1 and not (stage[0] in awaited and max(sizes) == 1):
            group = _group(workload, members, is_all=len(members) == len(jobs))
            is_awaited = any(own.get(stage[0]) == "Ready" for own in needs.values())
            groups.append(replace(group, is_awaited=is_awaited))
    if not groups:
        problem = "no two of its pods start together" if len(jobs) > 1 else "one pod has no peers"
        raise NotGated(spec["replicatedJobs"], Reason.NOT_A_GROUP, problem)
    return groups


def _group(workload: Workload, members: list[Field], is_all: bool) -> Group:
    spec = workload.spec
    name, example = name_of(workload, "JOBSET_NAME")
    coordinator = spec["coordinator"]
    leader = coordinator["replicatedJob"].text()
    members = sorted(members, key=lambda member: member["name"].text() != leader)
    roles: list[ReplicaRole] = []
    entries = []
    for member in members:
        job_spec, own_name = member["template"]["spec"], member["name"].text()
        job.require_indexed(job_spec, default_mode="Indexed")
        jobs, pods = member["replicas"].number(1), job.pod_count(job_spec)
        first = (0, 0)
        if own_name == leader:
            first = (coordinator["jobIndex"].number(0), coordinator["podIndex"].number(0))
        if first[0] >= jobs or first[1] >= pods:
            raise coordinator.error("names a pod that the JobSet does not have; correct it")
        domain = subdomain(spec, name)
        entries += [f"{name}-{own_name}-{each}.{domain}" for each in _indexes(jobs, pods, *first)]
        rank = "$(JOB_INDEX)" if not roles and jobs == 1 and first == (0, 0) else ""
        labels = {
            "jobset.sigs.k8s.io/jobset-name": name,
            "jobset.sigs.k8s.io/replicatedjob-name": own_name,
        }
        pod = PodTemplate(job_spec["template"])
        roles.append(ReplicaRole(pod, jobs * pods, restart_policy(pod), rank, HOSTNAME, labels))
    job_specs = [member["template"]["spec"] for member in members]
    size = checked_size(sum(role.count for role in roles), spec["replicatedJobs"])
    names = ", ".join(member["name"].text() for member in members)
    return Group(
        workload,
        roles,
        size=size,
        peers=",".join(entries),
        run_id=RUN_ID,
        examples={"JOBSET_NAME": example},
        operator_service=subdomain(spec, name),
        has_coordinator=members[0]["name"].text() == leader,
        title="" if is_all else f"the {size} pods of {names}",
        findings=[
            *name_findings(workload, spec, is_reused=name != example),
            *(finding for each in job_specs for finding in job.completions_findings(each)),
        ],
        gated_findings=[
            *not_ready_findings(spec),
            *(finding for each in job_specs for finding in job.parallelism_findings(each)),
        ],
        restart_findings=partial(restart_findings, spec, members),
        cannot_restart=job.partial_failure(job_specs),
        retries=retries(spec, members),
    )


def retries(spec: Field, members: list[Field]) -> bool:
    return _is_recreated(spec) or any(job.retries(m["template"]["spec"]) for m in members)


def restart_findings(
    spec: Field, members: list[Field], restarts: Restarts, nodes: int = 0
) -> Iterator[Finding]:
    """`nodes` is the number of pods in each Job, where a TrainJob decides that."""
    job_specs, is_recreated = [each["template"]["spec"] for each in members], _is_recreated(spec)
    names, rules = [member["name"].text() for member in members], spec["failurePolicy"]["rules"]
    name = f"muster_{names[0].replace('-', '_')}"
    own = (rule for each in job_specs for rule in job.own_rules(each, restarts))
    ends = [rule for rule in own if rule["action"].text() == "FailJob"]
    # A JobSet sees one reason for all such rules, and older operators cannot match the message.
    if restarts.fatal_exit_codes and is_recreated and ends:
        problem = "the JobSet cannot tell this from a fatal exit code, so your rules alone decide"
        yield Finding(ends[0], problem, "list the fatal codes in them", fatal=False)
        ours = restarts.earlier_exit_codes if rules.named(name) else frozenset()
        restarts = restarts._replace(fatal_exit_codes=frozenset(), earlier_exit_codes=ours)
    for each in job_specs:
        yield from job.restart_findings(each, nodes or job.pod_count(each), restarts, is_recreated)

    rule = {
        "name": name,
        "action": "FailJobSet",
        "onJobFailureReasons": ["PodFailurePolicy"],
        "targetReplicatedJobs": names,
    }
    wanted = [rule] if restarts.fatal_exit_codes and is_recreated else []

    def repair() -> None:
        """Another stage may have added its rule since this was read. The first match decides."""
        rules.remove_named(name)
        if wanted:
            rules.set(wanted + (rules.value or []))

    if [each.value for each in rules if each["name"].text() == name] != wanted:
        problem = "only a fatal exit code should keep the JobSet from restarting"
        done = "now ends the JobSet on a fatal exit code" if wanted else "took out Muster's rule"
        yield Finding(rules, problem, "run `muster inject`", repair=repair, repaired=done)


def _is_recreated(spec: Field) -> bool:
    policy = spec["failurePolicy"]
    is_unlimited = any(r["action"].text().endswith("IgnoreMaxRestarts") for r in policy["rules"])
    return is_unlimited or policy["maxRestarts"].number(0) > 0


def subdomain(spec: Field, default: str) -> str:
    own = spec["network"]["subdomain"]
    return dns_name(own) if own.text() else default


def restart_policy(pod: PodTemplate) -> str:
    return pod.spec["restartPolicy"].text("OnFailure")


def refuse_own_barrier(spec: Field, choices: Choices) -> None:
    strategy = spec["failurePolicy"]["restartStrategy"]
    if strategy.text() == "InPlaceRestart":
        problem = "its own in-place restart agent already holds the pods"
        fix = "to use --restarts instead, remove this and the agent" * ("restarts" in choices)
        raise NotGated(strategy, Reason.UNSUPPORTED, problem, fix)


def name_findings(workload: Workload, spec: Field, is_reused: bool) -> Iterator[Finding]:
    """`is_reused` says that many JobSets are made from this one, each with a name of its own."""
    enabled, fixed = spec["network"]["enableDNSHostnames"], spec["network"]["subdomain"]
    if not enabled.flag(default=True):
        yield wrong_value(enabled, "the pods get no headless Service, and so no DNS names", True)
    is_shared = workload.neighbours.named("Service", fixed.text())
    if is_reused and fixed.text() and not is_shared:
        problem = "the first run would own the Service of this name, and later runs have no names"
        yield Finding(fixed, problem, "remove it", Reason.NO_NAMES)


def not_ready_findings(spec: Field) -> Iterator[Finding]:
    published = spec["network"]["publishNotReadyAddresses"]
    if not published.flag(default=True):
        yield wrong_value(published, "pods at the gate are not Ready, so get no DNS names", True)


def _dependencies(spec: Field, jobs: dict[str, Field]) -> dict[str, dict[str, str]]:
    needs = {
        name: {each["name"].text(): each["status"].text() for each in member["dependsOn"]}
        for name, member in jobs.items()
    }
    if spec["startupPolicy"]["startupPolicyOrder"].text() == "InOrder":
        for earlier, name in zip(jobs, list(jobs)[1:], strict=False):
            needs[name][earlier] = "Ready"
    return needs


def _pods(member: Field) -> int:
    return member["replicas"].number(1) * job.pod_count(member["template"]["spec"])


def _is_member(member: Field) -> bool:
    spec = member["template"]["spec"]
    is_errand = _pods(member) == 1 and spec["completionMode"].text("Indexed") != "Indexed"
    return opted(member["template"]) is not False and not is_errand


def _indexes(jobs: int, pods: int, first_job: int, first_pod: int) -> list[str]:
    """`<job>-<pod>` for every pod, starting with the one given."""
    if (first_job, first_pod) == (0, 0):
        return [f"{span(0, jobs)}-{span(0, pods)}"]
    return [
        f"{first_job}-{first_pod}",
        *(f"{first_job}-{others}" for others in _around(first_pod, pods)),
        *(f"{others}-{span(0, pods)}" for others in _around(first_job, jobs)),
    ]


def _around(index: int, count: int) -> list[str]:
    return [span(first, n) for first, n in ((0, index), (index + 1, count - index - 1)) if n]
