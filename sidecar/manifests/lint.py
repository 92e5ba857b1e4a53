"""Finds what would hang the workloads in the input, or keep `inject` from gating them."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy

from sidecar.errors import ConfigError
from sidecar.manifests import checks
from sidecar.manifests.choices import Request, chosen_gate, misspelt
from sidecar.manifests.finding import Finding, NotGated, Reason
from sidecar.manifests.inject import attempt, restore
from sidecar.manifests.read.pod import Pod, templates_in
from sidecar.manifests.read.workload import Workload
from sidecar.manifests.survey import Survey

# Not faults: there is nothing to gate, or the user or another object has decided.
_NO_FAULT = (Reason.OPTED_OUT, Reason.UNSUPPORTED, Reason.OWNED)
# Beside other workloads these are most likely meant, as in a migration or a batch.
_LIKELY_MEANT = (Reason.NOT_INDEXED, Reason.NEVER_WHOLE)


def lint(survey: Survey) -> tuple[list[str], list[str]]:
    """The faults, and notes: warnings, and the workloads that would be left alone."""
    faults: list[str] = []
    notes: list[str] = []
    for workload in survey.workloads:
        try:
            faults += _faults(survey, workload)
            notes += (f"warning: {each}" for each in _warnings(survey, workload))
        except NotGated as stop:
            if _is_fault(survey, workload, stop.finding):
                faults.append(str(stop.finding))
            elif stop.finding.reason is not Reason.OPTED_OUT:
                notes.append(f"{stop.finding} (left as it is)")
    return list(dict.fromkeys(faults)), list(dict.fromkeys(notes))


def _faults(survey: Survey, workload: Workload) -> list[str]:
    """A workload without Muster is judged as if it had the gate that `inject` would give it."""
    choices = survey.choices(workload, {})
    groups = survey.groups(workload, choices)
    found = [
        Finding(each, "is not an option", "correct it")
        for o in workload.owners
        for each in misspelt(o)
    ]
    for group in groups:
        needing = group.needing_exec(choices)
        gate = group.gate or chosen_gate(choices) or ("exec" if needing else group.default_gate)
        if needing and gate != "exec":
            found.append(Finding(workload.manifest, f"{needing} needs the exec gate, not {gate}"))
        found += (each for each in checks.restarts.check(group, choices) if each.fatal)
        own = checks.of_workload(
            survey.neighbours, group, gate, bool(group.gate) or "gate" in choices
        )
        for finding in own:
            if finding.reason in _LIKELY_MEANT and not _is_fault(survey, workload, finding):
                raise NotGated(finding)
        found += own
        found += filter(None, [checks.service.missing(survey.neighbours, group)])
        if group.gate:
            found += checks.of_muster(survey.neighbours, group, survey.hosts)
    members = [pod.template for group in groups for pod in group.pods]
    for pod in map(Pod, templates_in(workload.spec)):
        if pod.is_injected and pod.template not in members:
            problem = "start-up is ordered, or these pods have no peers, yet they are gated"
            found.append(Finding(pod.template, problem, "run `muster inject` again"))
    faults = list(map(str, found))
    if not any(group.gate for group in groups) and all(each.repair for each in found):
        faults += _would_stop_inject(survey, workload)
    return faults


def _warnings(survey: Survey, workload: Workload) -> Iterator[Finding]:
    choices = survey.choices(workload, {})
    for group in survey.groups(workload, choices):
        yield from (each for each in checks.restarts.check(group, choices) if not each.fatal)
        # A field of the wrong type that only a warning reads is the API server's to refuse.
        with suppress(ConfigError):
            yield from checks.preflight.check(survey.neighbours, group, choices)


def _would_stop_inject(survey: Survey, workload: Workload) -> list[str]:
    before = deepcopy(workload.manifest.value)
    outcome = attempt(survey, workload, Request("muster"))
    restore(workload, before)
    return [outcome.line] if outcome.reason else []


def _is_fault(survey: Survey, workload: Workload, finding: Finding) -> bool:
    if finding.reason in _NO_FAULT:
        return False
    if any(pod.is_injected for pod in map(Pod, templates_in(workload.spec))):
        return True
    is_likely_meant = finding.reason in _LIKELY_MEANT and survey.has_several
    return finding.reason is not Reason.NOT_A_GROUP and not is_likely_meant
