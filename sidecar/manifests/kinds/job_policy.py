"""A Job's retry policy under `--restarts`. The chart's _restarts.tpl follows the same rules.

A podFailurePolicy makes Kubernetes wait for a pod to end before replacing it, and a pod on a dead
node does not end. So one is added only where nothing else can end the Job: where it would not have
retried at all, and for fatal exit codes.
"""

from collections.abc import Iterator
from typing import Any

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, raised_limit, wrong_value
from sidecar.manifests.read.group import Restarts
from sidecar.manifests.read.pod import PodTemplate

Rule = dict[str, Any]

_USUAL_RETRIES = 6
_MOST_RULES = 20
_PEER_FAILED, _KILLED, _DELETED = 125, 137, 143
# How a container ends when its pod is lost: it could not be started, was killed, was deleted, or
# its node rebooted. Any other failure means that the group gave up.
_LOST = [128, _KILLED, _DELETED, 255]
_EVICTED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}


def retries(spec: Field) -> int:
    """How often a failed pod is tried again."""
    limits = filter(None, (spec["backoffLimit"], spec["backoffLimitPerIndex"]))
    return min((each.number(0) for each in limits), default=_USUAL_RETRIES)


def findings(
    spec: Field, pod: PodTemplate, pods: int, restarts: Restarts, is_recreated: bool = False
) -> Iterator[Finding]:
    """`is_recreated` says that a JobSet makes this Job again when it fails."""
    if spec["maxFailedIndexes"].number(0):
        problem = "--restarts needs every rank, and this lets some fail for good"
        yield Finding(spec["maxFailedIndexes"], problem, "remove it, or drop --restarts")
    rules, name = spec["podFailurePolicy"]["rules"], pod.trainer["name"].text()
    own = own_rules(spec, pod, restarts)
    allowed = retries(spec) or any(r["action"].text() == "Ignore" and r["onExitCodes"] for r in own)
    # The limit of a Job that would not have retried was raised when it got these rules.
    was_final = any(_is_final_rule(each, name) for each in rules)
    is_final = (was_final or not allowed) and not is_recreated

    wanted = _fatal_rules(name, restarts.fatal_exit_codes)
    if not is_final and any(_fails_on(rule, name, _PEER_FAILED) for rule in own):
        wanted.append(_rule("Count", name, "In", [_PEER_FAILED]))  # the culprit's code decides
    wanted += [rule.value for rule in own]
    wanted += [_EVICTED, _final_rule(name, restarts.group_size == 1)] if is_final else []
    yield from _rule_findings(spec, wanted)
    for rule in own:
        yield from _own_rule_warnings(rule, name, restarts)

    in_place = pod.spec["restartPolicy"].text() != "Never"
    if wanted and in_place:
        yield wrong_value(pod.spec["restartPolicy"], "a podFailurePolicy needs Never", "Never")
    if is_final:
        lost = max(restarts.budget + 1, _USUAL_RETRIES)
        yield from _limit_findings(spec, pods, lost, lost * pods)
    elif allowed:
        # The group's giving up fails every pod, and must cost no more than one crash did.
        has_own = bool(spec["backoffLimitPerIndex"])
        times = allowed if restarts.is_new and not has_own else 1
        per_index = 0 if has_own or (in_place and not wanted) else max(allowed, _USUAL_RETRIES)
        yield from _limit_findings(spec, pods, per_index, times * pods)


def own_rules(spec: Field, pod: PodTemplate, restarts: Restarts) -> list[Field]:
    """The rules that Muster did not add."""
    rules, name = list(spec["podFailurePolicy"]["rules"]), pod.trainer["name"].text()
    ours = [_rule("Count", name, "In", [_PEER_FAILED])]
    for codes in (restarts.fatal_exit_codes, restarts.earlier_exit_codes):
        ours += _fatal_rules(name, codes)
    for index, rule in enumerate(rules):
        if index and _is_final_rule(rule, name) and rules[index - 1].value == _EVICTED:
            del rules[index - 1 : index + 1]
            break
    return [rule for rule in rules if rule.value not in ours]


