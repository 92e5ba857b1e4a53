"""Who watches whom. The leader watches everyone; a member, the leader and its neighbours."""

from functools import lru_cache

_EVERYONE_UP_TO = 16


@lru_cache(maxsize=1 << 14)
def neighbours(rank: int, size: int) -> tuple[int, ...]:
    """The other members that this member watches. Each of them watches it too."""
    if size <= _EVERYONE_UP_TO:
        return tuple(other for other in range(1, size) if other != rank)
    # Near and far steps round a ring of the members: adjacent ranks often share a node or a rack.
    ring = size - 1
    steps = [round(ring ** (quarter / 4)) for quarter in range(4)]
    return tuple(sorted({1 + (rank - 1 + way * step) % ring for step in steps for way in (1, -1)}))


def watched_by(rank: int, size: int) -> list[int]:
    if rank > 0:
        return [0, *neighbours(rank, size)]
    # In a group of one, the leader watches itself, to check that its name leads to it.
    return list(range(1, size)) or [0]


def tests_ports(rank: int, other: int) -> bool:
    """Whether `rank` dials the spare port of a peer that it watches. The leader's are sampled."""
    return rank != other and (0 not in (rank, other) or max(rank, other) <= _EVERYONE_UP_TO)
