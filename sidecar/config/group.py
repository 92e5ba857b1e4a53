"""Who is in the group and which one this pod is: as told, or else as discovered."""

import socket
from contextlib import suppress

from sidecar.config.discovery import discover
from sidecar.config.discovery.facts import PlatformFacts, Stated
from sidecar.config.hostfile import read_hostfile
from sidecar.config.pod import Pod
from sidecar.errors import ConfigError
from sidecar.roster import (
    Endpoint,
    NotListed,
    Roster,
    check_rank,
    check_size,
    find_rank,
    is_address,
    make_roster,
    parse_peers,
)
from sidecar.text import plain

_BY_NAME = "its name or address"
_SIZES = ("LWS_GROUP_SIZE", "PET_NNODES", "NNODES")
_RANKS = ("LWS_WORKER_INDEX", "PET_NODE_RANK", "NODE_RANK", "SLURM_NODEID", "TPU_WORKER_ID")

# The roster, this pod's rank, and what was worked out from where.
Membership = tuple[Roster, int, str]


def alone(listen: Endpoint) -> Roster:
    return (Endpoint("127.0.0.1", listen.port),)


def find_group(
    facts: PlatformFacts, peers: str, peers_file: str, listen: Endpoint, may_be_outside: bool
) -> Membership:
    size = facts.size
    if size is not None:
        check_size(size, "--size")
    if peers and peers_file:
        raise ConfigError("--peers and --peers-file both name the group; give one of them")
    if (peers or "").strip().lower() == "none":
        if size not in (None, 1):
            raise ConfigError(f"--peers: 'none' is this pod alone, but --size is {size}")
        check_rank(facts.rank or 0, 1, "--rank")
        return alone(listen), 0, ""
    if peers_file:
        source = f"--peers-file {plain(peers_file, 120)}"
        roster = _roster(read_hostfile(peers_file, source), size, listen.port, source)
        return _listed(roster, source, facts, listen, may_be_outside)
    if peers:
        stated = facts.stated_size(*_SIZES) if "{rank}" in peers and size is None else None
        roster = parse_peers(peers, stated.value if stated else size, listen.port)
        source = f"--peers and {stated.source}" if stated else "--peers"
        _, rank, derived = _listed(roster, source, facts, listen, may_be_outside)
        # A pod that was told everything has nothing to say about it.
        return roster, rank, derived if stated or facts.rank is None else ""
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
        if not (is_named and may_be_outside) and (stated := _platform_rank(facts, roster)):
            return _group(roster, source, stated)
        if may_be_outside:
            place = "this pod is not one of them, and waits for all"
            return roster, len(roster), f"{_described(roster, source)}; {place}"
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
    return roster, rank.value, f"{_described(roster, source)}; {place}"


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


def _platform_rank(facts: PlatformFacts, roster: Roster) -> Stated | None:
    """For a pod whose hostname is its node's, as under hostNetwork."""
    if facts.pod.cluster_name:  # it has a name of its own, so the roster should list it
        return None
    if rank := facts.number(*_RANKS):
        return rank
    index = facts.number("JOB_COMPLETION_INDEX")
    if not index:
        return None
    # The index counts within one Job, and a JobSet's roster may span several.
    suffix = f"-{index.value}"
    alike = [rank for rank, (host, _) in enumerate(roster) if host.split(".")[0].endswith(suffix)]
    return index if alike in ([], [index.value]) else None
