"""What only the whole group can check: that outputs and clocks agree."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from statistics import median_low

MOST_SKEW = 5
MOST_COMMANDS = 32  # Commands are compared in pairs, and each rank may have different ones.

Digests = Iterable[tuple[str, str]]


def disputes(digests: Mapping[int, Digests]) -> dict[str, list[list[int]]]:
    """For each --agree command with several outputs, the ranks that have each; the most first.

    A rank that was not given the command takes no side.
    """
    sides: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for rank, outputs in digests.items():
        for command, digest in outputs:
            sides[command][digest].append(rank)
    return {
        command: sorted(ranks.values(), key=lambda side: (-len(side), min(side)))
        for command, ranks in sides.items()
        if len(ranks) > 1
    }


def uncompared(digests: Mapping[int, Digests]) -> dict[str, list[int]]:
    """Two --agree commands that no rank has both of, as when one is misspelt, and their ranks."""
    runners: dict[str, set[int]] = defaultdict(set)
    for rank, outputs in digests.items():
        for command, _ in outputs:
            runners[command].add(rank)
    for one, other in combinations(sorted(runners)[:MOST_COMMANDS], 2):
        if runners[one].isdisjoint(runners[other]):
            return {command: sorted(runners[command]) for command in (one, other)}
    return {}


def odd_clocks(skews: Mapping[int, int]) -> dict[int, int]:
    """The ranks whose clocks keep the group from agreeing, and how far each is from the usual."""
    if not skews or max(skews.values()) - min(skews.values()) <= MOST_SKEW:
        return {}
    usual = median_low(skews.values())
    return {rank: skew - usual for rank, skew in skews.items() if abs(skew - usual) > MOST_SKEW / 2}
