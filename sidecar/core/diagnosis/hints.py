"""The likeliest cause of a finding, given everything else that this pod knows."""

from dataclasses import dataclass, replace

from sidecar.core.causes import Cause
from sidecar.core.diagnosis.links import Blame
from sidecar.core.leader import Leader
from sidecar.core.member import Member
from sidecar.core.participant import Participant
from sidecar.core.progress import Finding
from sidecar.roster import Roster

# CoreDNS keeps a record for 30 s, and a node-local cache in front of it for as long again.
_ONE_CACHE, _ANY_CACHE = 35.0, 65.0

_DNS_POLICY = "this pod lacks cluster DNS; with hostNetwork, set dnsPolicy: ClusterFirstWithHostNet"
_SERVICE = "is there a headless Service with publishNotReadyAddresses: true?"
_START_ORDER = "unscheduled, or a start order? A StatefulSet needs podManagementPolicy: Parallel"


@dataclass(frozen=True)
class Surroundings:
    """What sharpens the hints."""

    roster: Roster
    lacks_cluster_dns: bool = False
    self_in_dns: bool | None = None  # None until DNS has been asked
    leader_silent_since: float | None = None  # it is still followed, but gave no roll


def sharpen(
    finding: Finding,
    pod: Participant,
    around: Surroundings,
    subject: str,
    detail: str,
    everyone: bool,
) -> Finding:
    """When `everyone` fails alike, the fault is more likely ours or the platform's."""
    cause = finding.cause
    if cause in (Cause.MISSING, Cause.DNS_FAILURE) and everyone and around.lacks_cluster_dns:
        return replace(finding, hint=_DNS_POLICY)
    if cause is Cause.MISSING and everyone and around.self_in_dns is False:
        what = "no pod has a DNS record, not even this one,"
        return Finding(Cause.NOBODY_RESOLVES, what, _SERVICE, finding.since)
    if cause is Cause.MISSING and subject == "up":
        return replace(finding, hint=f"running, but not in DNS: {_SERVICE}")
    if cause is Cause.MISSING and everyone and isinstance(pod, Leader) and pod.size > 1:
        return finding if pod.history.round else replace(finding, hint=_START_ORDER)
    if cause is Cause.UNREACHABLE and everyone and len(pod.peers) > 1:
        what = f"this pod (rank {pod.rank}) is cut off: no peer answers it"
        hint = "a NetworkPolicy, or this node's network?"
        return Finding(Cause.CUT_OFF, what, hint, finding.since)
    if cause is Cause.UNREACHABLE and around.leader_silent_since is not None:
        return replace(finding, hint="has it hung, or is it short of CPU?")
    if cause is Cause.UNKNOWN and _misses_leader(pod):
        return replace(finding, hint="looks are slow until the leader is found")
    if cause is Cause.REFUSED and pod.role.bare_peers:
        return replace(finding, hint="has the program there started?")
    if cause is Cause.STALE_ADDRESS:
        setting = "that pod's --rank" if detail.startswith("rank ") else "--peers and the Service"
        later_hint = f"too long for a DNS cache; check {setting}"
        return replace(finding, later_hint=later_hint, later=finding.since + _ANY_CACHE)
    return finding


def blamed(blame: Blame) -> Finding:
    if blame.seen is Cause.MTU:
        return Finding(Cause.MTU, blame.what, blame.hint, blame.since)
    finding = Finding(Cause.LINK, blame.what, blame.hint, blame.since, settles=not blame.hung)
    if blame.seen is Cause.UNREACHABLE and not blame.hung:
        early = "a cached DNS record of an earlier pod, or a NetworkPolicy?"
        return replace(finding, hint=early, later_hint=blame.hint, later=blame.since + _ONE_CACHE)
    return finding


def _misses_leader(pod: Participant) -> bool:
    return isinstance(pod, Member) and pod.peers[0].cause not in (None, Cause.UNKNOWN)
