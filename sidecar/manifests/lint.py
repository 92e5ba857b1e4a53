"""Finds what would hang the workloads in the input, or keep `inject` from gating them."""

from dataclasses import replace

from sidecar.manifests import checks, migrations
from sidecar.manifests.checks import names
from sidecar.manifests.choices import Request, misspelt
from sidecar.manifests.finding import Finding, NotGated, Reason
from sidecar.manifests.inject import rehearse
from sidecar.manifests.plan import make_plan
from sidecar.manifests.read.group import Workload
from sidecar.manifests.read.pod import pods_in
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
    for pod in pods_in(workload.spec):
        migrations.respell_wrapper(pod)
    choices = survey.choices(workload, {})
    groups = survey.groups(workload, choices)
    found = list(misspelt(workload.owners))
    for group in groups:
        plan = make_plan(group, _REQUEST, choices)
        # A group is judged with the gate that it has, or else the one that `inject` would give it.
        plan = replace(plan, gate=group.gate or plan.gate)
        found += (replace(each, is_routine=bool(each.repair)) for each in plan.findings)
        found += plan.obstacles()
        found += filter(None, [names.missing_service(group)])
        found += checks.of_muster(group) if group.gate else ()
    for finding in found:
        if finding.reason in _LIKELY_MEANT and not _is_fault(survey, workload, finding):
            raise NotGated(finding.where, finding.reason, finding.problem, finding.fix)
    members = {pod.template for group in groups for pod in group.pods}
    for pod in pods_in(workload.spec):
        if pod.is_injected and pod.template not in members:
            problem = "start-up is ordered, or these pods have no peers, yet they are gated"
            found.append(Finding(pod.template, problem, "run `muster inject` again"))
    warnings = [f"warning: {each}" for each in found if not each.fatal]
    found = [each for each in found if each.fatal]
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


def _is_fault(survey: Survey, workload: Workload, finding: Finding) -> bool:
    if finding.reason in _NO_FAULT:
        return False
    if any(pod.is_injected for pod in pods_in(workload.spec)):
        return True
    is_likely_meant = finding.reason in _LIKELY_MEANT and survey.has_several
    return finding.reason is not Reason.NOT_A_GROUP and not is_likely_meant
