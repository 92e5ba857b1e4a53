"""A pod's phases in simulated groups, and proof that these tests need the whole table."""

from signal import SIGTERM

from sidecar.core import participant, pod_state
from sidecar.messages.states import Phase
from tests.rig.sim.group import Group


def supervised(size, restarts=1, **role):
    return Group(size, restarts=restarts, needs_connection=True, **role)


def rounds(group):
    """For each rank, the round that its command runs in, or None."""
    waiters = [pod.waiter for _, pod in sorted(group.pods.items())]
    return [each.state.round if each and each.tree.command_lives else None for each in waiters]


def start(group):
    pods = group.add_all(waiter=True)
    group.run(5)
    assert rounds(group) == [1] * group.size
    return pods


def test_a_pod_is_stopping_until_its_last_process_has_ended():
    with supervised(2) as group:
        leader, slow = start(group)
        slow.waiter.tree.stop_time = 4

        leader.waiter.tree.end(1)
        group.run(2)
        assert (leader.state.phase, slow.state.phase) == (Phase.WAITING, Phase.STOPPING)
        group.run(10)

        assert rounds(group) == [2, 2]


def test_a_group_that_gave_up_has_a_new_budget_when_every_container_is_back():
    with supervised(2) as group:
        pods = start(group)
        for _ in range(2):
            pods[1].waiter.tree.end(7)
            group.run(5)
        assert [pod.ended.exit[0] for pod in pods] == [125, 7]

        for pod in pods:
            pod.start_waiter()
        group.run(10)
        assert rounds(group) == [3, 3]
        pods[1].waiter.tree.end(7)
        group.run(10)

        assert rounds(group) == [4, 4]


def test_ranks_that_finished_run_again_together_when_their_containers_are_restarted():
    with supervised(2) as group:
        pods = start(group)
        for pod in pods:
            pod.waiter.tree.end(0)
        group.run(2)
        assert [pod.state.phase for pod in pods] == [Phase.FINISHED] * 2

        pods[1].start_waiter()
        group.run(5)
        assert rounds(group) == [None, None]
        pods[0].start_waiter()
        group.run(5)

        assert rounds(group) == [2, 2]


def test_a_finished_rank_whose_container_is_back_is_not_sent_away_again():
    """A second exit would cost it the kubelet's back-off, which the bare job does not pay."""
    with supervised(2) as group:
        leader, server = start(group)
        server.waiter.tree.end(0)
        group.run(0.2)
        leader.waiter.tree.end(1)
        group.run(0.2)
        server.start_waiter()
        assert not leader.state.history.given_up

        assert group.run(5, until=lambda: not leader.waiter)
        leader.start_waiter()
        group.run(5)

        assert rounds(group) == [2, 2]


def test_without_restarts_a_rank_that_runs_again_is_no_longer_finished():
    with Group(2, needs_connection=True) as group:
        _, pod = start(group)
        pod.waiter.tree.end(0)
        group.run(3)
        assert pod.state.phase is Phase.FINISHED

        pod.start_waiter()
        group.run(5)

        assert pod.state.phase is Phase.RELEASED
        assert pod.waiter.tree.command_lives


def test_members_wait_for_the_master_again_in_each_attempt():
    with supervised(2, leader_first=True) as group:
        leader, member = group.add_all(waiter=True)
        leader.listens = True
        group.run(5)
        leader.listens = False

        member.waiter.tree.end(1)
        group.run(10)
        assert rounds(group) == [2, None]
        leader.listens = True
        group.run(2)

        assert rounds(group) == [2, 2]


def test_a_member_that_hears_late_of_its_release_is_never_released_into_a_failed_attempt():
    with supervised(3) as group:
        leader, late = group.add(0, waiter=True), group.add(1, waiter=True)
        last, released_in = group.add(2), set()
        group.run(5)
        group.on_change = lambda pod, _: pod is late and released_in.add(pod.state.round)

        group.network.cuts.append((1, 0))
        last.start_waiter()
        assert group.run(2, lambda: rounds(group) == [1, None, 1])
        leader.waiter.tree.end(1)
        group.run(0.5)
        group.network.cuts.clear()
        group.run(40)

        assert rounds(group) == [2, 2, 2]
        assert 1 not in released_in


def test_a_new_job_takes_no_history_from_the_last_pod_of_a_deleted_one():
    with supervised(2) as group:
        leader, old = start(group)
        leader.waiter.tree.end(1)
        group.run(5)
        old.waiter.tree.stop_time = 60
        old.say_goodbye()
        old.waiter.signal(SIGTERM)
        leader.die()
        group.run(1)

        new_leader = group.add(0, waiter=True)
        group.run(10)
        assert new_leader.core.peers[1].said_goodbye
        old.die()
        group.add(1, waiter=True)
        group.run(10)

        assert rounds(group) == [1, 1]
        assert new_leader.state.history.failures == ()


def fails(test):
    try:
        test()
    except (AssertionError, AttributeError, RecursionError):
        return True
    return False


def test_no_row_and_no_condition_can_be_removed_unnoticed(monkeypatch):
    tests = [test for name, test in globals().items() if name.startswith("test_")][:-1]
    monkeypatch.setattr(participant, "apply", pod_state.apply)
    assert not any(map(fails, tests))
    unnoticed = []

    for phase, rows in list(pod_state.TRANSITIONS.items()):
        for index, (event, condition, then) in enumerate(rows):
            changes = {"row": [], "condition": [(event, lambda _: True, then)]}
            for part in ["row"] if condition is pod_state._always else changes:
                changed = [*rows[:index], *changes[part], *rows[index + 1 :]]
                monkeypatch.setitem(pod_state.TRANSITIONS, phase, changed)
                if not any(map(fails, tests)):
                    unnoticed.append(f"{part} {index} of {phase.name}")
        pod_state.TRANSITIONS[phase] = rows

    assert unnoticed == []
