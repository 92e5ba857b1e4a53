"""Which of an object's workloads are gated, audited or passed over, and what its author is told."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from sidecar.errors import ConfigError
from sidecar.manifests.choices import AUDIT, Request, annotated, has_condition, switches
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Reason
from sidecar.manifests.inject import Outcome
from sidecar.manifests.kinds import READERS
from sidecar.manifests.read.workload import Workload
from sidecar.manifests.survey import Survey
from sidecar.webhook.attempt import gate_workload
from sidecar.webhook.cluster import Cluster
from sidecar.webhook.record import root_of
from sidecar.webhook.verdict import GATED, NOT_LABELLED, Audited, Manifest, Verdict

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
