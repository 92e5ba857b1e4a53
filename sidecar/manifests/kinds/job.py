"""Indexed Job: pod i is `<job>-<i>.<subdomain>`."""

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, wrong_value
from sidecar.manifests.group import OPT_OUT, Group, Role, checked_size, name_of, subdomain_for


def read(workload: Field) -> Group:
    spec = workload["spec"]
    name, example = name_of(workload, "JOB_NAME")
    size = pod_count(spec)
    subdomain = spec["template"]["spec"]["subdomain"]
    return Group(
        workload,
        roles=[Role(spec["template"], leads=True, rank="$(JOB_INDEX)")],
        size=size,
        size_field=spec["completions"],
        peers=f"{name}-{{rank}}.{subdomain_for(workload, subdomain)}",
        run_id="$(JOB_UID)",
        examples={"JOB_NAME": example},
        subdomain=subdomain,
        controller_labels={"job-name": example, "batch.kubernetes.io/job-name": example},
        findings=index_findings(spec, default_mode="NonIndexed"),
        gated_findings=parallelism_findings(spec),
    )


def is_single_pod(workload: Field) -> bool:
    spec = workload["spec"].required()
    return spec["completionMode"].text() != "Indexed" and pod_count(spec) == 1


def pod_count(spec: Field) -> int:
    counter = spec["completions"] or spec["parallelism"]
    return checked_size(counter.number(1), counter)


def index_findings(spec: Field, default_mode: str) -> list[Finding]:
    # Not repaired: it may be a work queue whose pods are not meant to run at once.
    if spec["completionMode"].text(default_mode) != "Indexed":
        problem = "the Job is not Indexed, so its pods have no ranks or host names"
        return [Finding(spec["completionMode"], problem, f"set it to Indexed, or {OPT_OUT}")]
    if spec["parallelism"] and not spec["completions"]:
        return [wrong_value(spec["completions"], "an Indexed Job needs it", pod_count(spec))]
    return []


def parallelism_findings(spec: Field) -> list[Finding]:
    at_once, size = spec["parallelism"].number(1), pod_count(spec)
    if at_once >= size:
        return []
    problem = f"only {at_once} of {size} completions run at once, so the group is never whole"
    return [wrong_value(spec["parallelism"], problem, size)]
