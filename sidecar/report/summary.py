"""The one line that sums up the group."""

from collections.abc import Sequence
from typing import NamedTuple

from sidecar.messages.stalls import WaitingKind
from sidecar.messages.states import Cause
from sidecar.messages.status import GroupStatus, Problem
from sidecar.text import duration, shorten

LONGEST_LINE = 299
_SHORTEST_SUBJECT = 50

_STILL_CONNECTING = "some pods are still connecting"
_MAY_PASS = "the pods have only just found each other, so this may pass in a moment"


class Sentence(NamedTuple):
    what: str
    age: str = ""  # the only part that changes while nothing happens
    ending: str = ""
    problem: Problem | None = None


class Summary(NamedTuple):
    text: str
    timeless: str  # without the running times, so it changes only when there is news
    explained: tuple[Problem, ...]  # those that it had room to give in full


def summarise(
    status: GroupStatus,
    size: int,
    now: float,
    count: str,
    event: Sentence | None,
    remarks: Sequence[Sentence],
) -> Summary:
    """`now` is on the clock of the pod that made `status`. There is always room for `remarks`."""
    stall, head, sentences = status.stall, Sentence(count), []
    if (waiting := status.waiting) and (not stall or waiting.kind is WaitingKind.FROZEN):
        sentences.append(Sentence(waiting.head, waiting.age(now), waiting.tail))
    elif stall:
        age = f" for {duration(now - stall.since)}"
        sentences.append(Sentence(stall.missing, age, f"; {stall.what}"))
    lasting = [problem for problem in status.findings if not _may_pass(problem, size, now)]
    if len(lasting) < len(status.findings):
        remarks = [Sentence(_STILL_CONNECTING), *remarks]
    sentences += [event] if event else []
    sentences += [_sentence(problem, size, now) for problem in lasting]
    sentences += [Sentence(f"warning: {w.what}", "", f" ({w.hint})", w) for w in status.warnings]
    room = LONGEST_LINE - len(_join([head, Sentence(""), *remarks]))
    parts = [head, *_fit(sentences, status, room), *remarks]
    timeless = "; ".join([part.what + part.ending for part in parts if part.what])
    return Summary(_join(parts), timeless, tuple([part.problem for part in parts if part.problem]))


def current_hint(problem: Problem, size: int, now: float) -> str:
    if _may_pass(problem, size, now):
        return _MAY_PASS
    return problem.later_hint if problem.later_hint and now >= problem.later else problem.hint


def needs_a_person(problem: Problem) -> bool:
    """Whether it may be a lost pod that no controller will replace, so that its hint must show."""
    return problem.cause in (Cause.UNREACHABLE, Cause.CUT_OFF) and bool(problem.later_hint)


def _may_pass(problem: Problem, size: int, now: float) -> bool:
    """Right after a pod arrives, reports still show what the others saw before it came."""
    is_young = now - problem.since < 2 + size / 200  # larger groups report less often
    by_cause = problem.cause in (Cause.LINK, Cause.UNKNOWN)
    return is_young and (by_cause if problem.settles is None else problem.settles)


def _sentence(problem: Problem, size: int, now: float) -> Sentence:
    if not problem.hint:  # nothing needs to be done, so its age does not matter
        return Sentence(problem.what, problem=problem)
    word = "after" if problem.cause in (Cause.MISSING, Cause.NOBODY_RESOLVES) else "for"
    age = f" {word} {'at least ' * problem.at_least}{duration(now - problem.since)}"
    if problem.newest_since is not None:
        age += f", the latest {word} {duration(now - problem.newest_since)}"
    elif problem.unready_since is not None:
        age += f", not ready for {duration(now - problem.unready_since)}"
    return Sentence(problem.what, age, f" ({current_hint(problem, size, now)})", problem)


def _fit(sentences: list[Sentence], status: GroupStatus, room: int) -> list[Sentence]:
    """Drop later hints, then later sentences, and at last the middle of the first sentence."""
    rest: list[Sentence] = []
    bare = [Sentence(s.what, s.age) if s.problem and s.ending else s for s in sentences]
    first = next((i for i, sentence in enumerate(sentences) if sentence.problem), 0)
    for shown in range(len(sentences), 0, -1):
        rest = _left_out(len(sentences) - shown, status)
        for hinted in range(shown, min(first, shown - 1), -1):
            chosen = [*sentences[:hinted], *bare[hinted:shown], *rest]
            if len(_join(chosen)) <= room:
                return chosen
        if first and shown == first + 1:
            # The past and the first problem do not fit with its hint. One of them must give way.
            problem = sentences[first].problem
            if problem and needs_a_person(problem) and not status.stall:
                return _fit(sentences[first:], status, room)  # The log has told the past.
            if len(_join([*bare[:shown], *rest])) <= room:
                return [*bare[:shown], *rest]
    if not sentences:
        return []
    what, age, ending, problem = sentences[0]
    if status.stall or (status.waiting and ending):
        room -= len(_join([Sentence(what[:40], age), *rest]))
        return [Sentence(what[:40], age, shorten(ending, room)), *rest]
    left = room - len(_join([Sentence("", age), *rest]))
    # A problem's name may lose its middle to make room for the hint, but a failure may not.
    ending = ending if problem and len(ending) < left - _SHORTEST_SUBJECT else ""
    return [Sentence(shorten(what, left - len(ending)), age, ending), *rest]


def _left_out(dropped: int, status: GroupStatus) -> list[Sentence]:
    """Warnings come last, so they are the first to be dropped."""
    dropped_warnings = min(dropped, len(status.warnings))
    problems = status.more + dropped - dropped_warnings
    warnings = status.more_warnings + dropped_warnings
    counts = [f"{problems} more"] if problems else []
    if warnings:
        more = "more " * (dropped_warnings < len(status.warnings))
        counts.append(f"{warnings} {more}warning{'s' * (warnings > 1)}")
    return [Sentence(f"and {', and '.join(counts)}")] if counts else []


def _join(sentences: list[Sentence]) -> str:
    return "; ".join([s.what + s.age + s.ending for s in sentences])
