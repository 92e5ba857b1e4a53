"""Finds what would hang the workloads in the input, or keep `inject` from gating them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sidecar.errors import ConfigError
from sidecar.manifests import checks
from sidecar.manifests.choices import Choices, Request, misspelt
from sidecar.manifests.finding import Finding, NotGated, Reason
from sidecar.manifests.inject import rehearse
from sidecar.manifests.plan import Plan, make_plan
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.pod import PodTemplate, templates_in
from sidecar.manifests.read.workload import Workload
from sidecar.manifests.survey import Survey

# Not faults: there is nothing to gate, or the user or another object has decided.
_NO_FAULT = (Reason.OPTED_OUT, Reason.UNSUPPORTED, Reason.OWNED, Reason.NO_EVIDENCE)
# Beside other workloads these are most likely meant, as in a migration or a batch.
_LIKELY_MEANT = (Reason.NOT_INDEXED, Reason.NEVER_WHOLE)
_REQUEST = Request("muster")


def lint(survey: Survey) -> tuple[list[str], list[str]]:
    """The faults, and notes: warnings, and the workloads that would be left alone."""
    faults: list[str] = []
    notes: list[str] = []
    for workload in survey.workloads:
        try:
            own_faults, own_notes = _judge(survey, workload)
            faults += own_faults
            notes += own_notes
        except NotGated as stop:
            if _is_fault(survey, workload, stop.finding):
                faults.append(str(stop.finding))
            elif stop.finding.reason is not Reason.OPTED_OUT:
                notes.append(f"{stop.finding} (left as it is)")
    return list(dict.fromkeys(faults)), list(dict.fromkeys(notes))


def _judge(survey: Survey, workload: Workload) -> tuple[list[str], list[str]]:
    choices = survey.choices(workload, {})
    groups = survey.groups(workload, choices)
    plans = [(group, _plan(group, choices)) for group in groups]
    found = _findings(survey, workload, plans)
    warnings = [f"warning: {each}" for each in _warnings(survey, plans)]
    if any(group.gate for group in groups):
        return list(map(str, found)), warnings

    faults = [str(each) for each in found if not each.is_routine]
    notes = [f"{each.where.place}: `muster inject` sets this" for each in found if each.is_routine]
    if all(each.repair for each in found):
        outcome = rehearse(survey, workload, _REQUEST)
        if outcome.reason is Reason.NO_ROOM and not groups[0].is_asked:
            return [], [outcome.line, *warnings]
        faults += [outcome.line] if outcome.reason else []
    return faults, notes + warnings


def _plan(group: Group, choices: Choices) -> Plan:
    """A group is judged with the gate that it has, or else the one that `inject` would give it."""
    plan = make_plan(group, _REQUEST, choices)
    if group.gate and group.gate != plan.gate:
        return make_plan(group, _REQUEST, {**choices, "gate": group.gate})
    return plan


def _findings(survey: Survey, workload: Workload, plans: list[tuple[Group, Plan]]) -> list[Finding]:
    unknown = (each for owner in workload.owners for each in misspelt(owner))
    found = [Finding(each, "is not an option", "correct it") for each in unknown]
    for group, plan in plans:
        found += (replace(f, is_routine=bool(f.repair)) for f in plan.findings if f.fatal)
        own = plan.check(survey.neighbours, group)
        for finding in own:
            if finding.reason in _LIKELY_MEANT and not _is_fault(survey, workload, finding):
                raise NotGated(finding)
        found += own
        found += filter(None, [checks.service.missing(survey.neighbours, group)])
        if group.gate:
            found += checks.of_muster(survey.neighbours, group, survey.hosts)
    members = {pod.template for group, _ in plans for pod in group.pods}
    for pod in map(PodTemplate, templates_in(workload.spec)):
        if pod.is_injected and pod.template not in members:
            problem = "start-up is ordered, or these pods have no peers, yet they are gated"
            found.append(Finding(pod.template, problem, "run `muster inject` again"))
    return found


def _warnings(survey: Survey, plans: list[tuple[Group, Plan]]) -> Iterator[Finding]:
    for group, plan in plans:
        yield from (each for each in plan.findings if not each.fatal)
        # If a field has the wrong type, skip the warnings. The API server will refuse it.
        with suppress(ConfigError):
            yield from checks.preflight.check(survey.neighbours, group, plan.choices)


def _is_fault(survey: Survey, workload: Workload, finding: Finding) -> bool:
    if finding.reason in _NO_FAULT:
        return False
    if any(pod.is_injected for pod in map(PodTemplate, templates_in(workload.spec))):
        return True
    is_likely_meant = finding.reason in _LIKELY_MEANT and survey.has_several
    return finding.reason is not Reason.NOT_A_GROUP and not is_likely_meant
