"""Runs `inject` on an object that nobody picked out, and whose neighbours cannot be edited."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace

from sidecar.errors import ConfigError
from sidecar.manifests.checks import wrapping
from sidecar.manifests.choices import Request, annotated, opted
from sidecar.manifests.field import Field
from sidecar.manifests.finding import NotGated, Reason
from sidecar.manifests.inject import Outcome, attempt, restore
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.pod import is_init
from sidecar.manifests.read.quantity import amount
from sidecar.manifests.read.workload import Workload
from sidecar.manifests.survey import Survey
from sidecar.webhook.cluster import Cluster
from sidecar.webhook.record import root_of
from sidecar.webhook.services import SHARED, shared_name, shared_service
from sidecar.webhook.verdict import AUDIT, GATED, LABEL, NOT_LABELLED, Audited, Manifest, Verdict

# A StatefulSet is most often a database. A runtime's TrainJobs are gated through their JobSets.
_NEED_THEIR_OWN_LABEL = ("StatefulSet", "TrainingRuntime", "ClusterTrainingRuntime")
# Most of a namespace's workloads. Their authors need no warning, unless they asked for a gate.
_ORDINARY = (Reason.OPTED_OUT, Reason.OWNED, Reason.NOT_A_GROUP, Reason.UNSUPPORTED)


@dataclass(frozen=True)
class Defaults:
    request: Request
    # Objects that the injector is told to take as present, such as a queue that it does not read.
    assumed: Sequence[Field] = ()


def gate(manifest: Manifest, defaults: Defaults, cluster: Cluster) -> Verdict:
    """Changes no argument. Raises ApiError rather than gate pods on a guess about the cluster."""
    root = root_of(deepcopy(manifest))
    namespace = root["metadata"]["namespace"]
    if not namespace:  # so that it finds only its own namespace's neighbours
        namespace.set(cluster.namespace)
    survey = Survey([root], defaults.assumed, is_mixed=True)
    verdict = Verdict(manifest)
    for workload in survey.workloads:
        if "false" in _labels(workload):
            verdict.results.append(Reason.OPTED_OUT.value)
        elif workload.api[1] in _NEED_THEIR_OWN_LABEL and not _is_picked(workload):
            verdict.results.append(NOT_LABELLED)
        elif cluster.is_audit or is_audited(workload):
            _audit(survey, workload, defaults, replace(cluster, is_audit=True), verdict)
        else:
            outcome = _gate(survey, workload, defaults, cluster)
            verdict.results.append(outcome.reason or GATED)
            if _is_picked(workload) or outcome.reason not in _ORDINARY:
                verdict.warnings.extend([outcome.line, *outcome.notes])
    return replace(
        verdict, manifest=deepcopy(manifest | {"spec": None}) | {"spec": root["spec"].value}
    )


def _labels(workload: Workload) -> list[str]:
    return [owner["metadata"]["labels"][LABEL].text() for owner in workload.owners]


def _is_picked(workload: Workload) -> bool:
    """Whether someone named this very workload, for a gate or for an audit."""
    return is_audited(workload) or "true" in _labels(workload) or any(map(opted, workload.owners))


def is_audited(workload: Workload) -> bool:
    annotations = (owner["metadata"]["annotations"][LABEL].text() for owner in workload.owners)
    return AUDIT in (*_labels(workload), *annotations)


def _audit(
    survey: Survey, workload: Workload, defaults: Defaults, cluster: Cluster, verdict: Verdict
) -> None:
    before = deepcopy(workload.manifest.value)
    outcome = _gate(survey, workload, defaults, cluster)
    restore(workload, before)
    if outcome.reason in (Reason.OWNED, Reason.OPTED_OUT):
        verdict.results.append(outcome.reason)
        return
    verdict.audited.append(Audited(outcome.reason or GATED, ""))
    verdict.warnings.append(f"audit only, so nothing was changed; otherwise: {outcome.line}")
    verdict.warnings.extend(f"audit only: {note}" for note in outcome.notes)


def _gate(survey: Survey, workload: Workload, defaults: Defaults, cluster: Cluster) -> Outcome:
    request = defaults.request
    groups: list[Group] = []
    with suppress(NotGated, ConfigError):  # `attempt` words it
        groups = survey.groups(workload, survey.choices(workload, request.flags))
        request = _with_a_way_out(request, workload)
    before = deepcopy(workload.manifest.value)
    # Someone who lists the policies, or asks for this gate, does not need us to read them.
    may_be_forbidden = bool(defaults.assumed) or _is_picked(workload)
    absent = _look_around(survey, groups, cluster, may_be_forbidden) if groups else []

    outcome = attempt(survey, workload, request)
    if _only_unpublished(outcome):
        restore(workload, deepcopy(before))
        if _can_be_ready_while_held(survey, workload, request):
            outcome = attempt(survey, workload, _with_flag(request, "gate", "exec"))
            outcome.elsewhere = []
    if outcome.reason is None and (obstacle := _obstacle(outcome)):
        outcome = Outcome(workload, Reason.NO_NAMES, f"{obstacle} (left as it is)")
    if outcome.reason is None and absent and (full := _full_quota(survey, workload)):
        outcome = Outcome(workload, Reason.NO_ROOM, f"{full} (left as it is)")

    if outcome.reason:
        restore(workload, before)
        return outcome
    for finding in outcome.elsewhere:  # a Service in the same AppWrapper
        if finding.repair and not cluster.is_audit:
            finding.repair()
    for name in absent:
        cluster.create_service(name)
    return outcome


def _with_a_way_out(request: Request, workload: Workload) -> Request:
    """A policy that the injector cannot see may block the sidecar, so every gate opens in the end.

    Someone who sets their own deadline, or asks for restarts, gets what `inject` would give them.
    """
    own = annotated(workload.owners)
    if "on-timeout" in request.flags or "timeout" in own or "restarts" in {**request.flags, **own}:
        return request
    return _with_flag(request, "on-timeout", "start")


def _with_flag(request: Request, name: str, value: str) -> Request:
    return replace(request, flags={**request.flags, name: value})


def _look_around(
    survey: Survey, groups: list[Group], cluster: Cluster, may_be_forbidden: bool
) -> list[str]:
    """Tells the survey what bears on the groups. Returns the shared Services yet to be made."""
    workload, names = groups[0].workload, set()
    for group in groups:
        if group.subdomain is not None and not group.subdomain.text():
            # Jobs that share a generateName should not all share a Service.
            seed = workload.manifest["metadata"]["name"].text() or str(cluster.arrival)
            group.subdomain.set(shared_name(group.size, seed))
        names.add(group.operator_service if group.subdomain is None else group.subdomain.text())
    # An init container may wait for a peer through any Service.
    own = (each for group in groups for pod in group.pods for each in pod.own_containers)
    services = None if any(map(is_init, own)) else names
    found = cluster.surroundings(workload.api, services, may_be_forbidden)
    present = {each["metadata"]["name"] for each in found if each["kind"] == "Service"}
    is_ours_to_make = any(group.subdomain is not None for group in groups)
    absent = sorted(names.intersection(SHARED) - present) if is_ours_to_make else []
    for each in (*found, *map(shared_service, absent)):
        survey.neighbours.add(Workload(root_of(each)))
    return absent


def _full_quota(survey: Survey, workload: Workload) -> str:
    """A shared Service stays, so it must not take the last place from one of the user's own."""
    for quota in survey.neighbours.all("ResourceQuota", workload.namespace):
        for key in ("services", "count/services"):
            most = quota["spec"]["hard"][key]
            if most and amount(quota["status"]["used"][key]) + 1 >= amount(most):
                return (
                    f"{workload.manifest.place}: {most.place}: leaves no spare place for the "
                    "headless Service that the gate needs; raise it"
                )
    return ""


def _only_unpublished(outcome: Outcome) -> bool:
    """Whether all that stands in the way is a user's Service that names only Ready pods."""
    document = outcome.workload.manifest.document
    return bool(outcome.elsewhere) and all(
        each.where.path[-1] == "publishNotReadyAddresses" and each.where.document is not document
        for each in outcome.elsewhere
    )


def _can_be_ready_while_held(survey: Survey, workload: Workload, request: Request) -> bool:
    """Whether the exec gate, under which pods are, is possible and not ruled out."""
    choices = survey.choices(workload, request.flags)
    return choices.get("gate", "exec") == "exec" and not any(
        any(wrapping.check(replace(group, named_only_when_ready=True), "exec", "gate" in choices))
        for group in survey.groups(workload, choices)
    )


def _obstacle(outcome: Outcome) -> str:
    manifest = outcome.workload.manifest
    for service in outcome.services:
        # Making it would fail the user's own `kubectl create`, if theirs is next in the file.
        name = service["metadata"]["name"]
        return (
            f"{manifest.place}: its Service {name!r} does not exist, so its pods may have no "
            "names; create that first, or name none"
        )
    for finding in outcome.elsewhere:
        if finding.where.document is not manifest.document:
            return f"{manifest.place}: {finding}"
    return ""
