"""Whether the roster that the sidecar is given matches the pods that will be made."""

import re
from collections.abc import Iterator

from sidecar.errors import ConfigError
from sidecar.manifests.checks.dns import hosts_in, pod_hosts
from sidecar.manifests.finding import Finding
from sidecar.manifests.read import downward
from sidecar.manifests.read.call import Call, Given
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.pod import PodTemplate
from sidecar.roster import is_address, same_host

_FIX = "run `muster inject` again, or correct it"


def check(group: Group, pod: PodTemplate, server: Call) -> Iterator[Finding]:
    given = server.options(group.examples)
    peers, size, rank = (given.get(name) for name in ("peers", "size", "rank"))
    if size and size.value and not re.fullmatch(r"\s*[0-9]{1,9}\s*", size.value):
        yield Finding(size.where, f"the size {size.value!r} is not a whole number", _FIX)
        return
    count = int(size.value) if size and size.value else None
    if rank and rank.value and group.size > 1 and len(group.roles) == 1 and not group.is_launcher:
        problem = f"every pod of this template would have rank {rank.value}"
        yield Finding(rank.where, problem, "take it from the pod's index, or leave it out")

    if group.overridable:
        if size:
            yield Finding(size.where, "each TrainJob sets its own size", _FIX)
    elif peers and peers.value and peers.value != "none" and (count is not None or size is None):
        if (peers.value, count) != (downward.expand(group.peers, group.examples), group.size):
            yield from _compare(group, pod, peers, count)
    elif size and count is not None and count != group.size:
        yield Finding(size.where, f"the size is {count}, but the group has {group.size} pods", _FIX)


def _compare(group: Group, pod: PodTemplate, peers: Given, count: int | None) -> Iterator[Finding]:
    try:
        named = hosts_in(peers.value, count, "the roster")
    except ConfigError as error:
        yield Finding(peers.where, str(error))
        return
    own = pod_hosts(group)
    if not own or any(map(is_address, named)):
        return
    strangers = _not_among(named, own)
    # A roster that was written by hand may span several workloads, such as one Job for the leader.
    shapes = {_shape(host) for host in own}
    is_wider = not pod.is_injected and shapes.isdisjoint(map(_shape, strangers))
    if (is_wider or not strangers) and not _not_among(own, named):
        return
    if len(named) != len(own):
        problem = f"the roster's size is {len(named)}, but the group has {group.size} pods"
    else:
        wrong = (strangers or named)[0]
        problem = f"the roster has {wrong!r}, but the pods have names such as {own[0]!r}"
    yield Finding(peers.where, problem, _FIX)


def _not_among(hosts: list[str], others: list[str]) -> list[str]:
    by_label = {other.partition(".")[0]: other for other in others}
    return [host for host in hosts if not same_host(host, by_label.get(host.partition(".")[0], ""))]


def _shape(host: str) -> str:
    return re.sub("[0-9]+", "", host.partition(".")[0])
