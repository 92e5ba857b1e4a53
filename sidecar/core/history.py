"""The rules of a group's history: how copies merge, who failed first, and when to give up."""

from collections.abc import Iterable
from dataclasses import replace

from sidecar.messages.states import FailureCause, Phase
from sidecar.messages.wire import Evidence, Failure, Goodbyes, History, Report

_MOST_FAILURES, _MOST_NAMED = 10, 4
_NEAR_TIE = 0.25
_PRECISION = 0.002  # of a time that was converted from another pod's clock
_YOUNG, _LONGEST_BACK_OFF = 10.0, 30.0
TO_GET_GOING, MOST_FALSE_STARTS = 60.0, 4


def merge(ours: History, theirs: History) -> History:
    """Merge two copies.

    The later round wins. Within a round, the copy that knows more wins, and the goodbyes of both
    are kept.
    """
    if theirs == ours:
        return ours
    best = max(ours, theirs, key=_precedence)
    if ours.round != theirs.round or ours.goodbyes == theirs.goodbyes:
        return best
    return replace(best, goodbyes=_union(ours.goodbyes, theirs.goodbyes))


def has_ended(history: History, number: int) -> bool:
    """Whether round `number` is known to have failed."""
    return history.round > number or (history.round == number and history.has_failed)


def replaced(number: int, rank: int, node: str = "", at: float = 0.0) -> Evidence:
    how, cause = "its pod was replaced", FailureCause.EVICTION
    return Evidence(number, rank, node, how, at, disruption=True, cause=cause)


def is_over(history: History) -> bool:
    """Whether a round may follow, under --restarts."""
    return not history.round or history.has_failed or history.any_finished


def with_goodbye(history: History, rank: int, report: Report) -> History:
    bit = f"{1 << rank:x}"
    if report.phase is Phase.FINISHED:
        said = Goodbyes(finished=bit)
    else:
        said = Goodbyes(cut_short=bit) if report.cut_short else Goodbyes(ended=bit)
    goodbyes = _union(history.goodbyes, said)
    return history if goodbyes == history.goodbyes else replace(history, goodbyes=goodbyes)


def with_evidence(
    history: History, evidence: Evidence, when: float, judge: str, silent: Iterable[int]
) -> History:
    """Name the culprit, or correct it by earlier evidence. `when` is on the judge's wall clock.

    Only the pod that named a culprit may correct it, and only until the group goes on or gives up.
    The same evidence a second time changes nothing.
    """
    if evidence.round != history.round or not history.round or history.given_up:
        return history
    if evidence.fatal and history.fatal is None:
        history = replace(history, fatal=evidence.exit_code, revisions=history.revisions + 1)
    # A pod that is replaced because its own command failed was not disrupted.
    is_culprit = history.has_failed and history.failures[-1].is_own_failure_of(evidence.rank)
    if evidence.disruption and not history.disrupted and not is_culprit:
        history = replace(history, disrupted=True, revisions=history.revisions + 1)
    when = min(max(when, 0.0), 1e10)
    ran = min(max(when - history.began, 0.0), 1e9)
    failure = Failure(
        history.attempt, evidence.rank, evidence.node, evidence.how, evidence.exit_code, when, ran
    )
    failure = replace(failure, origin=evidence.origin, cause=evidence.cause)
    if not history.has_failed:
        failure = replace(failure, silent=_few(silent, but=failure.rank))
        failures = (*history.failures, failure)[-_MOST_FAILURES:]
        return replace(
            history, judge=judge, failures=failures, failure_count=history.failure_count + 1
        )
    known = history.failures[-1]
    revised = _revise(known, failure) if history.judge == judge else known
    if revised == known:
        return history
    failures = (*history.failures[:-1], revised)
    return replace(history, failures=failures, revisions=history.revisions + 1)


def reason_to_give_up(history: History, restarts: int | None) -> str:
    """Why the group has given up or is about to. Empty if it goes on."""
    if history.given_up or restarts is None or not history.has_failed:
        return history.given_up
    if history.fatal is not None:
        return f"exit {history.fatal} is fatal"
    # Exit 0 is a failure only where the workload runs finished ranks again.
    if history.any_finished and history.failures[-1].exit_code != 0:
        return "another rank has already finished"
    if not restarts:
        return "--restarts is 0"
    if is_spent(history, restarts):
        return f"{restarts} of {restarts} restarts are used"
    if _false_starts(history) >= MOST_FALSE_STARTS:
        # What an attempt left in the container may be the cause, and only a new one is rid of it.
        return f"{MOST_FALSE_STARTS} attempts in a row failed within {TO_GET_GOING:.0f}s"
    return ""


