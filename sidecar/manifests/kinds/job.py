"""Indexed Job, alone or in a CronJob: pod i is `<job>-<i>.<subdomain>`.

Under `--restarts`, its retry policy follows these rules. So does the chart's _restarts.tpl.

1. A Job that would not retry is left as it is.
2. Giving up fails every pod, and must cost one retry. So the limit is multiplied by the pods.
3. Only a fatal exit code gets a podFailurePolicy. With one, Kubernetes waits for a pod to end
   before it replaces it, and a pod on a dead node does not end.
"""

from collections.abc import Iterator, Set
from dataclasses import replace
from functools import partial
from typing import Any

from sidecar.manifests.choices import Choices
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, NotGated, Reason, raised_limit, wrong_value
from sidecar.manifests.kinds.roster import checked_size, name_of, subdomain_for
from sidecar.manifests.read.group import (
    DELETED,
    PEER_FAILED,
    Group,
    ReplicaRole,
    Restarts,
    Workload,
)
from sidecar.manifests.read.pod import PodTemplate, matches_exit_code
from sidecar.roster import MAX_SIZE

_PARTIAL_ADMISSION = "kueue.x-k8s.io/job-min-parallelism"
_USUAL_RETRIES = 6
_MOST_RULES = 20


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
        [ReplicaRole(pod, size, policy, "$(JOB_INDEX)", controller_labels=labels)],
        size=min(size, MAX_SIZE) if waves else checked_size(size, spec["completions"]),
        peers=f"{name}-{{rank}}.{subdomain_for(workload, pod.spec['subdomain'])}",
        run_id="$(JOB_UID)",
        examples={"JOB_NAME": example},
        subdomain=pod.spec["subdomain"],
        # If an index may fail for good, a later retry of another never finds the group whole.
        may_stay_short=spec["maxFailedIndexes"].number(0) > 0,
        retries=retries(spec) > 0,
        findings=completions_findings(spec),
        gated_findings=waves + _admission_findings(workload, size),
        restart_findings=partial(restart_findings, spec, size),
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


def retries(spec: Field) -> int:
    """How often a failed pod is tried again."""
    limits = filter(None, (spec["backoffLimit"], spec["backoffLimitPerIndex"]))
    return min((each.number(0) for each in limits), default=_USUAL_RETRIES)


def restart_findings(
    spec: Field, pods: int, restarts: Restarts, is_recreated: bool = False
) -> Iterator[Finding]:
    """`is_recreated` says that a JobSet makes this Job again when it fails."""
    pod, own = PodTemplate(spec["template"]), own_rules(spec, restarts)
    allowed = retries(spec) or any(r["action"].text() == "Ignore" and r["onExitCodes"] for r in own)
    if not allowed and not is_recreated:
        problem = "with no retries, a pod that is evicted or killed ends the Job, as without Muster"
        yield Finding(spec["backoffLimit"], problem, "raise it to have it replaced", fatal=False)
    else:
        yield from _rule_findings(spec, pod, restarts.fatal_exit_codes, own)
    if allowed:
        is_replaced = pod.spec["restartPolicy"].text() == "Never" or bool(restarts.fatal_exit_codes)
        yield from _limit_findings(spec, pods, allowed if restarts.is_new else 1, is_replaced)
    for rule in own:
        yield from _warnings(rule, pod, restarts.fatal_exit_codes)


def own_rules(spec: Field, restarts: Restarts) -> list[Field]:
    """The rules that Muster did not add."""
    pod = PodTemplate(spec["template"])
    fatal = (restarts.fatal_exit_codes, restarts.earlier_exit_codes)
    ours = [_rule("Count", pod, {PEER_FAILED}), *(_rule("FailJob", pod, codes) for codes in fatal)]
    return [rule for rule in spec["podFailurePolicy"]["rules"] if rule.value not in ours]


def _rule_findings(
    spec: Field, pod: PodTemplate, fatal: Set[int], own: list[Field]
) -> Iterator[Finding]:
    wanted = [_rule("FailJob", pod, fatal)] if fatal else []
    # The culprit's exit code must decide, and not that of a rank which only followed it.
    if any(_fails_on(rule, pod, PEER_FAILED) for rule in own):
        wanted.append(_rule("Count", pod, {PEER_FAILED}))
    wanted += [rule.value for rule in own]
    policy, problem = spec["podFailurePolicy"], "it does not match Muster's options"
    if len(wanted) > _MOST_RULES:
        yield Finding(policy, f"Kubernetes allows {_MOST_RULES} rules", "merge some", fatal=False)
    elif policy and not wanted:
        yield wrong_value(policy, problem, None)
    elif wanted and wanted != policy["rules"].value:
        done = "set; a pod on a dead node is now replaced only once that node is removed"
        yield replace(wrong_value(policy["rules"], problem, wanted, done), fix="inject it again")
        needs = {pod.spec["restartPolicy"]: "Never", spec["podReplacementPolicy"]: "Failed"}
        for where, value in needs.items():
            if where.text("Failed") != value:
                yield wrong_value(where, "a podFailurePolicy needs this", value)


def _limit_findings(spec: Field, pods: int, times: int, is_replaced: bool) -> Iterator[Finding]:
    total, per_index = spec["backoffLimit"], spec["backoffLimitPerIndex"]
    if per_index and per_index.value != total.value:  # the user's own, which counts each pod apart
        yield from raised_limit(total, pods, pods)
        return
    yield from raised_limit(total, _USUAL_RETRIES, times * pods)
    # A limit for each index that equals the total never decides. It only keeps the delays apart.
    limit = min(max(total.number(_USUAL_RETRIES), times * pods), 2**31 - 1)
    if is_replaced and pods > 1 and per_index.value != limit:
        problem = "without it, every lost pod doubles the delay before any pod is replaced"
        yield wrong_value(per_index, problem, limit)


def _warnings(rule: Field, pod: PodTemplate, fatal: Set[int]) -> Iterator[Finding]:
    listed = {each.number(0) for each in rule["onExitCodes"]["values"]} - fatal - {124, PEER_FAILED}
    if _fails_on(rule, pod, DELETED):
        problem = f"a deleted pod exits {DELETED}, so it fails the Job and is not replaced"
        yield Finding(rule, problem, f"leave {DELETED} out of this rule", fatal=False)
    elif retried := [str(code) for code in sorted(listed) if _fails_on(rule, pod, code)]:
        problem = f"under --restarts, exit {','.join(retried)} is retried before the Job sees it"
        yield Finding(rule, problem, "add that to --fatal-exit-codes", fatal=False)


def _fails_on(rule: Field, pod: PodTemplate, code: int) -> bool:
    codes, trainer = rule["onExitCodes"], pod.trainer["name"].text()
    applies = bool(codes) and codes["containerName"].text(trainer) == trainer
    return applies and matches_exit_code(codes, code) and rule["action"].text().startswith("Fail")


def _rule(action: str, pod: PodTemplate, codes: Set[int]) -> dict[str, Any]:
    on = {"containerName": pod.trainer["name"].text(), "operator": "In", "values": sorted(codes)}
    return {"action": action, "onExitCodes": on}
