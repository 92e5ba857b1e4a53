"""Runs `inject` on one workload, whose neighbours are in the cluster and cannot be edited."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

from sidecar.errors import ConfigError
from sidecar.manifests.checks import wrapping
from sidecar.manifests.choices import Request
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


def gate_workload(
    survey: Survey, workload: Workload, request: Request, cluster: Cluster
) -> Outcome:
    """Edits the workload only if all of it can be gated, and never in an audit."""
    groups: list[Group] = []
    with suppress(NotGated, ConfigError):  # `attempt` reports it
        groups = survey.groups(workload, survey.choices(workload, request.flags))
    before = deepcopy(workload.manifest.value)
    absent = _look_around(survey, groups, cluster) if groups else []

    outcome = attempt(survey, workload, request)
    if _only_unpublished(outcome):
        restore(workload, deepcopy(before))
        if _can_be_ready_while_held(survey, workload, request):
            wrapped = replace(request, flags={**request.flags, "gate": "exec"})
            outcome = attempt(survey, workload, wrapped)
            outcome.elsewhere = []
    if outcome.reason is None and (obstacle := _obstacle(outcome)):
        outcome = _left(workload, Reason.NO_NAMES, obstacle)
    if outcome.reason is None and absent and (full := _full_quota(survey, workload)):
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


def _look_around(survey: Survey, groups: list[Group], cluster: Cluster) -> list[str]:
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
    found = cluster.surroundings(workload.api, services)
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
    """Whether the exec gate may be used. Under that gate, a held pod is Ready."""
    choices = survey.choices(workload, request.flags)
    return choices.get("gate", "exec") == "exec" and not any(
        any(wrapping.check(survey.neighbours, replace(group, named_only_when_ready=True), "exec"))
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
