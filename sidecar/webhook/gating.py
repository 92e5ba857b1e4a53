"""Runs `inject` on the workloads of one object. Their neighbours are in the cluster, and stay."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace

from sidecar.errors import ConfigError
from sidecar.manifests.checks import wrapping
from sidecar.manifests.choices import AUDIT, Request, annotated, has_condition, switches
from sidecar.manifests.field import Field, Manifest, root_of
from sidecar.manifests.finding import NotGated, Reason
from sidecar.manifests.inject import Outcome, attempt, restore
from sidecar.manifests.kinds import READERS
from sidecar.manifests.read.group import Group, Workload
from sidecar.manifests.read.pod import is_init
from sidecar.manifests.read.quantity import amount
from sidecar.manifests.survey import Survey
from sidecar.webhook.cluster import SHARED, Cluster, shared_name, shared_service
from sidecar.webhook.verdict import GATED, NOT_LABELLED, Audited, Verdict

# A StatefulSet is most often a database. A runtime's TrainJobs are gated through their JobSets.
_NEED_THEIR_OWN_LABEL = ("StatefulSet", "TrainingRuntime", "ClusterTrainingRuntime")
# These are no candidates, so an audit has nothing to say about them either.
_PASSED_OVER = (Reason.OPTED_OUT, Reason.OWNED)


@dataclass(frozen=True)
class Defaults:
    request: Request
    # Objects that the injector is told to take as present, such as a queue that it does not read.
    assumed: Sequence[Field] = ()


def gate(
    manifest: Manifest, defaults: Defaults, cluster: Cluster, had_gate: bool = False
) -> Verdict:
    """Changes no argument. Raises ApiError rather than gate pods on a guess about the cluster."""
    root = root_of(deepcopy(manifest))
    namespace = root["metadata"]["namespace"]
    if not namespace:  # so that it finds only its own namespace's neighbours
        namespace.set(cluster.namespace)
    survey = Survey([root], defaults.assumed, is_mixed=True)
    verdict = Verdict(deepcopy(manifest | {"spec": None}))
    for workload in survey.workloads:
        labels = {value for owner in workload.owners for value in switches(owner)}
        if workload.api[1] in _NEED_THEIR_OWN_LABEL and not labels:
            verdict.results.append(NOT_LABELLED)
            continue
        is_audit = cluster.is_audit or AUDIT in labels
        request = _request_for(workload, defaults.request)
        outcome = gate_workload(survey, workload, request, replace(cluster, is_audit=is_audit))
        if is_audit and outcome.reason not in _PASSED_OVER:
            verdict.audited.append(Audited(outcome.reason or GATED, outcome.evidence_kind))
            verdict.warnings.extend(_audit_lines(outcome, had_gate))
        else:
            verdict.results.append(outcome.reason or GATED)
            if "true" in labels or had_gate or not _is_ordinary(outcome):
                verdict.warnings.extend(_lines(outcome, had_gate))
    verdict.manifest["spec"] = root["spec"].value
    return verdict


def _request_for(workload: Workload, request: Request) -> Request:
    """Something that the injector cannot see may block the sidecar, so a gate opens in the end.

    Someone who sets their own deadline gets what `inject` would give them.
    """
    try:
        own = annotated(workload.owners)
    except ConfigError:  # the attempt reports it
        return request
    flags = dict(request.flags)
    if has_condition(own) and flags.get("on-timeout") == "start":
        del flags["on-timeout"]  # only whoever asked for a condition may say to skip it
    return replace(request, flags=flags, default_on_timeout="fail" if "timeout" in own else "start")


def _is_ordinary(outcome: Outcome) -> bool:
    """Most of a namespace's workloads are no group at all, and their authors need no warning."""
    is_other_kind = outcome.workload.api not in READERS
    return is_other_kind or outcome.reason in (*_PASSED_OVER, Reason.NOT_A_GROUP)


def _lines(outcome: Outcome, had_gate: bool) -> list[str]:
    if had_gate and outcome.reason not in (None, Reason.INVALID):
        return [f"{outcome.why} (took Muster out)"]
    return [outcome.line, *outcome.notes]


def _audit_lines(outcome: Outcome, had_gate: bool) -> list[str]:
    done = "Muster was taken out" if had_gate else "nothing was changed"
    notes = (f"audit only: {note}" for note in outcome.notes)
    return [f"audit only, so {done}; otherwise: {outcome.line}", *notes]


