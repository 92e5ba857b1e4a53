"""The short form of `make simulate`, and proof that the simulator notices a wrong rule."""

import re
from collections import Counter
from copy import copy
from dataclasses import replace

import pytest

from sidecar.core import history
from sidecar.core.exchange import Exchange
from sidecar.core.leader import Leader
from sidecar.core.member import Member
from sidecar.core.pod_state import Fact
from sidecar.core.supervision import Supervision
from sidecar.core.supervision_policies import Restarting
from sidecar.messages.stalls import Look, Watch
from sidecar.messages.stored import End
from sidecar.stalls.inquiry import Inquiry
from sidecar.wait_client import lifecycle
from tests.promises.simulated import faults, hard, restart, stall, start

# The launches that keep every promise are the ones that must notice every wrong rule.
SEEDS = {start: range(49), restart: range(50), hard: range(48), stall: range(50)}


@pytest.fixture(autouse=True)
def small_groups(monkeypatch):
    """One large group costs as much as twelve small ones."""
    monkeypatch.setattr(faults, "WEIGHTS", [2, 38, 42, 13, 4, 0, 1, 0])


@pytest.mark.parametrize(
    ("kind", "hard_case"),
    [
        (start, "the leader leaves before a counted pod has heard"),
        (restart, "a rank fails during a restart"),
        (hard, "lose a pod after the leader"),
        (stall, "a stall names its culprit"),
    ],
    ids=["start", "restart", "hard", "stall"],
)
def test_seeded_launches_keep_every_promise(kind, hard_case):
    reached = sum(map(kind.launch, SEEDS[kind]), Counter())

    assert reached[hard_case] >= 3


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


def blind_to(**fields):
    """The leader judges each member as if its report had these values."""

    def is_unblocked(real, leader, rank, peer):
        peer = copy(peer)
        peer.report = peer.report and replace(peer.report, **fields)
        return real(leader, rank, peer)

    return is_unblocked


def keeps_master_seen(real, leader, events, now):
    real(leader, [event for event in events if event is not Fact.MASTER_AWAITED], now)


def blames_an_unseen_exit(real, supervision, state, locked, now):
    events = real(supervision, state, locked, now)
    return events and supervision._ended(state, End.SUPERVISOR_DIED, now) + events


def own_code_when_held(real, state):
    is_held = state.status and not state.stopped and state.terminated
    return lifecycle.shell_code(state.status) if is_held else real(state)


def ignores_the_leaving_file(real, state):
    was_sigterm = state.last_signal == 15
    return real(state if was_sigterm else state._replace(leaving=False, ending_signal=0))


def no_deadline_while_killing(real, state):
    return float("inf") if state.stage is lifecycle.Stage.KILLING else real(state)


def silence_is_quiet(real, inquiry, rank, node, watch, started, answers):
    look = inquiry.question and Look(inquiry.question.number)
    real(inquiry, rank, node, watch if answers else Watch(True, 0.0, look=look), started, True)
    if not answers:
        inquiry._judge = lambda _, now: type(inquiry)._judge(inquiry, True, now)


# Each has the launches, a function, what stands in for it, and the violation that must be found.
# The stand-in is given the real function first.
WRONG_RULES = {
    "a link may be down": (
        start, Leader, "_peer_is_unblocked", blind_to(links=()), "released early",
    ),
    "a pod may be blocked": (
        start, Leader, "_peer_is_unblocked", blind_to(blockers=()), "released early",
    ),
    "a pod leaves without being heard": (
        start, Exchange, "may_exit", lambda *_: True, "left behind|no true cause",
    ),
    "goodbyes are forgotten": (
        start, history, "with_goodbye", lambda _, past, *__: past, "no true cause",
    ),
    "the master is awaited only once": (
        hard, Leader, "_apply", keeps_master_seen, "before the master",
    ),
    "the budget is never spent": (hard, history, "is_spent", lambda *_: False, "overspent"),
    "an eviction spends the budget": (
        hard, history, "is_spent", lambda _, past, most: past.attempt >= most, "an eviction",
    ),
    "a failure elsewhere stops nobody": (
        restart, history, "has_ended", lambda *_: False, "stranded|deadline|overlap",
    ),
    "a rank that failed and is then deleted keeps its exit code": (
        hard, lifecycle, "exit_code", own_code_when_held, "a deleted pod exited",
    ),
    "only SIGTERM shows a deletion": (
        hard, lifecycle, "exit_code", ignores_the_leaving_file, "a deleted pod exited",
    ),
    "an old state is believed": (
        hard, Restarting, "_is_ahead", lambda *_: False, "stranded|deadline|alone|had failed",
    ),
    "an exit that was not seen is a failure": (
        hard, Supervision, "lock_seen", blames_an_unseen_exit, "healthy job|false",
    ),
    "the deadline runs while the others stop": (
        hard, lifecycle, "deadline", lambda _, state: state.since + state.timeout, "deadline",
    ),
    "only the leader notices a replacement": (
        hard, Member, "_came_too_late", lambda *_: False, "stranded|deadline",
    ),
    "a process that cannot be killed is waited for": (
        hard, lifecycle, "deadline", no_deadline_while_killing, "stranded",
    ),
    "a rank that does not answer is quiet": (hard, Inquiry, "hear", silence_is_quiet, "false"),
    "an echo is blamed at once": (stall, Inquiry, "holds", lambda *_: False, "a victim"),
}  # fmt: skip


def violations(kind):
    for seed in SEEDS[kind]:
        try:
            kind.launch(seed)
        except AssertionError as violation:
            yield str(violation)


@pytest.mark.faults
@pytest.mark.parametrize("rule", WRONG_RULES)
def test_the_simulator_notices_a_wrong_rule(rule, monkeypatch):
    kind, owner, name, stand_in, violation = WRONG_RULES[rule]
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **more: stand_in(real, *args, **more))

    assert any(re.search(violation, found) for found in violations(kind))
