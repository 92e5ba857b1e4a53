"""The checks. A workload without Muster is judged as if it had its kind's default gate."""

from sidecar.manifests.checks import dns, probes, requirements, roster, service, wiring
from sidecar.manifests.finding import Finding
from sidecar.manifests.group import Group
from sidecar.manifests.pod import Gate, Pod
from sidecar.manifests.stream import Stream


def default_gate(group: Group) -> Gate:
    return "exec" if group.named_only_when_ready else "init"


def workload_findings(stream: Stream, group: Group, gate: Gate) -> list[Finding]:
    """What is wrong whatever the sidecar's own settings are."""
    is_gated = gate != "none"
    return [
        *group.findings,
        *(group.gated_findings if is_gated else []),
        *service.check(stream, group, is_gated),
        *dns.check(group),
    ]


def findings(stream: Stream, group: Group) -> list[Finding]:
    pods = [Pod(role.template, group.trainer_name) for role in group.roles]
    gates: list[Gate] = [pod.gate for pod in pods if pod.gate]
    gate = max(gates, key=lambda each: each != "none", default=default_gate(group))
    found = workload_findings(stream, group, gate)
    for pod in pods:
        found += probes.check(group, pod, pod.gate or gate)
        if server := pod.server:
            found += wiring.check(group, pod, server)
            found += roster.check(stream, group, server)
            found += requirements.check(stream, group, pod, server)
        elif gates:
            found += wiring.check_absent(pods, pod)
    return found