def _limit_findings(spec: Field, pods: int, per_index: int, total: int) -> Iterator[Finding]:
    if spec["backoffLimit"] or not spec["backoffLimitPerIndex"]:
        yield from raised_limit(spec["backoffLimit"], _USUAL_RETRIES, total)
    if spec["backoffLimitPerIndex"]:
        yield from raised_limit(spec["backoffLimitPerIndex"], 0, per_index)
    elif per_index and pods > 1:
        problem = "without it, every lost pod doubles the delay before any pod is replaced"
        yield wrong_value(spec["backoffLimitPerIndex"], problem, per_index)
        problem = "without it, the Job would go on after a rank has failed for good"
        yield wrong_value(spec["maxFailedIndexes"], problem, 0)


def _rule_findings(spec: Field, wanted: list[Rule]) -> Iterator[Finding]:
    policy, replacement = spec["podFailurePolicy"], spec["podReplacementPolicy"]
    fix = "run `muster inject`"
    if len(wanted) > _MOST_RULES:
        problem = f"--restarts needs more rules, and Kubernetes allows {_MOST_RULES}"
        yield Finding(policy["rules"], problem, "merge some")
    elif wanted and wanted != policy["rules"].value:
        problem = "these rules do not match --restarts and --fatal-exit-codes"
        done = (
            "set; with this policy, a pod on a dead node is replaced only once that node is removed"
        )
        if not policy and wanted[0] == _EVICTED:
            done += ", which a backoffLimit above 0 avoids"
        yield Finding(
            policy, problem, fix, repair=lambda: policy["rules"].set(wanted), repaired=done
        )
    elif not wanted and policy["rules"].value:

        def remove() -> None:
            policy.remove()
            replacement.remove()

        problem = "it keeps a pod on a dead node from being replaced"
        done = "removed, so that a pod on a dead node is replaced"
        yield Finding(policy, problem, fix, repair=remove, repaired=done)
    if wanted and replacement.text("Failed") != "Failed":
        yield wrong_value(replacement, "a podFailurePolicy needs Failed", "Failed")


def _own_rule_warnings(rule: Field, trainer: str, restarts: Restarts) -> Iterator[Finding]:
    codes = rule["onExitCodes"]
    listed = {each.number(0) for each in codes["values"]} - restarts.fatal_exit_codes - {124, 125}
    if _fails_on(rule, trainer, _DELETED):
        problem = f"a deleted pod exits {_DELETED}, so it fails the Job and is not replaced"
        yield Finding(codes, problem, f"leave {_DELETED} out of this rule", fatal=False)
    elif retried := [str(code) for code in sorted(listed) if _fails_on(rule, trainer, code)]:
        problem = f"under --restarts, exit {','.join(retried)} is retried before the Job sees it"
        yield Finding(codes, problem, "add that to --fatal-exit-codes", fatal=False)


def _fails_on(rule: Field, trainer: str, code: int) -> bool:
    codes = rule["onExitCodes"]
    is_listed = code in (each.number(0) for each in codes["values"])
    applies = bool(codes) and codes["containerName"].text(trainer) == trainer
    matches = applies and is_listed == (codes["operator"].text() == "In")
    return matches and rule["action"].text().startswith("Fail")


def _fatal_rules(trainer: str, codes: frozenset[int]) -> list[Rule]:
    values = sorted(codes - {_DELETED})
    return [_rule("FailJob", trainer, "In", values)] if values else []


def _final_rule(trainer: str, is_alone: bool) -> Rule:
    # A pod with no peer to exit 125 may give up with 137 itself, and would get a new budget.
    return _rule("FailJob", trainer, "NotIn", [c for c in _LOST if c != _KILLED or not is_alone])


def _is_final_rule(rule: Field, trainer: str) -> bool:
    return rule.value in (_final_rule(trainer, True), _final_rule(trainer, False))


def _rule(action: str, trainer: str, operator: str, values: list[int]) -> Rule:
    codes = {"containerName": trainer, "operator": operator, "values": values}
    return {"action": action, "onExitCodes": codes}
