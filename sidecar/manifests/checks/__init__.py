"""The checks, each of which yields findings."""

from collections.abc import Iterator

from sidecar.manifests.checks import probes, requirements, room, roster, settings, wiring
from sidecar.manifests.finding import Finding
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.neighbours import Neighbours


def of_muster(neighbours: Neighbours, group: Group) -> Iterator[Finding]:
    """What is wrong with the way that Muster is in the pods."""
    yield from room.check(neighbours, group)
    yield from wiring.check_group(group)
    for pod in group.pods:
        if server := pod.server:
            yield from probes.check(pod, server)
            yield from wiring.check(group, pod, server)
            yield from roster.check(group, pod, server)
            yield from settings.check(group, pod, server)
            yield from requirements.check(neighbours, group, pod, server)
