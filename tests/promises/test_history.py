"""Handing over early, a goodbye that the leader missed, and the count of lost time."""

import pytest

from sidecar.core.history import MOST_FALSE_STARTS, TO_GET_GOING
from tests.promises.test_phases import rounds, start, supervised
from tests.rig.sim.watcher import IN_ALL_REDUCE, READING


def crash_after(group, seconds):
    group.run(seconds)
    number = rounds(group)[1]
    group.pods[1].waiter.tree.end(7)
    return group.run(40, lambda: rounds(group) == [number + 1] * group.size)


def test_attempts_that_never_get_going_are_handed_over_with_restarts_to_spare():
    with supervised(2, restarts=50) as group:
        pods = start(group)

        restarted = [crash_after(group, 1) for _ in range(MOST_FALSE_STARTS)]

        assert restarted == [True, True, True, False]
        assert [pod.ended.exit[0] for pod in pods] == [125, 7]
        assert pods[0].state.history.given_up == "4 attempts in a row failed within 60s"
        for pod in pods:
            pod.start_waiter()
        assert group.run(40, lambda: all(rounds(group)))
        assert crash_after(group, 1)


def test_one_attempt_that_gets_going_clears_the_count():
    with supervised(2, restarts=50) as group:
        start(group)

        assert all(crash_after(group, ran) for ran in [1, 1, 1, TO_GET_GOING + 1, 1, 1, 1])


def test_a_finish_that_only_neighbours_heard_of_ends_the_group_at_the_next_failure():
    with supervised(3) as group:
        leader, other, finisher = start(group)
        group.network.cuts += [(0, 2), (2, 0)]
        group.run(30)
        finisher.waiter.tree.end(0)
        group.run(2)
        finisher.shut_down()
        group.run(10)

        other.waiter.tree.end(7)

        assert group.run(5, lambda: leader.ended and other.ended)
        assert leader.state.history.given_up == "another rank has already finished"


def test_every_pod_counts_a_late_start_a_slow_restart_and_a_stall():
    with supervised(3, restarts=3, diagnose=True, stall_after=20) as group:
        early = [group.add(rank, waiter=True) for rank in (1, 2)]
        group.run(30)
        pods = [group.add(0, waiter=True), *early]
        group.run(100)
        pods[2].waiter.tree.stop_time, pods[2].waiter.tree.has_leftover = 8, False
        assert crash_after(group, 0)
        group.run(10)
        for pod in pods:
            pod.waiter.tree.watcher.pause(IN_ALL_REDUCE if pod.rank else READING)
        group.run(50)
        for pod in pods:
            pod.waiter.tree.watcher.resume()
        group.run(30)

        for pod in pods:
            lost = pod.core.facts().lost(pod.sidecar.now(), stalled_for=0)
            assert (lost.start, lost.restart, lost.stall) == pytest.approx((30, 8, 50), abs=1)
