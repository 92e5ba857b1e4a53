"""Whether the waiter can wrap the trainers' commands, and whether a gate can hold these pods."""

from collections.abc import Iterator
from dataclasses import replace

from sidecar.manifests.finding import Finding, Reason
from sidecar.manifests.read.budget import Budget
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.pod import Gate, PodTemplate, asks_ready, call_in, own_command
from sidecar.manifests.read.quantity import MI, amount

NAMELESS = "this kind's pods have DNS names only while Ready"

# The waiter takes up to a tenth of this much memory, and its Python a quarter of this much disk.
_LEAST = {"memory": 256, "ephemeral-storage": 64}  # MiB


def check(group: Group, gate: Gate) -> Iterator[Finding]:
    for pod in group.pods:
        systems = (pod.spec["os"]["name"], pod.spec["nodeSelector"]["kubernetes.io/os"])
        if any(each.text() == "windows" for each in systems):
            yield Finding(pod.spec, "the sidecar does not run on Windows", "", Reason.UNSUPPORTED)
        if group.named_only_when_ready and gate == "exec":
            yield from _check_becomes_ready(pod)
        elif group.named_only_when_ready and gate != "none":
            problem = f"the {gate} gate keeps the pod from being Ready, and {NAMELESS}"
            yield Finding(pod.spec["initContainers"], problem, "use --gate exec")
    if gate == "exec":
        if why := obstacle(group):
            yield replace(why, problem=f"{why.problem}, and only the exec gate can hold these pods")
        unasked = None if group.is_asked else too_small(group, "memory")
        yield from filter(None, (ready_too_early(group), unasked))


def obstacle(group: Group) -> Finding | None:
    """Why the trainers cannot be wrapped."""
    for trainer in (each for pod in group.pods for each in pod.trainers):
        if not own_command(trainer) and not call_in(trainer):
            fix = "copy the image's ENTRYPOINT into it, or its CMD if it has none"
            return Finding(trainer["command"], "is missing", fix, Reason.CANNOT_WRAP)
    return group.cannot_wrap or too_small(group, "ephemeral-storage")


def too_small(group: Group, resource: str) -> Finding | None:
    """A limit that the trainer could not share with the waiter."""
    for role in group.roles:
        budget = Budget(resource, role, group.neighbours.all("LimitRange"))
        # Memory is limited for each container, and a volume counts against the whole pod.
        held = [role.pod.trainer] if resource == "memory" else role.pod.own_containers
        limit = budget.total("limits", held) or amount(budget.pod_level("limits"))
        if 0 < limit < _LEAST[resource] * MI:
            problem = f"its limit of {resource} is too small to share with Muster's waiter"
            fix = f"raise it to {_LEAST[resource]}Mi"
            return Finding(role.pod.trainer["resources"], problem, fix, Reason.NO_ROOM)
    return None


def ready_too_early(group: Group) -> Finding | None:
    for pod in group.pods if group.is_awaited else ():
        if not pod.trainer["readinessProbe"]:
            problem = "the exec gate would make it Ready while held, and start what depends on it"
            return Finding(pod.trainer, problem, "give it a readinessProbe", Reason.ORDERED)
    return None


def _check_becomes_ready(pod: PodTemplate) -> Iterator[Finding]:
    # A probe on another container may well depend on the trainer too.
    probes = [
        c[kind] for c in pod.spec["containers"] for kind in ("startupProbe", "readinessProbe")
    ]
    if (server := pod.server) and asks_ready(server.container["readinessProbe"]):
        probes.append(server.container["readinessProbe"])
    for probe in filter(None, probes):
        problem = f"this probe may fail while the pod is held, and {NAMELESS}"
        yield Finding(probe, problem, "remove it", Reason.NO_NAMES)
