"""Who failed first, and how copies of a history merge."""

from dataclasses import replace
from functools import reduce
from itertools import permutations

import pytest

from sidecar.core import history as rules
from sidecar.messages.wire import Evidence, Goodbyes, History
from sidecar.report import history_text

RUNNING = History(round=1, began=100.0)


def with_evidence(history, failures, judge="aa"):
    for rank, when in failures:
        history = rules.with_evidence(
            history, Evidence(history.round, rank, "", "exit 1", 0, 1), when, judge, ()
        )
    return history


@pytest.mark.parametrize("order", list(permutations([(2, 200.0), (5, 200.1), (7, 203.0)])))
def test_the_earliest_failure_is_named_with_its_near_ties_in_any_order(order):
    history = with_evidence(RUNNING, order * 2)

    assert history.failure_count == 1
    assert history_text.failure(history.failures[-1]) == (
        "rank 2 failed first (exit 1) after 100s, in a near tie with rank 5"
    )


def test_a_new_leader_keeps_the_culprit_that_the_old_one_named():
    named = with_evidence(RUNNING, [(2, 200.0)])

    assert with_evidence(named, [(1, 150.0)], judge="bb") == named


def test_copies_merge_to_the_same_history_in_any_order():
    failed = with_evidence(RUNNING, [(2, 200.0)])
    copies = [
        History(),
        replace(RUNNING, goodbyes=Goodbyes(finished="2")),
        replace(failed, goodbyes=Goodbyes(finished="8")),
        with_evidence(RUNNING, [(1, 201.0)], judge="bb"),
    ]

    (merged,) = {reduce(rules.merge, order) for order in permutations(copies)}

    assert merged == replace(failed, goodbyes=Goodbyes(finished="a"))


def test_only_a_run_of_young_deaths_is_backed_off_from_and_ten_failures_are_kept():
    history, pauses = RUNNING, []

    for ran in [1, 1, 1, 60, 1, *[1] * 8]:
        history = with_evidence(history, [(1, history.began + ran)])
        pauses.append(rules.back_off(history))
        history = rules.next_round(history, history.began + 100, is_attempt=True)

    assert pauses == [0, 1, 2, 0, 0, 1, 2, 4, 8, 16, 30, 30, 30]
    assert [failure.attempt for failure in history.failures] == list(range(3, 13))
