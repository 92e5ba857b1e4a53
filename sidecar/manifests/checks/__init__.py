"""The checks, each of which yields findings."""

from sidecar.manifests.checks import (
    dns,
    init_containers,
    network,
    preflight,
    probes,
    requirements,
    restarts,
    room,
    roster,
    service,
    settings,
    wiring,
    wrapping,
)
from sidecar.manifests.finding import Finding
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.pod import Gate

__all__ = [
    "network",
    "of_muster",
    "of_workload",
    "preflight",
    "restarts",
    "service",
    "wiring",
    "wrapping",
]


def of_workload(neighbours: Neighbours, group: Group, gate: Gate, is_chosen: bool) -> list[Finding]:
    """The faults that do not depend on the sidecar's settings.

    `is_chosen` says whether the user chose the gate.
    """
    is_gated = gate != "none"
    return [
        *group.findings,
        *(group.gated_findings if is_gated else []),
        *service.check(neighbours, group, is_gated),
        *dns.check(group),
        *wiring.check_definition(neighbours, group),
        *wrapping.check(group, gate, is_chosen),
        *(init_containers.check(neighbours, group) if is_gated else []),
        *(network.check(neighbours, group, gate) if is_gated else []),
    ]


def of_muster(neighbours: Neighbours, group: Group, others: roster.Hosts) -> list[Finding]:
    """What is wrong with the way that Muster is in the pods."""
    found = [*group.additions, *room.check(neighbours, group)]
    for pod in group.pods:
        if server := pod.server:
            found += probes.check(pod, server)
            found += wiring.check(group, pod, server)
            found += roster.check(others, group, server)
            found += settings.check(group, pod, server)
            found += requirements.check(neighbours, group, pod, server)
        else:
            found += wiring.check_absent(group.pods, pod)
    return found
