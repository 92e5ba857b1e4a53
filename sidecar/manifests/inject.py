"""Adds Muster to every workload in a stream."""

from collections.abc import Iterator

from sidecar.errors import ConfigError
from sidecar.manifests import checks
from sidecar.manifests.field import Field
from sidecar.manifests.group import Group
from sidecar.manifests.install import install
from sidecar.manifests.kinds import find_workloads, read_group
from sidecar.manifests.pod import PULLER, Gate, Pod
from sidecar.manifests.stream import Stream

# One repair can uncover the next: first the subdomain, then its Service, then what that lacks.
_REPAIR_PASSES = 3


def inject(stream: Stream, image: str, gate: Gate | None, timeout: float | None) -> list[str]:
    """Edit the stream, and return what the user should be told. None keeps an earlier choice."""
    workloads, notes = find_workloads(stream)
    for workload in workloads:
        notes += _inject_one(stream, workload, image, gate, timeout)
    return notes


def _inject_one(
    stream: Stream, workload: Field, image: str, gate: Gate | None, timeout: float | None
) -> Iterator[str]:
    group = read_group(workload)
    first = Pod(group.roles[0].template, group.trainer_name)
    gate = gate or first.gate or checks.default_gate(group)
    seconds = f"{first.timeout if timeout is None else timeout:f}".rstrip("0").rstrip(".")
    if gate in ("probe", "none") and timeout:
        yield f"{workload.place}: the {gate} gate has no deadline, so --timeout is not used"
    is_new = first.gate is None

    for _ in range(_REPAIR_PASSES):
        for finding in checks.workload_findings(stream, read_group(workload), gate):
            if finding.repair:
                yield f"{finding.where.place}: {finding.repair.told}"
                finding.repair.apply()
    group = read_group(workload)
    for where, addition in group.additions:
        yield f"{where.place}: {addition.told}"
        addition.apply()
    for role in group.roles:
        install(group, role, image, gate, seconds)

    for finding in checks.findings(stream, group):
        if finding.fatal:
            raise ConfigError(str(finding))
        yield f"warning: {finding}"
    if is_new:
        yield from _announce(group, gate)


def _announce(group: Group, gate: Gate) -> Iterator[str]:
    pods = f"{group.size} pod{'s' * (group.size > 1)}" if group.peers else "each TrainJob's pods"
    yield f"{group.workload.place}: added Muster to {pods}, with --gate {gate}"
    if group.roles[0].template["spec"]["initContainers"].named(PULLER):
        yield (
            f"{group.workload.place}: {PULLER} runs `sh` in the trainer's image to pull it early; "
            'if the image has no shell, annotate the workload with muster/pre-pull: "false"'
        )
    if group.overridable and group.peers:
        yield f"{group.size_field.place}: the roster is fixed at {group.size}; TrainJobs must match"
    if group.overridable and gate == "exec":
        yield f"{group.workload.place}: a TrainJob that sets trainer.command drops the exec gate"
