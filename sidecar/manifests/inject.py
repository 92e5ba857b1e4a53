"""Gates each workload, or leaves it as it was and says why."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from sidecar.errors import ConfigError
from sidecar.manifests import add, checks
from sidecar.manifests.choices import REMEMBERED, Choices, Request, chosen_gate, misspelt
from sidecar.manifests.field import Document, Field
from sidecar.manifests.finding import Finding, NotGated, Reason
from sidecar.manifests.patch import deadline, resources
from sidecar.manifests.patch.install import Setup, install, uninstall
from sidecar.manifests.read.group import Group, default_subdomain
from sidecar.manifests.read.pod import Gate, Pod, templates_in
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
        return Outcome(workload, Reason.INVALID, str(error))
    except NotGated as stop:
        restore(workload, before)
        outcome = _leave(workload, stop.finding)
    outcome.is_changed = workload.manifest.value != before
    return outcome


def restore(workload: Workload, value: dict[str, Any]) -> None:
    workload.manifest.value.clear()
    workload.manifest.value.update(value)


def _leave(workload: Workload, finding: Finding) -> Outcome:
    line = str(finding)
    if not finding.where.is_within(workload.manifest):
        line = f"{workload.manifest.place}: {line}"
    if finding.reason is Reason.INVALID:
        return Outcome(workload, finding.reason, line)
    if finding.reason in _TAKEN_OUT and (stale := _injected_pods(workload)):
        for pod in stale:
            uninstall(pod)
        return Outcome(workload, finding.reason, f"{line} (took Muster out)")
    return Outcome(workload, finding.reason, f"{line} (left as it is)")


def _injected_pods(workload: Workload) -> list[Pod]:
    return [pod for pod in map(Pod, templates_in(workload.spec)) if pod.is_injected]


def _gate(survey: Survey, workload: Workload, request: Request) -> Outcome:
    outcome = Outcome(workload)
    choices = survey.choices(workload, request.flags)
    # Read before any repair, which may remove the evidence for an option.
    groups = survey.groups(workload, choices)
    if _agree_with_restarts(groups, choices, outcome):
        groups = survey.groups(workload, choices)  # the deadline follows the new restart policy
    setups = [_setup(group, request, choices) for group in groups]
    _prepare(survey, outcome, setups)

    repaired = survey.groups(workload, choices)
    members = [pod.template for group in groups for pod in group.pods]
    for pod in _injected_pods(workload):
        if pod.template not in members:
            uninstall(pod)
    limit_ranges = survey.neighbours.all("LimitRange", workload.namespace)
    for group, current, setup in zip(groups, repaired, setups, strict=True):
        if group.gate is None:
            outcome.notes += [
                f"{workload.manifest.place}: {each}" for each in _advice(group, setup)
            ]
        _add_service(survey, current, outcome)
        outcome.notes += map(_repair, current.additions)
        for role in group.roles:
            install(replace(current, options=group.options), role, setup)
            resources.follow_the_pod(role, group.size, limit_ranges, choices)
            _remember(role.pod, request.flags)

    _verify(survey, outcome, setups)
    told = (_described(group, setup) for group, setup in zip(groups, setups, strict=True))
    outcome.line = f"{workload.manifest.place}: {'; '.join(told)}"
    return outcome


def _agree_with_restarts(groups: list[Group], choices: Choices, outcome: Outcome) -> bool:
    """Whether that changed anything."""
    is_changed = False
    for group in groups:
        found = list(checks.restarts.check(group, choices))
        _stop_at_obstacle(found)
        outcome.notes += [f"warning: {each}" for each in found if not each.fatal]
        outcome.notes += [_repair(each) for each in found if each.repair]
        is_changed = is_changed or any(each.repair for each in found)
    return is_changed


def _setup(group: Group, request: Request, choices: Choices) -> Setup:
    needing = group.needing_exec(choices)
    usual: Gate = "exec" if needing else group.gate or group.default_gate
    gate = chosen_gate(choices) or usual
    if needing and gate != "exec":
        raise group.workload.manifest.error(f"{needing} needs the exec gate, not {gate}")
    flags = deadline.waiter_flags(group, choices, request.default_on_timeout)
    return Setup(request.image, gate, flags, choices, "gate" in choices or gate == group.gate)


def _prepare(survey: Survey, outcome: Outcome, setups: list[Setup]) -> None:
    """Makes the repairs that the gate needs."""
    workload = outcome.workload
    for _ in range(_REPAIR_PASSES):
        found: dict[Field, Finding] = {}
        for group, setup in zip(survey.groups(workload, setups[0].choices), setups, strict=True):
            own = [each for pod in group.pods for each in checks.wiring.check_other_setups(pod)]
            own += checks.of_workload(survey.neighbours, group, setup.gate, setup.is_chosen)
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


def _verify(survey: Survey, outcome: Outcome, setups: list[Setup]) -> None:
    workload = outcome.workload
    for group, setup in zip(survey.groups(workload, setups[0].choices), setups, strict=True):
        found = checks.of_muster(survey.neighbours, group, survey.hosts)
        if setup.gate != "none":
            found += checks.network.check(survey.neighbours, group, setup.gate)
        _stop_at_obstacle(found)
        outcome.notes += [f"warning: {each}" for each in found if not each.fatal]
        if setup.gate in ("probe", "none") and setup.choices.get("timeout", "0") != "0":
            unused = f"the {setup.gate} gate has no deadline, so --timeout is not used"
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


def _remember(pod: Pod, flags: Choices) -> None:
    for name in REMEMBERED:
        if name in flags:
            pod.template["metadata"]["annotations"][f"muster/{name}"].set(flags[name])


def _advice(group: Group, setup: Setup) -> Iterator[str]:
    yield from group.advice if setup.gate != "none" else ()
    if any(pod.spec["hostNetwork"].flag() for pod in group.pods):
        yield "under hostNetwork the sidecar's port is the node's, so a node takes one such pod"


def _described(group: Group, setup: Setup) -> str:
    pods = group.title or f"{group.size} pod{'s' * (group.size > 1)}"
    if setup.gate == "none":
        return f"observing {pods}"
    ending = "no deadline" if setup.gate == "probe" else deadline.described(setup.waiter_flags)
    if budget := group.setting("restarts", setup.choices):
        ending += f", {budget} restart{'s' * (budget != '1')}"
    return f"gated {pods} ({setup.gate}, {ending})"