def is_spent(history: History, restarts: int) -> bool:
    return not history.disrupted and history.restarts_used >= restarts


def may_go_on(history: History, restarts: int) -> bool:
    """Once the group has given up, only pods with new waiters are ready for another round."""
    if history.given_up:
        return history.fatal is None
    return not reason_to_give_up(history, restarts)


def back_off(history: History) -> float:
    """Seconds until the next attempt.

    The pause begins at the second early failure in a row, and then doubles.
    """
    young = 0
    for failure in history.failures:
        young = young + 1 if failure.ran < _YOUNG else 0
    return min(2.0 ** (young - 2), _LONGEST_BACK_OFF) if young > 1 else 0.0


def next_round(history: History, began: float, is_attempt: bool) -> History:
    """What is kept of the rounds before. Under --restarts, one that `is_attempt` is counted."""
    failed = history.has_failed
    attempt = history.attempt + (failed and is_attempt)
    lost = history.lost_by(began, is_attempt, 0.0)
    recovery = min(max(began - history.failures[-1].when, 0), 1e9) if failed else history.recovery
    return History(
        round=history.round + 1,
        attempt=attempt,
        free=attempt if history.given_up else history.free + (history.disrupted and is_attempt),
        began_for_free=history.disrupted and is_attempt and not history.given_up,
        began=began,
        failures=history.failures,
        failure_count=history.failure_count,
        recovery=recovery,
        last_arrival=history.last_arrival,
        replacement=history.replacement,
        false_starts=0 if history.given_up or not is_attempt else _false_starts(history),
        run_began=history.run_began,
        lost=replace(lost, restart=min(lost.restart, 1e9)),
    )


def with_stall(history: History, since: float, until: float) -> History:
    """Count a stall that has ended. If it ended in a failure, the time after that is a restart."""
    until = min(until, history.failures[-1].when) if history.has_failed else until
    lost = history.lost_by(until, False, until - since)
    return replace(history, lost=lost, stall_ended=until, revisions=history.revisions + 1)


def _false_starts(history: History) -> int:
    """How many attempts in a row have failed early, with this one."""
    if not history.has_failed or history.disrupted or history.failures[-1].ran >= TO_GET_GOING:
        return 0
    return history.false_starts + 1


def _revise(known: Failure, other: Failure) -> Failure:
    if not other.origin.is_firm:
        return known
    if not known.origin.is_firm:
        is_the_missing_cause = not known.named and known.exit_code is not None
        return other if is_the_missing_cause or other.when < known.when - _PRECISION else known
    is_tie = other.rank != known.rank and abs(other.when - known.when) < _NEAR_TIE
    if other.when < known.when - _PRECISION:
        near = known.when - other.when < _NEAR_TIE
        ties = _few([known.rank, *known.ties], but=other.rank) if near else ()
        return replace(other, ties=ties, silent=_few(known.silent, but=other.rank))
    if is_tie and len(known.ties) < _MOST_NAMED:
        return replace(known, ties=_few([*known.ties, other.rank], but=known.rank))
    return known


def _few(ranks: Iterable[int], but: int) -> tuple[int, ...]:
    return tuple(sorted(set(ranks) - {but})[:_MOST_NAMED])


def _precedence(history: History) -> tuple[int, bool, bool, float, int]:
    """If two pods have named a culprit for one round, the earlier failure wins."""
    failed = history.has_failed
    earliness = -history.failures[-1].when if failed else 0.0
    return history.round, bool(history.given_up), failed, earliness, history.revisions


def _union(one: Goodbyes, other: Goodbyes) -> Goodbyes:
    def either(a: str, b: str) -> str:
        return f"{int(a, 16) | int(b, 16):x}"

    return Goodbyes(
        either(one.finished, other.finished),
        either(one.ended, other.ended),
        either(one.cut_short, other.cut_short),
    )
