"""What the leader makes of what three pods say, as time passes."""

from dataclasses import replace

import pytest

from sidecar.messages.pod_options import PodOptions
from sidecar.messages.stalls import Origin, WaitingKind
from sidecar.messages.states import FailureCause
from sidecar.messages.waiter import Error, Frame, Process, Watched
from sidecar.messages.wire import Evidence, History, Identity
from sidecar.stalls import looks
from sidecar.stalls.inquiry import Inquiry
from tests.rig.sim.watcher import EVALUATING, IN_ALL_REDUCE, READING

HISTORY = History(round=1)
RUNNING = replace(EVALUATING, collectives=())


class Three:
    def __init__(self):
        self.inquiry = Inquiry(PodOptions(Identity("", "", "", "", 3, 0), range(3), None))
        self.now, self.recorded, self.questions = 100.0, [], set()
        self.workers, self.said = [RUNNING] * 3, [{}] * 3

    def are(self, *workers):
        self.workers = workers
        self.said = [
            {"waiting_since": self.now - 60} if w and w.is_waiting else {} for w in workers
        ]

    def fail(self, rank, how, origin):
        evidence = Evidence(1, rank, "", how, self.now, 1, origin=origin)
        if not self.inquiry.holds(HISTORY, evidence, self.now, self.now):
            self.recorded.append(evidence)

    def run(self, seconds):
        for _ in range(seconds):
            asked = self.inquiry.question
            self.questions |= {asked} - {None}
            for rank, worker in enumerate(self.workers):
                if worker:
                    joined = (rank, 3) if worker.role == "worker" else None
                    look = {"processes": (replace(worker, joined=joined),), "is_frozen": True}
                    seen = Watched(question=asked.number if asked else 0, **look, **self.said[rank])
                    self.inquiry.hear(rank, "", looks.watch(seen, "", 0), 0.0, True)
            self.recorded += [each for each, _ in self.inquiry.step(HISTORY, False, self.now)]
            self.now += 1


@pytest.fixture
def three():
    return Three()


def test_a_healthy_group_is_asked_nothing(three):
    three.run(600)

    assert not three.questions


def test_a_wait_becomes_a_stall_when_the_rank_behind_falls_idle_and_ends_with_progress(three):
    three.are(IN_ALL_REDUCE, EVALUATING, IN_ALL_REDUCE)
    three.run(3)
    assert (three.inquiry.waiting.ranks, three.inquiry.stall) == ((1,), None)

    three.workers = IN_ALL_REDUCE, READING, IN_ALL_REDUCE
    three.run(70)
    assert (three.inquiry.stall.ranks, three.inquiry.stall_count) == ((1,), 1)

    three.are(RUNNING, RUNNING, RUNNING)
    three.run(1)
    assert (three.inquiry.waiting, three.inquiry.stall, three.recorded) == (None, None, [])


def test_a_stall_that_has_ended_is_not_blamed_for_a_later_abort(three):
    three.are(IN_ALL_REDUCE, READING, IN_ALL_REDUCE)
    three.run(3)
    three.are(RUNNING, RUNNING, RUNNING)
    three.run(2)

    three.fail(2, "SIGABRT", Origin.DOUBTFUL)
    three.run(6)

    assert (three.recorded[0].rank, three.recorded[0].origin) == (2, Origin.OWN)


def test_a_rank_that_cleans_up_after_its_error_is_named_before_one_that_exits(three):
    error = Error("handling", "KeyError", 99.0, Frame("step", "train.py", 9))
    three.are(IN_ALL_REDUCE, replace(RUNNING, error=error), None)

    three.fail(2, "exit 1", Origin.DOUBTFUL)
    three.run(6)

    first = three.recorded[0]
    assert (first.rank, first.cause) == (1, FailureCause.EXCEPTION)
    assert first.how == "it failed with KeyError in step (train.py:9)"


