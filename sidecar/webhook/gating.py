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
from sidecar.manifests.read.workload import Workload
from sidecar.manifests.survey import Survey
from sidecar.webhook.record import root_of
from sidecar.webhook.services import SHARED, Services, shared_name, shared_service
from sidecar.webhook.verdict import GATED, NOT_LABELLED, Manifest, Verdict

LABEL = "muster/inject"

# A StatefulSet is most often a database. A runtime's TrainJobs are gated through their JobSets.
_NEED_THEIR_OWN_LABEL = ("StatefulSet", "TrainingRuntime", "ClusterTrainingRuntime")
# Most of a namespace's workloads. Their authors need no warning, unless they asked for a gate.
_ORDINARY = (Reason.OPTED_OUT, Reason.OWNED, Reason.NOT_A_GROUP, Reason.UNSUPPORTED)


@dataclass(frozen=True)
class Defaults:
    request: Request
    # LimitRanges, quotas and policies that the injector has no right to read, but is told of.
    assumed: Sequence[Field] = ()


def gate(manifest: Manifest, defaults: Defaults, services: Services) -> Verdict:
    """Changes no argument. Raises ApiError rather than gate pods that would have no names."""
    root = root_of(deepcopy(manifest))
    namespace = root["metadata"]["namespace"]
    if not namespace:  # so that it finds only its own namespace's neighbours
        namespace.set(services.namespace)
    survey = Survey([root], defaults.assumed, is_mixed=True)
    results, warnings = [], []
    for workload in survey.workloads:
        labels = [owner["metadata"]["labels"][LABEL].text() for owner in workload.owners]
        is_asked = "true" in labels or any(map(opted, workload.owners))
        if "false" in labels:
            results.append(Reason.OPTED_OUT.value)
        elif workload.api[1] in _NEED_THEIR_OWN_LABEL and not is_asked:
            results.append(NOT_LABELLED)
        else:
            outcome = _gate(survey, workload, defaults.request, services)
            results.append(outcome.reason or GATED)
            if is_asked or outcome.reason not in _ORDINARY:
                warnings += [outcome.line, *outcome.notes]
    return Verdict(deepcopy(manifest) | {"spec": root["spec"].value}, results, warnings)


def _gate(survey: Survey, workload: Workload, request: Request, services: Services) -> Outcome:
    groups: list[Group] = []
    with suppress(NotGated, ConfigError):  # `attempt` words it
        groups = survey.groups(workload, survey.choices(workload, request.flags))
        request = _with_a_way_out(request, workload)
    before = deepcopy(workload.manifest.value)
    absent = _look_up_services(survey, groups, services)

    outcome = attempt(survey, workload, request)
    if _only_unpublished(outcome):
        restore(workload, deepcopy(before))
        if _can_be_ready_while_held(survey, workload, request):
            outcome = attempt(survey, workload, _with_flag(request, "gate", "exec"))
            outcome.elsewhere = []
    if outcome.reason is None and (obstacle := _obstacle(outcome)):
        outcome = Outcome(workload, Reason.NO_NAMES, f"{obstacle} (left as it is)")

    if outcome.reason:
        restore(workload, before)
        return outcome
    for finding in outcome.elsewhere:  # a Service in the same AppWrapper
        if finding.repair:
            finding.repair()
    for name in absent:
        services.create(name)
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


def _look_up_services(survey: Survey, groups: list[Group], services: Services) -> list[str]:
    """Tells the survey of those that bear on the groups. Returns the shared ones yet to be made."""
    names = set()
    for group in groups:
        if group.subdomain is not None and not group.subdomain.text():
            # Jobs that share a generateName should not all share a Service.
            metadata = group.workload.manifest["metadata"]
            seed = metadata["name"].text() or str(services.deadline)
            group.subdomain.set(shared_name(group.size, seed))
        names.add(group.operator_service if group.subdomain is None else group.subdomain.text())
    # An init container may wait for a peer through any Service.
    own = (each for group in groups for pod in group.pods for each in pod.own_containers)
    found = services.all() if any(map(is_init, own)) else filter(None, map(services.get, names))
    for service in found:
        survey.neighbours.add(Workload(root_of(service)))
    absent = [
        name
        for name in names.intersection(SHARED)
        if any(group.subdomain is not None for group in groups)
        and not survey.neighbours.named("Service", services.namespace, name)
    ]
    for name in absent:
        survey.neighbours.add(Workload(root_of(shared_service(name))))
    return absent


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
