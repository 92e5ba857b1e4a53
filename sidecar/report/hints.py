"""The likeliest cause of a problem, given everything else that this pod knows."""

from dataclasses import dataclass, replace

from sidecar.messages.facts import Facts
from sidecar.messages.states import Cause
from sidecar.messages.status import Problem
from sidecar.messages.wire import Blocker
from sidecar.report import wording
from sidecar.roster import Roster

# CoreDNS keeps a record for 30 s, and a node-local cache in front of it for as long again.
_ANY_CACHE = 65.0
_PROBABLY_DEAD = 30.0

_DNS_POLICY = "this pod lacks cluster DNS; with hostNetwork, set dnsPolicy: ClusterFirstWithHostNet"
_SERVICE = "is there a headless Service with publishNotReadyAddresses: true?"
_START_ORDER = "unscheduled, or a start order? A StatefulSet needs podManagementPolicy: Parallel"
# A StatefulSet, or a Job with a podFailurePolicy, waits for such a pod to end, and it never does.
_FREE_THE_POD = "If a dead node's pod stays Terminating: kubectl delete pod NAME --force"


@dataclass(frozen=True)
class Surroundings:
    """What this pod knows besides its peers' reports."""

    roster: Roster
    lacks_cluster_dns: bool = False
    self_in_dns: bool | None = None  # None until DNS has been asked
    leader_silent_since: float | None = None  # it is still connected, but has stopped answering


def refine(
    problem: Problem, fault: Blocker, pod: Facts, around: Surroundings, everyone: bool
) -> Problem:
    """When `everyone` has the same cause, the fault is more likely ours or the platform's."""
    cause = problem.cause
    if cause in (Cause.MISSING, Cause.DNS_FAILURE) and everyone and around.lacks_cluster_dns:
        return replace(problem, hint=_DNS_POLICY)
    if cause is Cause.MISSING and everyone and around.self_in_dns is False:
        what = "no pod has a DNS record, not even this one,"
        return Problem(Cause.NOBODY_RESOLVES, what, _SERVICE, problem.since)
    if cause is Cause.MISSING and everyone and not fault.subject:
        is_first = pod.leading and pod.size > 1 and not pod.options.may_finish  # It is no Job.
        return replace(problem, hint=_START_ORDER) if is_first else problem
    if cause is Cause.UNREACHABLE:
        return _unreachable(problem, fault, pod, around, everyone)
    if cause is Cause.UNKNOWN and pod.is_member and pod.peers[0].cause not in (None, Cause.UNKNOWN):
        return replace(problem, hint="lookups are slow until the leader is found")
    if cause is Cause.REFUSED and pod.options.bare_peers:
        is_over = pod.released
        return replace(problem, hint=f"has the program there {'ended' if is_over else 'started'}?")
    if cause is Cause.STALE_ADDRESS:
        later_hint = "too long for a DNS cache; check that pod's --rank, --peers and the Service"
        return replace(problem, later_hint=later_hint, later=problem.since + _ANY_CACHE)
    return problem


def _unreachable(
    problem: Problem, fault: Blocker, pod: Facts, around: Surroundings, everyone: bool
) -> Problem:
    if everyone and len(pod.peers) > 1:
        what = f"this pod (rank {pod.rank}) is cut off: no peer answers it"
        hint = "a NetworkPolicy, or this node's network?"
        problem = Problem(Cause.CUT_OFF, what, hint, problem.since)
        later_hint = f"{hint} {_FREE_THE_POD}"
    elif around.leader_silent_since is not None:
        return replace(problem, hint="has it hung, or is it short of CPU?")
    else:
        later_hint = f"a dead node, a hang or a NetworkPolicy? {_FREE_THE_POD}"
    if fault.subject == wording.LEFT or not (pod.history.round or pod.state.launch):
        return problem
    return replace(problem, later_hint=later_hint, later=problem.since + _PROBABLY_DEAD)
