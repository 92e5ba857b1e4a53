"""Who is named for a stall, given every pod's look. When in doubt, nobody is.

The rules are tried in order, from the most direct evidence to the least. Each names only a
minority, because what most ranks are doing is not what sets a culprit apart.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sidecar.messages.stalls import (
    MOST_GROUPS,
    Activity,
    Look,
    StackGroup,
    Stall,
    StallCause,
    Worker,
)
from sidecar.stalls.looks import WAITS
from sidecar.stalls.processes import DATA_LOADER
from sidecar.text import plain, who

_MOST_NAMED = 32
# What is said of one rank, and of several.
_WORDS = {
    Activity.STOPPED: ("is stopped", "are stopped"),
    Activity.BLOCKED: ("is blocked in the kernel", "are blocked in the kernel"),
    Activity.ENDED: (
        "has ended while its command goes on",
        "have ended while their commands go on",
    ),
    Activity.FAILED: ("raised {}", "raised {}"),
    Activity.ECHOED: ("failed while waiting for another rank",) * 2,
    Activity.UNKNOWN: ("gives no stack", "give no stack"),
}
_HEADINGS = {
    Activity.STOPPED: "stopped",
    Activity.BLOCKED: "blocked in the kernel",
    Activity.ENDED: "ended",
    Activity.FAILED: "raised {}",
    Activity.ECHOED: "failed while waiting for another rank",
    Activity.UNKNOWN: "no stack",
}


@dataclass(eq=False)
class _Group:
    worker: Worker  # any one of them
    ranks: set[int] = field(default_factory=set)
    count: int = 0

    @property
    def activity(self) -> Activity:
        return self.worker.activity

    def doing(self, several: bool) -> str:
        words = _WORDS.get(self.activity, ("is in {}", "are in {}"))
        return words[several].format(self.worker.place)


class _Named(NamedTuple):
    cause: StallCause
    ranks: Collection[int]
    detail: str
    odd: Collection[_Group] = ()


def find(
    looks: Mapping[int, Look],
    finished: Collection[int],
    size: int,
    nodes: Mapping[int, str],
    by_stacks: bool = True,
) -> Stall:
    """The finding, without its time. Only a long wait makes it fair to go `by_stacks`."""
    groups = _groups(looks)
    # A script that starts the workers and then sleeps is at the same place in every pod.
    telling = [g for g in groups if g.activity is not Activity.BUSY or len(g.ranks) < len(looks)]
    telling = telling or groups
    by_stacks = by_stacks and len(looks) == size
    named = (
        _cut_link(looks)
        or _in_state(Activity.FAILED, StallCause.RAISED, telling, size)
        or _in_state(Activity.STOPPED, StallCause.STOPPED, telling, size)
        or _left_early(finished, telling, size)
        or _lost_child(looks, telling, size)
        or (by_stacks and _in_state(Activity.BLOCKED, StallCause.BLOCKED, telling, size))
        or (by_stacks and _not_waiting(looks, groups, telling))
        or (by_stacks and _odd_stack(telling))
        or _Named(StallCause.UNKNOWN, (), "no rank can be named")
    )
    theirs = {nodes.get(rank, "") for rank in named.ranks}
    node = theirs.pop() if len(theirs) == 1 else ""
    groups.sort(key=lambda group: (group not in named.odd, group.count, min(group.ranks)))
    shown = groups if len(groups) <= MOST_GROUPS else [*groups[: MOST_GROUPS - 1], groups[-1]]
    return Stall(
        since=0.0,
        missing="",
        cause=named.cause,
        what=plain(_sentence(named, telling, nodes, node), 260),
        ranks=tuple(sorted(named.ranks)[:_MOST_NAMED]),
        node=node,
        groups=tuple(_shown(group, group in named.odd) for group in shown),
        more_groups=len(groups) - len(shown),
        detail=plain(named.detail, 200),
    )


def _groups(looks: Mapping[int, Look]) -> list[_Group]:
    groups: dict[object, _Group] = {}
    for rank, look in looks.items():
        for worker in look.workers or (Worker(Activity.UNKNOWN),):
            key = worker.activity, worker.place, worker.stack
            group = groups.get(key) or groups.setdefault(key, _Group(worker))
            group.ranks.add(rank)
            group.count += worker.count
    return list(groups.values())


def _cut_link(looks: Mapping[int, Look]) -> _Named | None:
    links = {frozenset((rank, other)) for rank, look in looks.items() for other in look.cut}
    links = {link for link in links if len(link) == 2}
    if not links:
        return None
    ends = Counter(rank for link in links for rank in link)
    if len(links) == 1:
        detail = f"the link between ranks {min(ends)} and {max(ends)} is cut"
        return _Named(StallCause.CUT_LINK, list(ends), detail)
    rank, count = ends.most_common(1)[0]
    if count == len(links):
        return _Named(StallCause.CUT_LINK, [rank], f"is cut off from {who(set(ends) - {rank})}")
    return _Named(StallCause.CUT_LINK, (), f"{len(links)} links are cut, among {who(ends)}")


def _in_state(
    activity: Activity, cause: StallCause, groups: list[_Group], size: int
) -> _Named | None:
    odd = [group for group in groups if group.activity is activity]
    ranks = _ranks(odd)
    if not ranks or len(ranks) > max(1, size // 2):
        return None
    return _Named(cause, ranks, _detail(odd), odd)


def _left_early(finished: Collection[int], groups: list[_Group], size: int) -> _Named | None:
    """The last ranks to finish are not waiting for the first, so those are not to blame."""
    odd = [group for group in groups if group.activity is Activity.ENDED]
    rest = [group for group in groups if group not in odd]
    ranks = _ranks(odd) | set(finished)
    if all(group.activity in WAITS for group in rest):
        most = max(1, size // 2)
    else:
        most = (size - 1) // 2 if len(rest) == 1 else 0
    if not rest or not 0 < len(ranks) <= most:
        return None
    detail = "left early with exit 0" if finished else _detail(odd)
    return _Named(StallCause.LEFT_EARLY, ranks, detail, odd)


def _lost_child(looks: Mapping[int, Look], groups: list[_Group], size: int) -> _Named | None:
    """Every other rank has failed while waiting, and the one that remains has lost a process."""
    rest = set(looks) - _ranks(group for group in groups if group.activity is Activity.ECHOED)
    if len(looks) < size or size < 2 or len(rest) != 1 or not looks[min(rest)].lost_child:
        return None
    return _Named(StallCause.LEFT_EARLY, rest, "has lost a child process")


def _not_waiting(
    looks: Mapping[int, Look], groups: list[_Group], telling: list[_Group]
) -> _Named | None:
    """Every other worker waits in a collective, for this one."""
    odd = [group for group in telling if group.activity not in WAITS]
    ranks = _ranks(odd) or set(looks) - _ranks(telling)
    if len(odd) == len(telling) or not 0 < len(ranks) <= max(1, len(looks) // 2):
        return None
    if any(group.activity is not Activity.BUSY for group in odd):
        return None
    if len(ranks) > 1 and len({group.worker.place for group in odd}) != 1:
        return None
    if odd:
        return _Named(StallCause.ODD_STACK, ranks, _detail(odd), odd)
    own = [group for group in groups if ranks <= group.ranks]
    return _Named(StallCause.ODD_STACK, ranks, _detail(own))


def _odd_stack(groups: list[_Group]) -> _Named | None:
    """One rank is at one place, and all the others are at another."""
    if len(groups) != 2:
        return None
    odd, rest = sorted(groups, key=lambda group: group.count)
    if len(odd.ranks) > 1 or odd.count == rest.count or odd.activity is not rest.activity:
        return None
    if odd.activity is Activity.WAITING:
        # Ranks may rightly enter one collective from different lines.
        differs = odd.worker.place != rest.worker.place
    else:
        # With NCCL, ranks wait at whatever line of their own next needs a result from the GPU.
        is_waiting = odd.activity is Activity.BUSY and not rest.worker.place.startswith(DATA_LOADER)
        differs = is_waiting and _diverges(odd.worker.stack, rest.worker.stack)
    return _Named(StallCause.ODD_STACK, odd.ranks, _detail([odd]), [odd]) if differs else None


def _diverges(odd: tuple[str, ...], rest: tuple[str, ...]) -> bool:
    """Not if the two may be samples of one loop. A frame that moved has no line number."""
    if not odd or not rest or odd[0].partition(":")[0] == rest[0].partition(":")[0]:
        return False
    pairs = zip(reversed(odd), reversed(rest), strict=False)
    first = next((pair for pair in pairs if pair[0] != pair[1]), None)
    return first is not None and all(":" in frame for frame in (*first, rest[0]))


def _ranks(groups: Iterable[_Group]) -> set[int]:
    return {rank for group in groups for rank in group.ranks}


def _detail(odd: list[_Group]) -> str:
    group, several = odd[0], len(_ranks(odd)) > 1
    number = group.worker.number
    if number is None or several or group.count > 1:
        return group.doing(several)
    return f"has worker {number} that {group.doing(False)}"


def _sentence(named: _Named, groups: list[_Group], nodes: Mapping[int, str], node: str) -> str:
    def on(node: str) -> str:
        return f" on node {node}" if node else ""

    if named.cause is StallCause.CUT_LINK and len(named.ranks) == 2:
        ends = [f"rank {rank}{on(nodes.get(rank, ''))}" for rank in sorted(named.ranks)]
        return f"the link between {ends[0]} and {ends[1]} is cut"
    if named.cause is StallCause.CUT_LINK and not named.ranks:
        return named.detail
    alike: dict[str, set[int]] = {}
    for group in groups:
        if group not in named.odd:
            alike.setdefault(group.doing(True), set()).update(group.ranks - set(named.ranks))
    doing, ranks = max(alike.items(), key=lambda item: len(item[1]), default=("", set()))
    others = f"{len(ranks)} ranks {doing}"
    if len(ranks) == 1:
        others = f"{who(ranks)} {next(g for g in groups if g.doing(True) == doing).doing(False)}"
    if not named.ranks:
        return f"{others}, and {named.detail}" if ranks else named.detail
    culprit = f"{who(named.ranks)}{on(node)} {named.detail}"
    is_telling = ranks and doing != _WORDS[Activity.UNKNOWN][True]
    return f"{culprit}, and {others}" if is_telling else culprit


def _shown(group: _Group, odd: bool) -> StackGroup:
    bits = sum(1 << rank for rank in group.ranks)
    heading = _HEADINGS.get(group.activity, "in {}").format(group.worker.place)
    return StackGroup(f"{bits:x}", group.count, plain(heading, 260), group.worker.stack, odd)
