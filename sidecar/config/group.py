"""Who is in the group and which one this pod is: as told, or else as discovered."""

import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from sidecar.config.discovery import discover
from sidecar.config.discovery.facts import PlatformFacts, Stated
from sidecar.config.discovery.listed import platform_rank, platform_size
from sidecar.config.hostfile import read_hostfile
from sidecar.config.pod import Pod
from sidecar.errors import ConfigError
from sidecar.roster import (
    Endpoint,
    NotListed,
    Roster,
    check_rank,
    find_rank,
    is_address,
    make_roster,
    parse_peers,
)
from sidecar.text import plain

_BY_NAME = "its name or address"


class Membership(NamedTuple):
    roster: Roster
    rank: int
    derived: str  # what was worked out, and from where


def find_group(
    peers: str | None,
    peers_file: str | None,
    size: int | None,
    rank: int | None,
    may_be_outside: bool,
    listen: Endpoint,
    pod: Pod,
    environ: Mapping[str, str],
) -> Membership:
    facts = PlatformFacts(environ, pod, size, rank)
    if peers_file:
        source = f"--peers-file {plain(peers_file, 120)}"
        roster = _roster(read_hostfile(peers_file, source), size, listen.port, source)
        return _listed(roster, source, facts, listen, may_be_outside)
    if peers:
        stated = platform_size(facts) if "{rank}" in peers else None
        roster = parse_peers(peers, stated.value if stated else size, listen.port)
        source = f"--peers and {stated.source}" if stated else "--peers"
        return _listed(roster, source, facts, listen, may_be_outside)
    return _discovered(facts, listen)


def _listed(
    roster: Roster, source: str, facts: PlatformFacts, listen: Endpoint, may_be_outside: bool
) -> Membership:
    if facts.rank is not None:
        return _group(roster, source, Stated(facts.rank, "--rank"))
    # If the pod's name was given, its rank is not guessed.
    is_named = bool(facts.text("MUSTER_HOSTNAME"))
    if len(roster) == 1 and not may_be_outside:
        return _group(roster, source, Stated(0, _BY_NAME))
    try:
        return _group(roster, source, Stated(_own_rank(roster, facts.pod, listen), _BY_NAME))
    except NotListed:
        if not (is_named and may_be_outside) and (stated := platform_rank(facts, roster)):
            return _group(roster, source, stated)
        if may_be_outside:
            place = "this pod is not one of them, and waits for all"
            return Membership(roster, len(roster), f"{_described(roster, source)}; {place}")
        raise


def _discovered(facts: PlatformFacts, listen: Endpoint) -> Membership:
    found = discover(facts)
    source = f"{found.source} ({found.platform})"
    roster = _roster(found.hosts, facts.size, listen.port, source)
    if facts.rank is not None:
        return _group(roster, source, Stated(facts.rank, "--rank"))
    if not found.rank:
        rank = _own_rank(roster, facts.pod, listen) if len(roster) > 1 else 0
        return _group(roster, source, Stated(rank, _BY_NAME))
    with suppress(NotListed):  # under hostNetwork, the hostname is the node's
        by_name = find_rank(roster, facts.pod.names, listen.port)
        if by_name != found.rank.value:
            raise ConfigError(
                f"this pod is rank {found.rank.value} by {found.rank.source}, but its name "
                f"'{roster[by_name].host}' is rank {by_name} by {source}; set --rank"
            )
    return _group(roster, source, found.rank)


def _roster(hosts: list[str], size: int | None, port: int, source: str) -> Roster:
    if size not in (None, len(hosts)):
        raise ConfigError(f"{source}: names {len(hosts)} pods, but --size is {size}")
    return make_roster(hosts, port, source)


def _group(roster: Roster, source: str, rank: Stated) -> Membership:
    check_rank(rank.value, len(roster), rank.source)
    place = f"this pod is rank {rank.value}, from {rank.source}"
    return Membership(roster, rank.value, f"{_described(roster, source)}; {place}")


def _described(roster: Roster, source: str) -> str:
    hosts = roster[0].host + (f" to {roster[-1].host}" if len(roster) > 1 else "")
    return f"a group of {len(roster)}, {hosts}, from {source}"


def _own_rank(roster: Roster, pod: Pod, listen: Endpoint) -> int:
    # Entries whose address is known without DNS may be this pod under another name.
    known = {
        host: {host} if is_address(host) else set(pod.hosts[host])
        for host, _ in roster
        if is_address(host) or host in pod.hosts
    }
    own = _own_addresses(pod, listen) if known else set()
    aliases = [host for host, addresses in known.items() if addresses & own]
    return find_rank(roster, [*pod.names, *aliases], listen.port)


def _own_addresses(pod: Pod, listen: Endpoint) -> set[str]:
    if listen.host not in ("", "0.0.0.0", "::"):
        return {listen.host, *pod.hosts.get(listen.host, ())}
    import psutil  # here, so that commands which run no sidecar do not load it

    return {
        entry.address
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    }
