"""Which lines become Events."""

from dataclasses import replace

import pytest

from sidecar.core import history as rules
from sidecar.messages.stalls import Stall, StallCause
from sidecar.messages.states import Cause
from sidecar.messages.status import Problem
from sidecar.messages.wire import Evidence, History
from sidecar.report.events import Events
from tests.unit.core.group import Group

RUNNING = History(round=1, began=100.0)
BLAMES_THE_VICTIM = rules.with_evidence(RUNNING, Evidence(1, 2, "", "exit 1", 0, 1), 200, "aa", ())
CORRECTED = rules.with_evidence(
    BLAMES_THE_VICTIM, Evidence(1, 1, "", "out of memory", 0, 137), 199, "aa", ()
)
RESTARTED = replace(CORRECTED, round=2, judge="")
TRUE_RECORD = "Failure 1: rank 1 failed first (out of memory) after 99s"


class Pod:
    def __init__(self, rank):
        group = Group(3)
        group.arrive(0, 1, 2, restarts=3)
        self.seen = group.pods[rank].view.snapshot(0.0)
        self.events, self.now = Events(), 0.0

    def after(self, *histories, **facts):
        """What a probe gets once the pod has had each history in turn."""
        told, pod = self.now, self.seen.pod
        for history in histories:
            self.now += 1
            state = replace(pod.state, history=history)
            self.events.note_failures(replace(pod, state=state, **facts), self.now)
        return [line.text for line in self.events.since(told)]

    def waits(self, cause, text):
        told, self.now = self.now, self.now + 1
        seen = replace(self.seen, timeless_summary=text, explained=(Problem(cause, "", "", 0),))
        self.events.note_wait(seen, self.now)
        return [line.text for line in self.events.since(told)]


@pytest.mark.parametrize(("rank", "lines"), [(0, [TRUE_RECORD]), (1, [TRUE_RECORD]), (2, [])])
def test_a_correction_that_comes_with_the_restart_is_recorded(rank, lines):
    assert Pod(rank).after(BLAMES_THE_VICTIM, RESTARTED) == lines


def test_an_event_that_was_already_fetched_is_followed_by_its_correction():
    leader = Pod(0)

    assert leader.after(BLAMES_THE_VICTIM)[0].startswith("Failure 1: rank 2 ")
    assert leader.after(RESTARTED) == [TRUE_RECORD]


def test_a_restart_does_not_repeat_the_event():
    leader = Pod(0)

    assert leader.after(CORRECTED) == [TRUE_RECORD]
    assert leader.after(RESTARTED) == []


def test_a_wait_is_told_once_for_each_cause():
    pod = Pod(1)

    told = [pod.waits(Cause.MISSING, f"{count}/99 present") for count in range(50)]

    assert told == [["0/99 present"]] + [[]] * 49
    assert pod.waits(Cause.REFUSED, "refuses") == ["refuses"]


def test_nothing_crowds_out_the_first_failures_or_the_give_up():
    leader, stall = Pod(0), Stall(0, "no output", StallCause.UNKNOWN, "nobody is named")
    last = replace(CORRECTED, failure_count=40, given_up="39 of 39 restarts are used")

    waits = [leader.waits(cause, cause) for cause in Cause]
    stalls = [leader.after(RUNNING, stall=stall, stall_count=count) for count in range(30)]
    failures = [leader.after(replace(CORRECTED, failure_count=count)) for count in range(1, 40)]

    assert [sum(map(len, told)) for told in (waits, stalls, failures)] == [3, 2, 7]
    assert failures[0] == [TRUE_RECORD]
    assert leader.after(last)[0].startswith("Gave up after failure 40: 39 of 39 restarts are used")
    leader.now += 3000
    assert leader.after(replace(CORRECTED, failure_count=41))[0].startswith("Failure 41")
