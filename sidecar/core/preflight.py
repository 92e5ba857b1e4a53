"""What only the whole group can check: that outputs and clocks agree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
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
    for rank, command, digest in _by_command(digests):
        sides[command][digest].append(rank)
    return {
        command: sorted(ranks.values(), key=lambda side: (-len(side), min(side)))
        for command, ranks in sides.items()
        if len(ranks) > 1
    }


def uncompared(digests: Mapping[int, Digests]) -> dict[str, list[int]]:
    """Two --agree commands that no rank has both of, as when one is misspelt, and their ranks."""
    runners: dict[str, set[int]] = defaultdict(set)
    for rank, command, _ in _by_command(digests):
        runners[command].add(rank)
    for one, other in combinations(sorted(runners)[:MOST_COMMANDS], 2):
        if runners[one].isdisjoint(runners[other]):
            return {command: sorted(runners[command]) for command in (one, other)}
    return {}


def _by_command(digests: Mapping[int, Digests]) -> Iterator[tuple[int, str, str]]:
    """A name ends in a tag of the command's text. The number before that may differ by rank."""
    names: dict[str, str] = {}
    for rank, outputs in digests.items():
        for name, digest in outputs:
            yield rank, names.setdefault(name.rpartition("#")[2], name), digest


def odd_clocks(skews: Mapping[int, int]) -> dict[int, int]:
    """The ranks whose clocks keep the group from agreeing, and how far each is from the usual."""
    if not skews or max(skews.values()) - min(skews.values()) <= MOST_SKEW:
        return {}
    usual = median_low(skews.values())
    return {rank: skew - usual for rank, skew in skews.items() if abs(skew - usual) > MOST_SKEW / 2}
