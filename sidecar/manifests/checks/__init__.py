"""The checks, each of which yields findings."""

from collections.abc import Iterator

from sidecar.manifests.checks import names, room, settings, wiring
from sidecar.manifests.finding import Finding
from sidecar.manifests.read.group import Group


def of_muster(group: Group) -> Iterator[Finding]:
    """What is wrong with the way that Muster is in the pods."""
    yield from room.check(group)
    yield from wiring.check_group(group)
    for pod in group.pods:
        if server := pod.server:
            yield from wiring.check(group, pod, server)
            yield from names.check_roster(group, pod, server)
            yield from settings.check(group, pod, server)
