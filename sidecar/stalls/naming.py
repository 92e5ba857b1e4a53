"""Who is named, given every pod's look. Only direct evidence names a rank.

The rules are tried in order. Each names only a minority, because what most ranks are doing is not
what sets a culprit apart. The shape of a stack is no evidence: under NCCL, ranks wait at any line.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sidecar.messages.stalls import Activity, Look, StallCause, Worker

_ROOTED = ("broadcast", "reduce", "gather", "scatter")

Seen = tuple[int, Worker]  # A rank, and one of its workers.


class Finding(NamedTuple):
    cause: StallCause
    ranks: Collection[int] = ()  # Those that are named.
    odd: Sequence[Seen] = ()  # The workers that the finding is about, whether named or not.
    note: str = ""  # What was found, where their places do not say it.
    is_lasting: bool = False  # Nothing suggests that the wait will end by itself.


def find(
    looks: Mapping[int, Look], finished: Collection[int], size: int, has_timed_out: bool = False
) -> Finding:
    seen = [(rank, worker) for rank, look in looks.items() for worker in look.workers]
    most, is_whole = max(1, size // 2), len(looks) + len(finished) >= size
    # The counters of two worlds, such as a trainer's and a server's, cannot be compared.
    world = min((look.world for look in looks.values() if look.world), default=0)
    counted = looks if sum(look.joined for look in looks.values()) <= world else {}
    return (
        _cut_link(looks)
        or _in_state(Activity.FAILED, StallCause.RAISED, seen, most)
        or _same_flag(looks)
        or _mismatch(counted)
        or _in_state(Activity.STOPPED, StallCause.STOPPED, seen, most)
        or _behind(counted, most)
        or _deadlock(counted)
        or (is_whole and _left_early(finished, seen, size))
        or (is_whole and _in_state(Activity.BLOCKED, StallCause.BLOCKED, seen, most))
        or (is_whole and _elsewhere(seen, has_timed_out))
        or Finding(StallCause.UNKNOWN)
    )


def ranks_of(seen: Sequence[Seen]) -> set[int]:
    return {rank for rank, _ in seen}


def held_up(looks: Mapping[int, Look]) -> set[str]:
    """The groups whose pending collective lacks a worker that waits in another group."""
    awaited, aside = _awaited(looks), (each for look in looks.values() for each in look.aside)
    return {each.group for each in aside if each.number < awaited.get(each.group, 0)}


def _awaited(looks: Mapping[int, Look]) -> dict[str, int]:
    """For each group with a pending collective, the highest such number."""
    pending = ((each.group, each.number) for look in looks.values() for each in look.pending)
    return dict(sorted(pending))


def _cut_link(looks: Mapping[int, Look]) -> Finding | None:
    links = {frozenset((rank, other)) for rank, look in looks.items() for other in look.cut}
    links = {link for link in links if len(link) == 2}
    if not links:
        return None
    ends = Counter(rank for link in links for rank in link)
    rank, count = ends.most_common(1)[0]
    if len(links) == 1:
        return Finding(StallCause.CUT_LINK, list(ends), is_lasting=True)
    if count == len(links):
        return Finding(StallCause.CUT_LINK, [rank], (), f"is cut off from {count} ranks", True)
    return Finding(StallCause.CUT_LINK, (), (), f"{len(links)} links are cut", True)


def _in_state(activity: Activity, cause: StallCause, seen: list[Seen], most: int) -> Finding | None:
    odd = [each for each in seen if each[1].activity is activity]
    if not 0 < len(ranks_of(odd)) <= most:
        return None
    return Finding(cause, ranks_of(odd), odd, is_lasting=activity is not Activity.BLOCKED)


def _same_flag(looks: Mapping[int, Look]) -> Finding | None:
    flags = Counter(look.node_flag for look in looks.values() if look.node_flag)
    flag, count = (flags.most_common(1) or [("", 0)])[0]
    note = f"{count} ranks were launched with {flag}, but each needs its own number"
    return Finding(StallCause.MISMATCH, (), (), note, True) if count > 1 else None


def _mismatch(looks: Mapping[int, Look]) -> Finding | None:
    """Workers have entered different calls as the same collective of one group."""
    entered: dict[tuple[str, int], dict[str, Counter[int]]] = {}
    for rank, look in looks.items():
        for each in look.pending:
            calls = entered.setdefault((each.group, each.number), {})
            if each.call:
                calls.setdefault(each.call, Counter())[rank] += each.count
    clash = min((key for key, calls in entered.items() if len(calls) > 1), default=None)
    if not clash:
        return None
    calls = entered[clash]
    votes = {call: ranks.total() for call, ranks in calls.items()}
    # A worker can be past a call that has a root, while every other call needs all of them.
    rooted = [call for call in calls if call.partition(" ")[0] in _ROOTED]
    for (group, number), later in entered.items() if len(rooted) == 1 else ():
        if group == clash[0] and number > clash[1]:
            votes[rooted[0]] += sum(ranks.total() for ranks in later.values())
    return _minority(calls, votes)


def _deadlock(looks: Mapping[int, Look]) -> Finding | None:
    """Every pending collective lacks a worker that itself waits in another group."""
    groups = held_up(looks)
    if not groups or groups != set(_awaited(looks)):
        return None
    calls: dict[str, Counter[int]] = {}
    for rank, look in looks.items():
        for each in look.pending:
            call = f"{each.call or 'a collective'} in group {each.group}"
            calls.setdefault(call, Counter())[rank] += each.count
    return _minority(calls, {call: ranks.total() for call, ranks in calls.items()})


def _minority(calls: Mapping[str, Counter[int]], votes: Mapping[str, int]) -> Finding:
    """`calls` has, for each, how many workers of each rank are in it."""
    by_size = sorted(calls, key=lambda call: (votes[call], call))
    odd = [
        (rank, Worker(Activity.WAITING, call, count=count))
        for call in by_size
        for rank, count in calls[call].items()
    ]
    few = [each for each in odd if each[1].place != by_size[-1]]
    has_majority = votes[by_size[-1]] * 2 > sum(votes.values())
    return Finding(StallCause.MISMATCH, ranks_of(few) if has_majority else (), odd, is_lasting=True)


def _behind(looks: Mapping[int, Look], most: int) -> Finding | None:
    """A worker that itself waits, in this group or in another, is held up and is no cause."""
    awaited = _awaited(looks)
    odd = [
        (rank, worker)
        for rank, look in looks.items()
        for worker in look.workers
        if any(each.number < awaited.get(each.group, 0) for each in worker.entered)
    ]
    if not odd:
        return None
    ranks, is_idle = ranks_of(odd), all(worker.is_idle for _, worker in odd)
    return Finding(StallCause.BEHIND, ranks if len(ranks) <= most else (), odd, is_lasting=is_idle)


def _left_early(finished: Collection[int], seen: list[Seen], size: int) -> Finding | None:
    """The last ranks to finish are not waiting for the first, so those are not to blame."""
    odd = [each for each in seen if each[1].activity is Activity.ENDED]
    rest = [worker for _, worker in seen if worker.activity is not Activity.ENDED]
    ranks = ranks_of(odd) | set(finished)
    if not (rest and all(each.waits for each in rest) and 0 < len(ranks) <= max(1, size // 2)):
        return None
    return Finding(StallCause.LEFT_EARLY, ranks, odd, "left early with exit 0" * (not odd), True)


def _elsewhere(seen: list[Seen], has_timed_out: bool) -> Finding | None:
    """All ranks but one wait, or are at one place. That names it only if they gave up on it."""
    odd = [each for each in seen if not each[1].waits]
    if len(odd) == len(seen):
        places = Counter[object]()
        for _, worker in seen:
            places[worker.activity, worker.place] += worker.count
        usual, count = (places.most_common(1) or [(None, 0)])[0]
        odd = [each for each in seen if (each[1].activity, each[1].place) != usual]
        if count * 2 <= places.total():
            return None
    elif has_timed_out and len(ranks_of(odd)) == 1 and all(each.stack for _, each in odd):
        return Finding(StallCause.BEHIND, ranks_of(odd), odd)
    return Finding(StallCause.ODD_STACK, (), odd) if len(ranks_of(odd)) == 1 else None
