"""Whether the roster that the sidecar is given matches the pods that will be made."""

from collections.abc import Callable, Iterator

from sidecar.errors import ConfigError
from sidecar.manifests.checks.dns import pod_hosts
from sidecar.manifests.finding import Finding, refused
from sidecar.manifests.read import downward
from sidecar.manifests.read.call import Call, Given
from sidecar.manifests.read.group import Group
from sidecar.roster import DEFAULT_PORT, is_address, parse_peers, same_host

# The pod names of every workload in the input, by their first label. Seldom needed, so lazy.
Hosts = Callable[[], dict[str, list[str]]]

_FIX = "run `muster inject` again, or correct it"


def check(others: Hosts, group: Group, server: Call) -> Iterator[Finding]:
    given = server.options(group.examples)
    peers, size, rank = (given.get(name) for name in ("peers", "size", "rank"))
    if size and size.value and not _is_number(size.value):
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
            yield from _compare(others, group, peers, count)
    elif size and count is not None and count != group.size:
        yield Finding(size.where, f"the size is {count}, but {_makes(group)}", _FIX)


def by_first_label(hosts: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for host in hosts:
        found.setdefault(host.partition(".")[0], []).append(host)
    return found


def _compare(others: Hosts, group: Group, peers: Given, count: int | None) -> Iterator[Finding]:
    try:
        named = [
            peer.host for peer in parse_peers(peers.value or "", count, DEFAULT_PORT, "the roster")
        ]
    except ConfigError as error:
        yield refused(peers.where, error)
        return
    own = pod_hosts(group)
    if not own or any(map(is_address, named)):
        return
    unknown = _not_among(named, by_first_label(own))
    # A roster may span several workloads, such as one Job for the leader and one for the rest.
    strangers = unknown and _not_among(unknown, others())
    if not strangers and not _not_among(own, by_first_label(named)):
        return
    if len(named) != len(own):
        problem = f"the roster's size is {len(named)}, but {_makes(group)}"
    else:
        wrong = (strangers or unknown or named)[0]
        problem = f"the roster has {wrong!r}, but the pods have names such as {own[0]!r}"
    yield Finding(peers.where, problem, _FIX)


def _not_among(hosts: list[str], others: dict[str, list[str]]) -> list[str]:
    return [
        host
        for host in hosts
        if not any(same_host(host, other) for other in others.get(host.partition(".")[0], []))
    ]


def _makes(group: Group) -> str:
    return f"{group.size_field.path[-1]} makes {group.size} pods"


def _is_number(text: str) -> bool:
    return text.strip().isascii() and text.strip().isdigit() and len(text) < 10
