"""The sentences and the stacks that show a finding."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from sidecar.messages.stalls import (
    MOST_GROUPS,
    Activity,
    Look,
    StackGroup,
    Stall,
    StallCause,
    Waiting,
    WaitingKind,
    Worker,
)
from sidecar.stalls.naming import Finding, Seen, held_up, ranks_of
from sidecar.text import plain, shared_node, subject, who

MOST_NAMED = 32
# What is said of one rank, what is said of several, and the heading of their stack.
_WORDS = {
    Activity.STOPPED: ("is stopped", "are stopped", "stopped"),
    Activity.BLOCKED: ("is blocked in the kernel", "are blocked in the kernel", "blocked"),
    Activity.ENDED: ("has left the training", "have left the training", "ended"),
    Activity.FAILED: ("failed with {}",) * 3,
    Activity.ECHOED: ("failed while waiting for another rank",) * 3,
    Activity.UNKNOWN: ("gives no stack{}", "give no stack{}", "no stack{}"),
}


def stack_groups(looks: Mapping[int, Look], odd: Sequence[Seen] = ()) -> list[StackGroup]:
    """The odd ones come first, and then the rarest."""
    groups: dict[tuple[str, tuple[str, ...], bool], tuple[int, int]] = {}
    marked = set(odd)
    for rank, look in looks.items():
        for worker in look.workers:
            key = _doing(worker, 2), worker.stack, (rank, worker) in marked
            bits, count = groups.get(key, (0, 0))
            groups[key] = bits | 1 << rank, count + worker.count
    found = [
        StackGroup(f"{bits:x}", count, plain(what, 260), stack, is_odd)
        for (what, stack, is_odd), (bits, count) in groups.items()
    ]
    return sorted(found, key=lambda group: (not group.odd, group.workers, int(group.ranks, 16)))


def fewest(groups: list[StackGroup], most: int) -> tuple[StackGroup, ...]:
    return tuple(groups if len(groups) <= most else [*groups[: most - 1], groups[-1]])


class Wording:
    def __init__(self, found: Finding, looks: Mapping[int, Look], nodes: Mapping[int, str]) -> None:
        self.found, self._looks, self._nodes = found, looks, nodes
        self._seen = [(rank, worker) for rank, look in looks.items() for worker in look.workers]
        # Most ranks may be behind. Then they are not blamed, but they are still waited for.
        behind = ranks_of(found.odd) if found.cause is StallCause.BEHIND else ()
        self._about = found.ranks or behind
        odd = [worker for _, worker in found.odd]
        self._worker = odd[0].number if len(odd) == 1 else None
        self._doing = found.note or (_doing(odd[0], len(self._about) > 1) if odd else "")
        if len({each.place for each in odd}) > 1 and found.cause is not StallCause.MISMATCH:
            self._doing += " and elsewhere"

    def stall(self, since: float, missing: str) -> Stall:
        ranks, groups = self.found.ranks, stack_groups(self._looks, self.found.odd)
        shown, named = fewest(groups, MOST_GROUPS), tuple(sorted(ranks)[:MOST_NAMED])
        what, node = plain(self._sentence(), 260), shared_node(ranks, self._nodes)
        left_out, detail = len(groups) - len(shown), self._detail(ranks)
        return Stall(since, missing, self.found.cause, what, named, node, shown, left_out, detail)

    def waiting(self, since: float, waiters: Collection[int]) -> Waiting | None:
        """`waiters` are the ranks that have waited since that time."""
        waiting = [each for each in self._seen if each[1].activity is Activity.WAITING]
        waiting = [each for each in waiting if each[0] in waiters]
        if not waiting:
            return None
        about, cause = self._about, self.found.cause
        ranks = ranks_of(waiting) - set(about) if cause is not StallCause.MISMATCH else set(waiters)
        head = f"{_some(ranks)} {'has' if len(ranks) == 1 else 'have'}" if ranks else "workers have"
        place = Counter(worker.place for _, worker in waiting).most_common(1)[0][0]
        tail = f" {'at' if place.startswith('the ') else 'in'} {place}"
        if cause is StallCause.MISMATCH and self.found.odd:
            tail = f"; {self._sentence()}"
        elif self._is_one_subject:
            tail += f" for {subject(about, self._nodes)}, {self._clause('which', 'whose')}"
        elif remark := self._remark():
            tail += f"; {remark}"
        elif len(waiting) == len(self._seen) and any(x.pending for x in self._looks.values()):
            who_is = "only ranks that wait themselves are" if held_up(self._looks) else "no rank is"
            tail += f", and {who_is} behind (is it a GPU or a link?)"
        named = tuple(sorted(about)[:MOST_NAMED])
        words = f"{head} waited", plain(tail, 260)
        return Waiting(WaitingKind.FROZEN, since, *words, named, self._detail(about))

    def as_cause(self) -> str:
        """For the record of a failure, which gives the rank if there is just one."""
        is_one = len(self.found.ranks) == 1 and self._is_one_subject
        return self._clause("it", "its") if is_one else self._sentence()

    @property
    def _is_one_subject(self) -> bool:
        return bool(self._about and self._doing) and self.found.cause is not StallCause.MISMATCH

    def _clause(self, pronoun: str, possessive: str) -> str:
        who_does = pronoun if self._worker is None else f"{possessive} worker {self._worker}"
        return f"{who_does} {self._doing}"

    def _culprit(self, ranks: Collection[int]) -> str:
        worker = "" if self._worker is None else f"worker {self._worker} of "
        return f"{worker}{subject(ranks, self._nodes)} {self._doing}"

    def _detail(self, ranks: Collection[int]) -> str:
        worker = "" if self._worker is None else f" (worker {self._worker})"
        return plain(self._doing + worker, 200) if ranks and self._doing else ""

    def _remark(self) -> str:
        """A finding that is not what one subject does."""
        found, nodes = self.found, self._nodes
        if found.cause is StallCause.CUT_LINK and len(found.ranks) == 2:
            one, other = (subject([rank], nodes) for rank in sorted(found.ranks))
            return f"the link between {one} and {other} is cut"
        if found.cause is StallCause.ODD_STACK:
            return f"only {self._culprit(ranks_of(found.odd))}"
        return found.note

    def _sentence(self) -> str:
        found = self.found
        if found.cause is StallCause.MISMATCH and found.odd:
            return f"the collectives do not match: {self._listed(found.odd, 3)}"
        odd = set(found.odd)
        rest = [each for each in self._seen if each not in odd and each[0] not in self._about]
        if self._is_one_subject:
            culprit = self._culprit(self._about)
            telling = [each for each in rest if each[1].activity is not Activity.UNKNOWN]
            return f"{culprit}, and {self._listed(telling, 1)}" if telling else culprit
        if found.cause is StallCause.ODD_STACK:
            return f"{self._listed(rest, 1)}, and {self._remark()}"
        return self._remark() or self._listed(self._seen, 2) or "no rank has answered"

    def _listed(self, seen: Sequence[Seen], most: int) -> str:
        """What most of them are doing. Workers are counted where a rank would be on two sides."""
        alike: dict[tuple[Activity, str], list[Seen]] = {}
        for each in seen:
            alike.setdefault((each[1].activity, each[1].place), []).append(each)
        parts, everyone = [], {*seen, *self.found.odd}
        for group in sorted(alike.values(), key=len, reverse=True)[:most]:
            ranks, doing = ranks_of(group), Worker(group[0][1].activity, group[0][1].place)
            name = subject(ranks, self._nodes) if ranks == set(self.found.ranks) else _some(ranks)
            count = len(ranks)
            if ranks & ranks_of(list(everyone - set(group))):
                count = sum(worker.count for _, worker in group)
                name = f"{count} workers" if count > 1 else f"a worker of {name}"
            parts.append(f"{name} {_doing(doing, count > 1)}")
        return ", and ".join(parts)


def _some(ranks: Collection[int]) -> str:
    return who(ranks) if len(ranks) == 1 else f"{len(ranks)} ranks"


def _doing(worker: Worker, form: int) -> str:
    where = "at {}" if worker.place.startswith("the ") else "in {}"
    idle = "idle " * worker.is_idle
    words = _WORDS.get(worker.activity, (f"is {idle}{where}", f"are {idle}{where}", where))
    has_reason = worker.activity is Activity.UNKNOWN and worker.place
    return words[form].format(f", because {worker.place}" if has_reason else worker.place)
