"""Gates each workload, or leaves it as it was and says why."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from sidecar.errors import ConfigError
from sidecar.manifests import add, checks
from sidecar.manifests.choices import AUDIT, REMEMBERED, Choices, Request, misspelt, switches
from sidecar.manifests.field import Document, Field
from sidecar.manifests.finding import Finding, NotGated, Reason
from sidecar.manifests.patch import deadline, resources
from sidecar.manifests.patch.install import install, uninstall
from sidecar.manifests.plan import Plan, make_plan
from sidecar.manifests.read.group import Group, default_subdomain
from sidecar.manifests.read.pod import PodTemplate, templates_in
from sidecar.manifests.read.workload import Workload
from sidecar.manifests.survey import Survey

# One repair can uncover the next: first the subdomain, then what its Service lacks.
_REPAIR_PASSES = 2
# For these, a gate from an earlier run would hang the job, so it is taken out.
_TAKEN_OUT = (
    Reason.NOT_A_GROUP,
    Reason.NEVER_WHOLE,
    Reason.UNKNOWN_SIZE,
    Reason.WAITS_FOR_PEER,
    Reason.NO_NAMES,
)


@dataclass
class Outcome:
    workload: Workload
    reason: Reason | None = None  # None if it is gated
    line: str = ""  # what was done, or why nothing was
    why: str = ""  # why it is not gated, without what became of it
    evidence: str = ""  # what shows that its pods are a group, such as "it runs torchrun"
    evidence_kind: str = ""  # one of evidence.Kind
    notes: list[str] = field(default_factory=list)  # repairs and warnings
    # Objects that must exist for the pods to have names. The caller creates them.
    services: list[dict[str, Any]] = field(default_factory=list)
    # Repairs to objects other than the workload, such as its own Service.
    elsewhere: list[Finding] = field(default_factory=list)
    is_changed: bool = False


@dataclass(frozen=True)
class Injected:
    manifest: dict[str, Any]  # a patched copy
    outcomes: list[Outcome]  # one for each workload in it


def inject_object(
    manifest: dict[str, Any], request: Request, context: Sequence[dict[str, Any]] = ()
) -> Injected:
    """For one object, such as an admission request's, with any Services or the like around it.

    Changes no argument. Raises ConfigError only if the object is too malformed to survey.
    """
    root, *others = (Field(Document("", 1, deepcopy(each))) for each in (manifest, *context))
    return Injected(root.value, inject(Survey([root], others), request))


def inject(survey: Survey, request: Request) -> list[Outcome]:
    """Edits the surveyed objects."""
    outcomes = []
    for workload in survey.workloads:
        if any(AUDIT in switches(owner) for owner in workload.owners):
            outcomes.append(_audit(survey, workload, request))
            continue
        outcome = attempt(survey, workload, request)
        for finding in outcome.elsewhere:
            outcome.notes.append(_repair(finding))
        for service in outcome.services:
            survey.neighbours.add(Workload(Field(Document("", 1, service))))
        outcomes.append(outcome)
    return outcomes


def attempt(survey: Survey, workload: Workload, request: Request) -> Outcome:
    """Edits the workload alone, and only if all of it can be gated."""
    before = deepcopy(workload.manifest.value)
    try:
        outcome = _gate(survey, workload, request)
    except ConfigError as error:
        restore(workload, before)
        return Outcome(workload, Reason.INVALID, str(error), why=str(error))
    except NotGated as stop:
        restore(workload, before)
        outcome = _leave(workload, stop.finding)
    outcome.is_changed = workload.manifest.value != before
    return outcome


def rehearse(survey: Survey, workload: Workload, request: Request) -> Outcome:
    """What `attempt` would do. Edits nothing."""
    before = deepcopy(workload.manifest.value)
    outcome = attempt(survey, workload, request)
    restore(workload, before)
    return outcome


def _audit(survey: Survey, workload: Workload, request: Request) -> Outcome:
    line = f"audit, nothing is changed: {rehearse(survey, workload, request).line}"
    return Outcome(workload, Reason.OPTED_OUT, line, why=line)


def restore(workload: Workload, value: dict[str, Any]) -> None:
    workload.manifest.value.clear()
    workload.manifest.value.update(value)


def _leave(workload: Workload, finding: Finding) -> Outcome:
    line = str(finding)
    if not finding.where.is_within(workload.manifest):
        line = f"{workload.manifest.place}: {line}"
    if finding.reason is Reason.INVALID:
        return Outcome(workload, finding.reason, line, why=line)
    if finding.reason in _TAKEN_OUT and (stale := _injected_pods(workload)):
        for pod in stale:
            uninstall(pod)
        return Outcome(workload, finding.reason, f"{line} (took Muster out)", why=line)
    return Outcome(workload, finding.reason, f"{line} (left as it is)", why=line)


def _injected_pods(workload: Workload) -> list[PodTemplate]:
    return [pod for pod in map(PodTemplate, templates_in(workload.spec)) if pod.is_injected]


def _gate(survey: Survey, workload: Workload, request: Request) -> Outcome:
    outcome = Outcome(workload)
    choices = survey.choices(workload, request.flags)
    # Read before any repair, which may remove the evidence for an option.
    groups = survey.groups(workload, choices)
    shown = [survey.evidence_for(group) for group in groups]
    plans = [make_plan(group, request, choices) for group in groups]
    for plan in plans:
        _stop_at_obstacle(plan.findings)
        outcome.notes += [f"warning: {each}" for each in plan.findings if not each.fatal]
        outcome.notes += [_repair(each) for each in plan.findings if each.repair]
    _prepare(survey, outcome, plans, choices)

    repaired = survey.groups(workload, choices)
    members = {pod.template for group in groups for pod in group.pods}
    for pod in _injected_pods(workload):
        if pod.template not in members:
            uninstall(pod)
    limit_ranges = survey.neighbours.all("LimitRange", workload.namespace)
    for group, current, plan in zip(groups, repaired, plans, strict=True):
        if group.gate is None:
            outcome.notes += [f"{workload.manifest.place}: {each}" for each in _advice(group, plan)]
        _add_service(survey, current, outcome)
        outcome.notes += map(_repair, current.additions)
        for role in group.roles:
            install(current, role, plan)
            resources.follow_the_pod(group, role, limit_ranges, choices)
            _remember(role.pod, request.flags)

    _verify(survey, outcome, plans, choices, [group.is_asked for group in groups])
    outcome.evidence_kind, outcome.evidence = shown[0]
    told = (
        f"{_described(group, plan)}, because {evidence.text}"
        for group, plan, evidence in zip(groups, plans, shown, strict=True)
    )
    outcome.line = f"{workload.manifest.place}: {'; '.join(told)}"
    return outcome


def _prepare(survey: Survey, outcome: Outcome, plans: list[Plan], choices: Choices) -> None:
    """Makes the repairs that the gate needs."""
    workload = outcome.workload
    for _ in range(_REPAIR_PASSES):
        found: dict[Field, Finding] = {}
        for group, plan in zip(survey.groups(workload, choices), plans, strict=True):
            own = [each for pod in group.pods for each in checks.wiring.check_other_setups(pod)]
            own += plan.check(survey.neighbours, group)
            # Policies are judged once the sidecar's port is known.
            _stop_at_obstacle([each for each in own if each.reason is not Reason.NETWORK])
            found |= {each.where: each for each in own if each.repair}
        outcome.elsewhere = [f for f in found.values() if not f.where.is_within(workload.manifest)]
        inside = [each for each in found.values() if each not in outcome.elsewhere]
        if not inside:
            return
        for finding in inside:
            told = _repair(finding)
            if finding.where.path[-1] not in ("subdomain", "serviceName"):  # said with its Service
                outcome.notes.append(told)


def _verify(
    survey: Survey, outcome: Outcome, plans: list[Plan], choices: Choices, asked: list[bool]
) -> None:
    workload = outcome.workload
    for group, plan, is_asked in zip(survey.groups(workload, choices), plans, asked, strict=True):
        found = checks.of_muster(survey.neighbours, replace(group, is_asked=is_asked), survey.hosts)
        if plan.gate != "none":
            found += checks.network.check(survey.neighbours, group, plan.gate)
        _stop_at_obstacle(found)
        outcome.notes += [f"warning: {each}" for each in found if not each.fatal]
        if plan.gate in ("probe", "none") and plan.choices.get("timeout", "0") != "0":
            unused = f"the {plan.gate} gate has no deadline, so --timeout is not used"
            outcome.notes.append(f"{workload.manifest.place}: {unused}")
    for owner in workload.owners:
        outcome.notes += [f"warning: {each.place}: is not an option" for each in misspelt(owner)]


def _stop_at_obstacle(findings: list[Finding]) -> None:
    for finding in findings:
        if finding.fatal and not finding.repair:
            raise NotGated(finding)


def _repair(finding: Finding) -> str:
    told = f"{finding.where.place}: {finding.repaired}"
    if finding.repair:
        finding.repair()
    return told


def _add_service(survey: Survey, group: Group, outcome: Outcome) -> None:
    if not (missing := checks.service.missing(survey.neighbours, group)):
        return
    name = missing.where.text()
    for key, value in add.selector_for(group, name).items():
        group.pods[0].template["metadata"]["labels"][key].set(value)
    outcome.services.append(add.headless_service(group, name))
    told = f"{group.workload.manifest.place}: added the headless Service {name!r}"
    if name != default_subdomain(group.workload):
        told += "; if you keep one elsewhere, pass it in too, or this one replaces it"
    outcome.notes.append(told)


def _remember(pod: PodTemplate, flags: Choices) -> None:
    for name in REMEMBERED:
        if name in flags:
            pod.template["metadata"]["annotations"][f"muster/{name}"].set(flags[name])


def _advice(group: Group, plan: Plan) -> Iterator[str]:
    yield from group.advice if plan.gate != "none" else ()
    if any(pod.spec["hostNetwork"].flag() for pod in group.pods):
        yield "under hostNetwork the sidecar's port is the node's, so a node takes one such pod"


def _described(group: Group, plan: Plan) -> str:
    pods = group.title or f"{group.size} pod{'s' * (group.size > 1)}"
    if plan.gate == "none":
        return f"observing {pods}"
    ending = "no deadline" if plan.gate == "probe" else deadline.described(plan.waiter_flags)
    if budget := group.setting("restarts", plan.choices):
        ending += f", {budget} restart{'s' * (budget != '1')}"
    return f"gated {pods} ({plan.gate}, {ending})"
