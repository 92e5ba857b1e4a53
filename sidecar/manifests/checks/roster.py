"""Whether the roster that the sidecar is given matches the pods that will be made."""

from collections.abc import Iterator

from sidecar.errors import ConfigError
from sidecar.manifests.checks.dns import pod_hosts
from sidecar.manifests.finding import Finding
from sidecar.manifests.group import Group
from sidecar.manifests.kinds import find_workloads, read_group
from sidecar.manifests.options import Option, read_option
from sidecar.manifests.pod import Call
from sidecar.manifests.stream import Stream
from sidecar.roster import DEFAULT_PORT, is_address, parse_peers, same_host

_FIX = "run `muster inject` again, or correct it"


def check(stream: Stream, group: Group, server: Call) -> Iterator[Finding]:
    peers, size, rank = (read_option(server, o, group.examples) for o in ("peers", "size", "rank"))
    if size and size.value and not _is_number(size.value):
        yield Finding(size.where, f"the size {size.value!r} is not a whole number", _FIX)
        return
    count = int(size.value) if size and size.value else None
    if rank and rank.value and group.size > 1 and len(group.roles) == 1:
        problem = f"every pod of this template would have rank {rank.value}"
        yield Finding(rank.where, problem, "take it from the pod's index, or leave it out")

    if peers and peers.value and peers.value != "none" and (count is not None or size is None):
        try:
            named = parse_peers(peers.value, count, DEFAULT_PORT, "the roster")
        except ConfigError as error:
            problem, _, fix = str(error).partition("; ")
            yield Finding(peers.where, problem, fix or _FIX)
        else:
            yield from _compare(stream, group, peers, [peer.host for peer in named])
    elif size and count is not None and group.peers and count != group.size:
        yield Finding(size.where, f"the size is {count}, but {_makes(group)}", _FIX)


def valid_hosts(group: Group) -> list[str]:
    """Empty if the names are invalid, which the DNS check reports."""
    try:
        return pod_hosts(group)
    except ConfigError:
        return []


def _compare(stream: Stream, group: Group, peers: Option, named: list[str]) -> Iterator[Finding]:
    own = valid_hosts(group)
    if not own or any(map(is_address, named)):
        return
    strangers = _not_among(named, own)
    if strangers:
        # A roster may span several workloads, such as one Job for the leader and one for the rest.
        groups = map(read_group, find_workloads(stream)[0])
        strangers = _not_among(strangers, [host for each in groups for host in valid_hosts(each)])
    if not strangers and not _not_among(own, named):
        return
    if len(named) != len(own):
        problem = f"the roster's size is {len(named)}, but {_makes(group)}"
    else:
        wrong = (strangers or _not_among(named, own) or named)[0]
        problem = f"the roster has {wrong!r}, but the pods have names such as {own[0]!r}"
    yield Finding(peers.where, problem, _FIX)


def _not_among(hosts: list[str], others: list[str]) -> list[str]:
    by_hostname: dict[str, list[str]] = {}
    for other in others:
        by_hostname.setdefault(other.partition(".")[0], []).append(other)
    return [
        host
        for host in hosts
        if not any(same_host(host, other) for other in by_hostname.get(host.partition(".")[0], []))
    ]


def _makes(group: Group) -> str:
    return f"{group.size_field.path[-1]} makes {group.size} pods"


def _is_number(text: str) -> bool:
    return text.strip().isascii() and text.strip().isdigit() and len(text) < 10