@pytest.mark.parametrize(("left", "named"), [(READING, [1]), (IN_ALL_REDUCE, []), (None, [])])
def test_a_watchdog_that_aborts_the_waiters_does_not_get_them_named(three, left, named):
    three.workers = None, left, None

    for rank in (2, 0):
        three.fail(rank, "SIGABRT", Origin.BLIND)
    three.run(6)

    assert [each.rank for each in three.recorded[:1] if each.origin.names_a_rank] == named


def test_a_stall_explains_the_aborts_that_end_it_though_their_launchers_exit_late(three):
    three.are(IN_ALL_REDUCE, READING, IN_ALL_REDUCE)
    three.run(3)
    aborted_at = three.now
    three.workers, three.said = (RUNNING, RUNNING, IN_ALL_REDUCE), [{}, {}, three.said[2]]
    three.run(20)

    evidence = Evidence(1, 0, "", "SIGABRT", aborted_at, 1, origin=Origin.TIMEOUT)
    assert three.inquiry.holds(HISTORY, evidence, aborted_at, three.now)
    three.run(6)

    assert (three.recorded[0].rank, three.recorded[0].origin) == (1, Origin.INFERRED)


def test_nccls_collectives_are_named_only_when_nobody_is_behind(three):
    unnamed = replace(IN_ALL_REDUCE, collectives=(("nccl 0", 8, ""),))
    three.are(unnamed, replace(READING, collectives=(("nccl 0", 7, None),)), unnamed)
    three.run(5)
    assert [each.compare for each in three.questions] == [False]

    three.are(unnamed, unnamed, unnamed)
    three.run(5)

    assert sorted(each.compare for each in three.questions) == [False, False, True]
    assert three.inquiry.waiting.tail.startswith(" in a collective, and no rank is behind")


def test_a_deadlock_under_nccl_is_reported_without_a_call_into_cuda(three):
    """That call could hang too, and the finding does not need the names that it gives."""

    def waits_in(group, other):
        return replace(IN_ALL_REDUCE, collectives=((group, 8, ""), (other, 7, None)))

    three.are(*[waits_in("nccl 0", "nccl 1")] * 2, waits_in("nccl 1", "nccl 0"))
    three.run(5)

    assert [each.compare for each in three.questions] == [False]
    assert "rank 2 is in a collective in group nccl 1" in three.inquiry.stall.what


def test_a_rank_is_slow_only_after_the_others_have_waited_for_it_for_minutes(three):
    three.said = [{"waits": percent} for percent in (80, 80, 0)]
    three.run(170)
    assert three.inquiry.waiting is None

    three.run(20)
    slow = three.inquiry.waiting
    assert slow.text(0) == "rank 2 is slow: the others wait for it 80% of the time"

    three.said = [{"waits": 80}] * 3
    three.run(1)
    assert (three.inquiry.waiting, three.questions) == (None, set())


def test_launchers_with_one_node_rank_are_told_so(three):
    stack = (Frame("next_rendezvous", "static_tcp_rendezvous.py", 1, False),)
    launcher = Process(1, "launcher", node_flag="--machine_rank 0", stack=stack, is_waiting=True)
    three.are(launcher, launcher, launcher)

    three.run(3)

    assert three.inquiry.waiting.text(100) == (
        "3 ranks have waited 60s at the rendezvous; "
        "3 ranks were launched with --machine_rank 0, but each needs its own number"
    )


def test_pods_that_each_train_alone_are_told_so(three):
    three.said = [{"is_alone": True}] * 3

    three.run(1)

    assert three.inquiry.waiting.kind is WaitingKind.ALONE


def test_stacks_come_on_request_and_many_requests_share_one_question(three):
    three.workers = RUNNING, READING, None
    three.run(1)

    for _ in range(5):
        ready_at = three.inquiry.request_stacks(three.now)
        three.run(1)
    three.run(2)

    stacks = three.inquiry.stacks
    assert (stacks.at, len(three.questions), three.inquiry.question) == (ready_at, 1, None)
    assert [group.what for group in stacks.groups] == [
        "in evaluate (train.py:12)",
        "in read_batch (train.py:12)",
        "no stack, because no watcher answered",
    ]
