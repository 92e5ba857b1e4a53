"""The short form of `make simulate`, and proof that the simulator notices a missing rule."""

import inspect
import sys
import textwrap
from collections import Counter

import pytest

from sidecar.core import history
from sidecar.core.exchange import Exchange
from sidecar.core.leader import Leader
from sidecar.core.participant import Participant
from sidecar.core.supervision import Supervision
from tests.promises.simulated import restart, start


@pytest.mark.parametrize(
    ("kind", "hard_case"),
    [
        (start, "the leader leaves before a counted pod has heard"),
        (restart, "a rank fails during a restart"),
    ],
    ids=["start", "restart"],
)
def test_seeded_launches_keep_every_promise(kind, hard_case):
    reached = sum(map(kind.launch, range(150)), Counter())

    assert reached[hard_case] >= 10


@pytest.mark.parametrize("kind", [start, restart], ids=["start", "restart"])
def test_a_seed_always_gives_the_same_launch(kind, monkeypatch):
    traces, changed = [], kind.Launch.changed

    def trace(launch, pod, before):
        traces[-1].append((launch.clock.now, pod.state))
        changed(launch, pod, before)

    monkeypatch.setattr(kind.Launch, "changed", trace)
    for _ in range(2):
        traces.append([])
        for seed in range(10):
            kind.launch(seed)

    assert traces[0] == traces[1] != []


# Each: the launches, a function of the core, the text of a rule, what is left of it, the violation.
RULES = {
    "every link must be up": (start, Leader, "_is_clear", " or report.links", "", "released early"),
    "nothing on a pod may block it": (
        start, Leader, "_is_clear", "report.blockers or ", "", "released early",
    ),
    "a pod that leaves stays until it is heard": (
        start, Exchange, "may_exit", "pod = self._pod", "return True", "left behind|no true cause",
    ),
    "members wait for the master": (
        start, Leader, "admitted", "self.holds_members or ", "", "before the master",
    ),
    "goodbyes are remembered": (
        start, history, "with_goodbye", 'f"{1 << rank:x}"', '"0"', "no true cause",
    ),
    "every rank must be ready for the round": (
        restart, Leader, "_is_clear", "self._expected_round in (0, report.ready_for)", "True",
        "overlap|stranded|false",
    ),
    "the budget is one for the group": (
        restart, history, "reason_to_give_up", "history.attempt >= restarts", "False", "overspent",
    ),
    "a waiter that holds the lock is alive": (
        restart, Supervision, "lock_seen", "not locked and ", "", "healthy job|false",
    ),
    "a failure elsewhere stops this pod": (
        restart, Participant, "_follow_history", " or rules.has_failed(history)", "", "stranded",
    ),
}  # fmt: skip


@pytest.mark.parametrize("rule", RULES)
def test_the_simulator_notices_when_a_rule_is_removed(rule, monkeypatch):
    kind, owner, name, text, remainder, violation = RULES[rule]
    function = getattr(owner, name)
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(text) == 1
    defined = {}
    exec(source.replace(text, remainder), vars(sys.modules[function.__module__]), defined)
    monkeypatch.setattr(owner, name, defined[name])

    with pytest.raises(AssertionError, match=violation):
        list(map(kind.launch, range(400)))
