"""The roster: every pod's host and port in rank order, and which one this pod is."""

import ipaddress
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sidecar.errors import ConfigError
from sidecar.text import plain

MAX_SIZE = 16_384
DEFAULT_PORT = 7411
LONGEST_ENTRY = 260  # a DNS name of 253 characters with its last dot, and a port
EVERY_ADDRESS = ""  # as the host to listen on

_RANGE = re.compile(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")
_LABEL = re.compile(r"[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?")


class Endpoint(NamedTuple):
    """`host` is an IP address or a lower-case name; a trailing dot skips the search list."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


Roster = tuple[Endpoint, ...]


class NotListed(ConfigError):
    """The roster has no place for this pod, by its names or by its rank."""

    def __init__(self, fact: str, fix: str) -> None:
        super().__init__(f"{fact}; {fix}")
        self.fact = fact


def parse_peers(text: str, size: int | None, port: int, source: str = "--peers") -> Roster:
    """Read a `--peers` list or pattern. Errors start with `source`."""
    words = text.replace(",", " ").split()
    shown = repr(plain(text, 80))
    for word in words:
        check_length(_RANGE.sub("0", word.replace("{rank}", "0")), source)
    if any("{rank}" in word for word in words):
        if len(words) > 1:
            raise ConfigError(
                f"{source}: {shown} mixes a {{rank}} pattern with other entries; "
                "in a list, use a range such as worker-{0..6}"
            )
        if size is None:
            raise ConfigError(f"{source}: the pattern {shown} needs --size")
        check_size(size, "--size")
        entries = [words[0].replace("{rank}", str(rank)) for rank in range(size)]
    else:
        entries = []
        for word in words:
            entries += _expand(word, len(entries), source)
    if size is not None and entries and len(entries) != size:
        raise ConfigError(f"{source}: {shown} names {len(entries)} pods, but --size is {size}")
    return make_roster(entries, port, source)


def make_roster(entries: Sequence[str], port: int, source: str) -> Roster:
    """Check `host[:port]` entries, given in rank order."""
    if not entries:
        raise ConfigError(f"{source}: names no pods; list them, or use 'none' for this pod alone")
    check_size(len(entries), source)
    roster = tuple(
        parse_endpoint(entry, port, f"{source}: rank {rank}") for rank, entry in enumerate(entries)
    )
    first: dict[tuple[str, int], int] = {}
    for rank, (host, its_port) in enumerate(roster):
        earlier = first.setdefault((host.rstrip("."), its_port), rank)
        if earlier != rank:
            raise ConfigError(
                f"{source}: '{host}' is listed twice, as ranks {earlier} and {rank}; "
                "list each pod once"
            )
    return roster


def check_length(entry: str, source: str) -> None:
    """Call this before a pattern is multiplied, since the names could fill the memory."""
    if len(entry) > LONGEST_ENTRY:
        raise ConfigError(
            f"{source}: {plain(entry, 80)!r} has {len(entry):,} characters, and DNS allows 253; "
            "shorten the name"
        )


def check_size(size: int, source: str) -> None:
    if not 1 <= size <= MAX_SIZE:
        raise ConfigError(f"{source}: a group has 1 to {MAX_SIZE:,} pods, not {size:,}")


def check_rank(rank: int, size: int, source: str) -> None:
    if not 0 <= rank < size:
        fact = f"{source}: {rank} is out of range for {size} pods"
        fix = f"ranks run from 0 to {size - 1}"
        raise NotListed(fact, fix) if rank >= size else ConfigError(f"{fact}; {fix}")


def parse_endpoint(entry: str, port: int, where: str) -> Endpoint:
    """`host`, `host:port`, a bare IPv6 address or `[address]:port`."""
    if "://" in entry:
        raise ConfigError(f"{where}: {plain(entry, 80)!r} is a URL; give host or host:port")
    host, port_text = entry, None
    if bracketed := re.fullmatch(r"\[([^\]]*)\](?::(.*))?", entry):
        host, port_text = bracketed.groups()
    elif entry.count(":") == 1:
        host, port_text = entry.split(":")
    return Endpoint(
        parse_host(host, where), port if port_text is None else parse_port(port_text, where)
    )


def parse_port(text: str, where: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 1 <= int(text) <= 65535:
        raise ConfigError(f"{where}: {plain(text, 40)!r} is not a port; use 1 to 65535")
    return int(text)


def parse_number(text: str, where: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", text.strip()):
        raise ConfigError(f"{where}: {plain(text, 40)!r} is not a whole number; give one such as 4")
    return int(text)


def parse_host(text: str, where: str) -> str:
    """An IP address in its usual form, or a valid DNS name in lower case."""
    if is_address(text):
        return str(ipaddress.ip_address(text))
    host = text.lower()
    name = host.removesuffix(".")
    labels = name.split(".")
    for label in labels:
        if len(label) > 63:
            raise ConfigError(
                f"{where}: {plain(label, 80)!r} has {len(label)} characters, and DNS allows 63 "
                "between dots; shorten the name"
            )
    if not text.isascii() or not all(map(_LABEL.fullmatch, labels)) or labels[-1].isdigit():
        raise ConfigError(
            f"{where}: {plain(text, 80)!r} is neither an IP address nor a host name "
            "(letters, digits, '-' and '.')"
        )
    if len(name) > 253:
        raise ConfigError(
            f"{where}: {plain(name, 80)!r} has {len(name)} characters, and DNS allows 253; "
            "shorten the name"
        )
    return host


def is_address(host: str) -> bool:
    # The pattern is quicker than an exception for each of thousands of names, and it refuses
    # `%zone`.
    if not re.fullmatch(r"[0-9a-fA-F:.]+", host):
        return False
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def find_rank(roster: Roster, own_names: Iterable[str], port: int) -> int:
    """The rank whose host is one of this pod's names or addresses, in any of its forms.

    `own_names` starts with the hostname. `job-0`, `job-0.svc` and `job-0.svc.ns.svc.cluster.local`
    are forms of one name; the port settles it where pods share a host.
    """
    names = [name.lower().rstrip(".") for name in own_names]
    # The longest name is tried first. If this pod is `job-0.a`, its short name must not match
    # `job-0.b`.
    fullest = [name for name in names if not any(n.startswith(name + ".") for n in names)]
    for known in (fullest, names):
        ranks = [
            rank
            for rank, peer in enumerate(roster)
            if any(same_host(peer.host, name) for name in known)
        ]
        if ranks:
            break
    if len(ranks) > 1:
        ranks = [rank for rank in ranks if roster[rank].port == port] or ranks
    if len(ranks) == 1:
        return ranks[0]
    me = repr(plain(names[0], 80)) if names else "with no name"
    if ranks:
        raise ConfigError(
            f"this pod ({me}) is in the peer list twice, as '{roster[ranks[0]].host}' (rank "
            f"{ranks[0]}) and '{roster[ranks[1]].host}' (rank {ranks[1]}); list it once, or set "
            "--rank"
        )
    raise NotListed(
        f"this pod ({me}) is not in the peer list, which starts with '{roster[0].host}'",
        "add it, or set --rank",
    )


def same_host(one: str, other: str) -> bool:
    """Whether one name is the other with more of its domain spelled out."""
    one, other = one.rstrip(".") + ".", other.rstrip(".") + "."
    return one.startswith(other) or other.startswith(one)


def _expand(word: str, so_far: int, source: str) -> list[str]:
    """`w-{08..10}` is w-08, w-09, w-10. Several ranges multiply, the last one fastest."""
    bounds = _RANGE.findall(word)
    spans = [range(int(low), int(high) + 1) for low, high in bounds]
    fixed = _RANGE.split(word)[::3]
    if not all(spans) or any("{" in part or "}" in part for part in fixed):
        raise ConfigError(
            f"{source}: {plain(word, 80)!r} has a bad range; write {{0..7}}, low to high, "
            "or {rank} with --size"
        )
    check_size(so_far + min(math.prod(map(len, spans)), 10**12), source)
    widths = [len(low) if low.startswith("0") else 0 for low, _ in bounds]
    return [
        fixed[0]
        + "".join(
            f"{number:0{width}}{after}"
            for number, width, after in zip(numbers, widths, fixed[1:], strict=True)
        )
        for numbers in itertools.product(*spans)
    ]
