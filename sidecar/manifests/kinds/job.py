"""Indexed Job, alone or in a CronJob: pod i is `<job>-<i>.<subdomain>`."""

from collections.abc import Iterator
from functools import partial

from sidecar.manifests.choices import Choices
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Reason, not_gated, too_low, wrong_value
from sidecar.manifests.read.group import Group, Restarts, Role, checked_size, name_of, subdomain_for
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.pod import Pod
from sidecar.manifests.read.workload import Workload
from sidecar.roster import MAX_SIZE

_PARTIAL_ADMISSION = "kueue.x-k8s.io/job-min-parallelism"
# How a container ends when its pod is lost: it could not be started, was killed, was told to shut
# down, or its node rebooted. Under --restarts, any other failure means that the group gave up.
_KILLED, _TOLD_TO_STOP = 137, 143
_LOST = [128, _KILLED, _TOLD_TO_STOP, 255]
_MOST_RULES = 20


def read(workload: Workload, neighbours: Neighbours, choices: Choices) -> list[Group]:
    spec = workload.spec.required()
    size = pod_count(spec)
    if size == 0 or (size == 1 and spec["completionMode"].text() != "Indexed"):
        raise not_gated(workload.manifest, Reason.NOT_A_GROUP, "one pod has no peers")
    require_indexed(spec, default_mode="NonIndexed")
    name, example = name_of(workload, "JOB_NAME")
    pod = Pod(spec["template"])
    # Where the name is generated, a Service cannot select by it.
    labels = {"job-name": name, "batch.kubernetes.io/job-name": name}
    policy = pod.spec["restartPolicy"].text("Never")
    waves = parallelism_findings(spec)
    group = Group(
        workload,
        [Role(pod, size, True, policy, "$(JOB_INDEX)", controller_labels=labels)],
        size=min(size, MAX_SIZE) if waves else checked_size(size, spec["completions"]),
        size_field=spec["completions"],
        peers=f"{name}-{{rank}}.{subdomain_for(workload, pod.spec['subdomain'])}",
        run_id="$(JOB_UID)",
        examples={"JOB_NAME": example},
        subdomain=pod.spec["subdomain"],
        # Indexes that may fail for good leave the others' retries with no whole group.
        may_stay_short=spec["maxFailedIndexes"].number(0) > 0,
        findings=completions_findings(spec),
        gated_findings=waves + _admission_findings(workload, size),
        restart_findings=partial(restart_findings, spec, pod, size),
    )
    return [group]


def pod_count(spec: Field) -> int:
    return (spec["completions"] or spec["parallelism"]).number(1)


def require_indexed(spec: Field, default_mode: str) -> None:
    # Not repaired: it may be a work queue whose pods are not meant to run at once.
    if spec["completionMode"].text(default_mode) != "Indexed":
        problem = "the Job is not Indexed, so its pods have no ranks or host names"
        fix = "set it to Indexed if they work together"
        raise not_gated(spec["completionMode"], Reason.NOT_INDEXED, problem, fix)


def completions_findings(spec: Field) -> list[Finding]:
    if spec["parallelism"] and not spec["completions"]:
        return [wrong_value(spec["completions"], "an Indexed Job needs it", pod_count(spec))]
    return []


def parallelism_findings(spec: Field) -> list[Finding]:
    """Not repaired: a batch of 500, 4 at a time, must not become 500 at a time."""
    at_once, size = spec["parallelism"].number(1), pod_count(spec)
    if at_once >= size:
        return []
    problem = f"only {at_once} of {size} completions run at once, so the group is never whole"
    return [Finding(spec["parallelism"], problem, f"set it to {size}", Reason.NEVER_WHOLE)]


def restart_findings(spec: Field, pod: Pod, pods: int, restarts: Restarts) -> Iterator[Finding]:
    """The chart's _restarts.tpl makes the same."""
    if spec["maxFailedIndexes"].number(0):
        problem = "--restarts needs every rank, and this lets some fail for good"
        yield Finding(spec["maxFailedIndexes"], problem, "remove it, or drop --restarts")
    if pod.spec["restartPolicy"].text() != "Never":
        problem = "a container that has given up would be restarted, and the Job not fail"
        yield wrong_value(pod.spec["restartPolicy"], problem, "Never")
    if spec["backoffLimitPerIndex"]:
        yield from too_low(spec["backoffLimitPerIndex"], 0, restarts.losses(1))
    if spec["backoffLimit"] or not spec["backoffLimitPerIndex"]:
        yield from too_low(spec["backoffLimit"], 6, restarts.losses(pods))
    if spec["podReplacementPolicy"].text("Failed") != "Failed":
        problem = "a replacement could start while the old pod's command still runs"
        yield wrong_value(spec["podReplacementPolicy"], problem, "Failed")
    yield from _rule_findings(spec["podFailurePolicy"]["rules"], pod.trainer, restarts)


def _rule_findings(rules: Field, trainer: Field, restarts: Restarts) -> Iterator[Finding]:
    name = trainer["name"].text()
    ours = _failure_rules(name, restarts.group_size == 1)
    any_size = ours + _failure_rules(name, restarts.group_size > 1)
    own = [rule for rule in rules if rule.value not in any_size]
    wanted = ours + [rule.value for rule in own]
    for rule in own:
        codes = rule["onExitCodes"]
        if rule["action"].text().startswith("Fail") and codes["containerName"].text(name) == name:
            yield from _own_rule_findings(codes, restarts)
    if len(wanted) > _MOST_RULES:
        problem = f"--restarts needs two rules, and Kubernetes allows {_MOST_RULES}"
        yield Finding(rules, problem, "merge some")
    elif rules.value != wanted:
        yield Finding(
            rules,
            "an eviction would count as a failure, and giving up would not end the Job",
            "run `muster inject` again",
            repair=lambda: rules.set(wanted),
            repaired="now replaces a lost pod, and fails the Job once the group gives up",
        )


def _failure_rules(trainer: str, is_alone: bool) -> list[dict[str, object]]:
    # A pod with no peer to exit 125 may give up with 137 itself, and then get a new budget.
    lost = [code for code in _LOST if code != _KILLED or not is_alone]
    return [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {
            "action": "FailJob",
            "onExitCodes": {"containerName": trainer, "operator": "NotIn", "values": lost},
        },
    ]


def _own_rule_findings(codes: Field, restarts: Restarts) -> Iterator[Finding]:
    listed, is_in = {each.number(0) for each in codes["values"]}, codes["operator"].text() == "In"
    if codes and (_TOLD_TO_STOP in listed) == is_in:
        problem = f"a deleted pod exits {_TOLD_TO_STOP}, so it fails the Job and is not replaced"
        yield Finding(codes, problem, f"leave {_TOLD_TO_STOP} out of this rule", fatal=False)
    elif is_in and (retried := sorted(listed - restarts.fatal_exit_codes - {124, 125})):
        spelled = ",".join(map(str, retried))
        problem = f"under --restarts, exit {spelled} is retried before the Job sees it"
        yield Finding(codes, problem, "add that to --fatal-exit-codes", fatal=False)


def _admission_findings(workload: Workload, size: int) -> list[Finding]:
    least = workload.spec.parent["metadata"]["annotations"][_PARTIAL_ADMISSION]
    if not least or str(least.value) == str(size):
        return []
    problem = f"Kueue may admit fewer than {size} pods, and the group would never be whole"
    return [Finding(least, problem, "remove it if they work together", Reason.NEVER_WHOLE)]
