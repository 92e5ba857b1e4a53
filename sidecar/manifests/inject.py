"""Gates each workload, or leaves it as it was and says why."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from sidecar.errors import ConfigError
from sidecar.manifests import checks, deadline, evidence, migrations
from sidecar.manifests.checks import names, wiring
from sidecar.manifests.choices import AUDIT, REMEMBERED, Choices, Request, misspelt, switches
from sidecar.manifests.field import root_of
from sidecar.manifests.finding import Finding, NotGated, Reason
from sidecar.manifests.patch import resources
from sidecar.manifests.patch.install import install, uninstall
from sidecar.manifests.plan import Plan, make_plan
from sidecar.manifests.read.group import Workload
from sidecar.manifests.read.pod import pods_in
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
    evidence_kind: str = ""  # one of evidence.Kind
    notes: list[str] = field(default_factory=list)  # repairs and warnings
    # Objects that must exist for the pods to have names. The caller creates them.
    services: list[dict[str, Any]] = field(default_factory=list)
    # Repairs to objects other than the workload, such as its own Service.
    elsewhere: list[Finding] = field(default_factory=list)
    is_changed: bool = False


def inject(survey: Survey, request: Request) -> list[Outcome]:
    """Edits the surveyed objects."""
    outcomes = []
    for workload in survey.workloads:
        if any(AUDIT in switches(owner) for owner in workload.owners):
            line = f"audit, nothing is changed: {rehearse(survey, workload, request).line}"
            outcomes.append(Outcome(workload, Reason.OPTED_OUT, line, why=line))
            continue
        outcome = attempt(survey, workload, request)
        for finding in outcome.elsewhere:
            outcome.notes.append(_repair(finding))
        for added in outcome.services:
            workload.neighbours.add(root_of(added))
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


def restore(workload: Workload, value: dict[str, Any]) -> None:
    workload.manifest.value.clear()
    workload.manifest.value.update(value)


def _leave(workload: Workload, finding: Finding) -> Outcome:
    line = str(finding)
    if not finding.where.is_within(workload.manifest):
        line = f"{workload.manifest.place}: {line}"
    if finding.reason is Reason.INVALID:
        return Outcome(workload, finding.reason, line, why=line)
    stale = [pod for pod in pods_in(workload.spec) if pod.is_injected]
    if finding.reason in _TAKEN_OUT and stale:
        for pod in stale:
            uninstall(pod)
        return Outcome(workload, finding.reason, f"{line} (took Muster out)", why=line)
    return Outcome(workload, finding.reason, f"{line} (left as it is)", why=line)


def _gate(survey: Survey, workload: Workload, request: Request) -> Outcome:
    outcome = Outcome(workload, notes=list(migrations.upgrade(workload)))
    choices = survey.choices(workload, request.flags)
    groups = survey.groups(workload, choices)
    plans = [make_plan(group, request, choices) for group in groups]
    shown = [evidence.or_request(group) for group in groups]
    told = (f"{_described(p)}, because {why.text}" for p, why in zip(plans, shown, strict=True))
    outcome.line = f"{workload.manifest.place}: {'; '.join(told)}"
    outcome.evidence_kind = shown[0].kind

    def read_again() -> Iterator[Plan]:
        """The same plans, for the groups as they are after an edit."""
        for plan, group in zip(plans, survey.groups(workload, choices), strict=True):
            yield replace(plan, group=replace(group, is_asked=plan.group.is_asked))

    for plan in plans:
        _settle(outcome, [*wiring.check_other_setups(plan.group), *plan.findings])
    for _ in range(_REPAIR_PASSES):
        _settle(outcome, [f for plan in read_again() for f in plan.obstacles()])
    for plan in list(read_again()):
        _install(outcome, plan, request.flags)
    members = {pod.template for plan in plans for pod in plan.group.pods}
    for pod in pods_in(workload.spec):
        if pod.is_injected and pod.template not in members:
            uninstall(pod)
    for plan in read_again():
        _settle(outcome, list(checks.of_muster(plan.group)))
    outcome.notes += [f"warning: {each}" for each in misspelt(workload.owners)]
    return outcome


def _settle(outcome: Outcome, findings: list[Finding]) -> None:
    """Stops at a fault that has no repair. Otherwise it repairs the workload, and warns."""
    for finding in findings:
        if finding.fatal and not finding.repair:
            raise NotGated(finding.where, finding.reason, finding.problem, finding.fix)
    for finding in findings:
        if not finding.repair:
            outcome.notes.append(f"warning: {finding}")
        elif finding.where.is_within(outcome.workload.manifest):
            told = _repair(finding)
            outcome.notes += [told] if finding.repaired else []
        elif all(each.where != finding.where for each in outcome.elsewhere):
            outcome.elsewhere.append(finding)


def _repair(finding: Finding) -> str:
    told = f"{finding.where.place}: {finding.repaired}"
    if finding.repair:
        finding.repair()
    return told


def _install(outcome: Outcome, plan: Plan, flags: Choices) -> None:
    group, place = plan.group, outcome.workload.manifest.place
    outcome.notes += [f"{place}: {each}" for each in _advice(plan)]
    # Applying a Service of any other name than Muster's own would replace its owner's.
    missing, name = names.missing_service(group), group.workload.default_subdomain
    if missing and missing.where.text() == name:
        outcome.services.append(names.headless_service(group, name))
        outcome.notes.append(f"{place}: added the headless Service {name!r}")
    elif missing:  # An earlier run has seen it, if the pods are gated already.
        _settle(outcome, [replace(missing, fatal=group.gate is None)])
    limit_ranges = group.neighbours.all("LimitRange")
    for role in group.roles:
        install(plan, role)
        resources.follow_the_pod(group, role, limit_ranges, plan.choices)
        for name in filter(flags.__contains__, REMEMBERED):
            role.pod.template["metadata"]["annotations"][f"muster/{name}"].set(flags[name])


def _advice(plan: Plan) -> Iterator[str]:
    if plan.gate in ("probe", "none") and plan.choices.get("timeout", "0") != "0":
        yield f"the {plan.gate} gate has no deadline, so --timeout is not used"
    if plan.group.gate is None:
        yield from plan.group.advice if plan.gate != "none" else ()
        if any(pod.spec["hostNetwork"].flag() for pod in plan.group.pods):
            yield f"under hostNetwork the sidecar takes the node's port {plan.port}, one pod a node"


def _described(plan: Plan) -> str:
    group = plan.group
    pods = group.title or f"{group.size} pod{'s' * (group.size > 1)}"
    if plan.gate == "none":
        return f"observing {pods}"
    ending = "no deadline" if plan.gate == "probe" else deadline.described(plan.waiter_flags)
    if budget := plan.choices.get("restarts"):
        ending += f", {budget} restart{'s' * (budget != '1')}"
    return f"gated {pods} ({plan.gate}, {ending})"