def gate_workload(
    survey: Survey, workload: Workload, request: Request, cluster: Cluster
) -> Outcome:
    """Edits the workload only if all of it can be gated, and never in an audit."""
    groups: list[Group] = []
    with suppress(NotGated, ConfigError):  # `attempt` reports it
        groups = survey.groups(workload, survey.choices(workload, request.flags))
    before = deepcopy(workload.manifest.value)
    absent = _look_around(groups, cluster) if groups else []

    outcome = attempt(survey, workload, request)
    if _only_unpublished(outcome):
        restore(workload, deepcopy(before))
        if _can_be_ready_while_held(survey, workload, request):
            wrapped = replace(request, flags={**request.flags, "gate": "exec"})
            outcome = attempt(survey, workload, wrapped)
            outcome.elsewhere = []
    if outcome.reason is None and (obstacle := _obstacle(outcome)):
        outcome = _left(workload, Reason.NO_NAMES, obstacle)
    if outcome.reason is None and absent and (full := _full_quota(workload)):
        outcome = _left(workload, Reason.NO_ROOM, full)

    if outcome.reason or cluster.is_audit:
        restore(workload, before)
        return outcome
    for finding in outcome.elsewhere:  # a Service in the same AppWrapper
        if finding.repair:
            finding.repair()
    for name in absent:
        cluster.create_service(name)
    return outcome


def _left(workload: Workload, reason: Reason, why: str) -> Outcome:
    return Outcome(workload, reason, f"{why} (left as it is)", why=why)


def _look_around(groups: list[Group], cluster: Cluster) -> list[str]:
    """Adds what bears on the groups to their neighbours. Returns the Services to be made."""
    workload, names = groups[0].workload, set()
    for group in groups:
        if group.subdomain is not None and not group.subdomain.text():
            # Jobs that share a generateName should not all share a Service.
            seed = workload.manifest["metadata"]["name"].text() or str(cluster.arrival)
            group.subdomain.set(shared_name(group.size, seed))
        names.add(group.service_name)
    # An init container may wait for a peer through any Service.
    own = (each for group in groups for pod in group.pods for each in pod.own_containers)
    services = None if any(map(is_init, own)) else names
    found = cluster.surroundings(workload.api, services)
    present = {each["metadata"]["name"] for each in found if each["kind"] == "Service"}
    is_ours_to_make = any(group.subdomain is not None for group in groups)
    absent = sorted(names.intersection(SHARED) - present) if is_ours_to_make else []
    for each in (*found, *map(shared_service, absent)):
        workload.neighbours.add(root_of(each))
    return absent


def _full_quota(workload: Workload) -> str:
    """A shared Service stays, so it must not take the last place from one of the user's own."""
    for quota in workload.neighbours.all("ResourceQuota"):
        for key in ("services", "count/services"):
            most = quota["spec"]["hard"][key]
            if most and amount(quota["status"]["used"][key]) + 1 >= amount(most):
                problem = "leaves no spare place for the headless Service that the gate needs"
                return f"{workload.manifest.place}: {most.place}: {problem}; raise it"
    return ""


def _only_unpublished(outcome: Outcome) -> bool:
    """Whether all that stands in the way is a user's Service that names only Ready pods."""
    document = outcome.workload.manifest.document
    return bool(outcome.elsewhere) and all(
        each.where.path[-1] == "publishNotReadyAddresses" and each.where.document is not document
        for each in outcome.elsewhere
    )


def _can_be_ready_while_held(survey: Survey, workload: Workload, request: Request) -> bool:
    """Whether the exec gate may be used. Under that gate, a held pod is Ready."""
    choices = survey.choices(workload, request.flags)
    return choices.get("gate", "exec") == "exec" and not any(
        any(wrapping.check(replace(group, named_only_when_ready=True), "exec"))
        for group in survey.groups(workload, choices)
    )


def _obstacle(outcome: Outcome) -> str:
    manifest = outcome.workload.manifest
    for service in outcome.services:
        # Making it would fail the user's own `kubectl create`, if theirs is next in the file.
        name = service["metadata"]["name"]
        problem = f"its Service {name!r} does not exist, so its pods may have no names"
        return f"{manifest.place}: {problem}; create that first, or name none"
    for finding in outcome.elsewhere:
        if finding.where.document is not manifest.document:
            return f"{manifest.place}: {finding}"
    return ""
