"""Indexed Job, alone or in a CronJob: pod i is `<job>-<i>.<subdomain>`."""

from functools import partial

from sidecar.manifests.choices import Choices
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, NotGated, Reason, wrong_value
from sidecar.manifests.kinds import job_policy
from sidecar.manifests.kinds.roster import checked_size, name_of, subdomain_for
from sidecar.manifests.read.group import Group, ReplicaRole, Workload
from sidecar.manifests.read.pod import PodTemplate
from sidecar.roster import MAX_SIZE

_PARTIAL_ADMISSION = "kueue.x-k8s.io/job-min-parallelism"


def read(workload: Workload, choices: Choices) -> list[Group]:
    spec = workload.spec.required()
    size = pod_count(spec)
    if size == 0 or (size == 1 and spec["completionMode"].text() != "Indexed"):
        raise NotGated(workload.manifest, Reason.NOT_A_GROUP, "one pod has no peers")
    require_indexed(spec, default_mode="NonIndexed")
    name, example = name_of(workload, "JOB_NAME")
    pod = PodTemplate(spec["template"])
    # Where the name is generated, a Service cannot select by it.
    labels = {"job-name": name, "batch.kubernetes.io/job-name": name}
    policy = pod.spec["restartPolicy"].text("Never")
    waves = parallelism_findings(spec)
    group = Group(
        workload,
        [ReplicaRole(pod, size, True, policy, "$(JOB_INDEX)", controller_labels=labels)],
        size=min(size, MAX_SIZE) if waves else checked_size(size, spec["completions"]),
        peers=f"{name}-{{rank}}.{subdomain_for(workload, pod.spec['subdomain'])}",
        run_id="$(JOB_UID)",
        examples={"JOB_NAME": example},
        subdomain=pod.spec["subdomain"],
        # If an index may fail for good, a later retry of another never finds the group whole.
        may_stay_short=spec["maxFailedIndexes"].number(0) > 0,
        retries=job_policy.retries(spec) > 0,
        findings=completions_findings(spec),
        gated_findings=waves + _admission_findings(workload, size),
        restart_findings=partial(job_policy.findings, spec, size),
        cannot_restart=partial_failure([spec]),
    )
    return [group]


def pod_count(spec: Field) -> int:
    return (spec["completions"] or spec["parallelism"]).number(1)


def require_indexed(spec: Field, default_mode: str) -> None:
    # Not repaired: it may be a work queue whose pods are not meant to run at once.
    if spec["completionMode"].text(default_mode) != "Indexed":
        problem = "the Job is not Indexed, so its pods have no ranks or host names"
        fix = "set it to Indexed if they work together"
        raise NotGated(spec["completionMode"], Reason.NOT_INDEXED, problem, fix)


def completions_findings(spec: Field) -> list[Finding]:
    if spec["parallelism"] and not spec["completions"]:
        return [wrong_value(spec["completions"], "an Indexed Job needs it", pod_count(spec))]
    return []


def parallelism_findings(spec: Field) -> list[Finding]:
    """This is never repaired: a batch of 500 that runs 4 at a time must not run all at once."""
    at_once, size = spec["parallelism"].number(1), pod_count(spec)
    if at_once >= size:
        return []
    problem = f"only {at_once} of {size} completions run at once, so the group is never whole"
    return [Finding(spec["parallelism"], problem, f"set it to {size}", Reason.NEVER_WHOLE)]


def partial_failure(specs: list[Field]) -> Finding | None:
    limits = (each["maxFailedIndexes"] for each in specs)
    problem = "this lets some ranks fail for good, and a restart needs every rank"
    return next((Finding(each, problem, "remove it") for each in limits if each.number(0)), None)


def _admission_findings(workload: Workload, size: int) -> list[Finding]:
    least = workload.spec.parent["metadata"]["annotations"][_PARTIAL_ADMISSION]
    if not least or str(least.value) == str(size):
        return []
    problem = f"Kueue may admit fewer than {size} pods, and the group would never be whole"
    return [Finding(least, problem, "remove it if they work together", Reason.NEVER_WHOLE)]
