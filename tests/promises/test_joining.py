"""A pod that comes to a running group is not held for ranks that will never come."""

import pytest

from sidecar.core.joining import PATIENCE
from sidecar.roster import parse_peers
from tests.rig.job import eventually
from tests.rig.sim.group import Group


def released(group):
    pods = group.add_all()
    assert group.run(10, lambda: len(group.released()) == group.size)
    group.run(2)
    return pods


@pytest.mark.parametrize(("finished", "retried"), [(2, 1), (0, 1), (2, 0)])
def test_a_retried_pod_starts_at_once_after_another_rank_has_finished(finished, retried):
    with Group(4, may_finish=True, master_port=None) as group:
        pods = released(group)
        for rank in (finished, retried):
            pods[rank].shut_down()
            group.run(8)

        new = group.add(retried)

        assert group.run(3, lambda: new.released)
        assert new.state.launch.master_port == pods[3].state.launch.master_port


@pytest.mark.parametrize("rank", [0, 1])
def test_after_scaling_down_a_pod_waits_one_minute(rank):
    with Group(4) as group:
        pods = released(group)
        for each in (3, 2, rank):
            pods[each].shut_down()
            group.run(8)

        new = group.add(rank)

        assert not group.run(PATIENCE - 1, lambda: new.released)
        assert group.run(3, lambda: new.released)


def test_a_pod_of_another_size_waits_one_minute():
    with Group(3) as group:
        pods = released(group)
        pods[1].shut_down()
        group.run(8)
        group.size, group.roster = 2, parse_peers("job-{rank}.svc", 2, 7411)

        new = group.add(1)

        assert not group.run(PATIENCE - 1, lambda: new.released)
        assert group.run(3, lambda: new.released)


@pytest.mark.parametrize(
    "options",
    [{"restarts": 1, "needs_connection": True}, {"requirements": ["db"]}, {"strict": True}],
    ids=["restarts", "a requirement", "strict"],
)
def test_with_restarts_or_a_condition_it_waits_for_every_rank(options):
    with Group(3, **options) as group:
        pods = group.add_all(waiter=True)
        for pod in pods:
            pod.met = True
        assert group.run(10, lambda: len(group.released()) == 3)
        pods[1].die()
        pods[2].die()

        new = group.add(1, waiter=True)
        new.met = True

        assert not group.run(5 * PATIENCE, lambda: new.released)


def test_a_group_that_has_never_run_is_held_however_long_it_takes():
    with Group(3) as group:
        group.add(0)
        group.add(1)

        assert not group.run(5 * PATIENCE, group.released)


def test_a_pod_that_joined_early_is_no_replacement_of_the_others_once_the_group_is_whole():
    with Group(3) as group:
        pods = released(group)
        pods[0].die()
        pods[2].die()
        leader = group.add(0)
        assert group.run(PATIENCE + 5, lambda: leader.released)

        last = group.add(2)

        assert group.run(5, lambda: last.released)
        assert leader.state.history.replacement.rank == 2


def test_a_real_retried_pod_runs_its_command_after_the_leader_has_finished(make_job):
    job, indexed = make_job(3), {"JOB_COMPLETION_INDEX": "0"}
    pods = job.start_all(env=indexed)
    assert all(pod.opens() for pod in pods)
    for rank in (0, 1):
        assert pods[rank].terminate() == 0
        job.unpublish(rank)
    eventually(lambda: pods[2].peer(0)["reason"] == "leaving")

    script = 'echo "ran with ${MASTER_ADDR-no address}"'
    options = {"command": "run", "host": job.address(1, 1), "env": indexed}
    retried = job.start(1, "--", "sh", "-c", script, **options)

    assert retried.exit_code() == 0
    assert "ran with no address" in retried.log
