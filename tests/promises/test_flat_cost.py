"""Promise 7: what a member costs does not grow with the group."""

import psutil
import pytest

from sidecar.messages.states import Phase
from sidecar.probes.peer import ANSWER
from tests.rig.crowd import Crowd
from tests.rig.job import eventually
from tests.rig.sim.group import Group
from tests.rig.sim.watcher import IN_ALL_REDUCE


@pytest.mark.parametrize("size", [20, 60])
def test_a_member_has_few_connections_and_series_at_any_size(make_job, size):
    job = make_job(size)
    member = job.start(7).up()

    with Crowd(job) as crowd:
        crowd.start(set(range(size)) - {7})
        assert member.opens(60)
        process = psutil.Process(member.popen.pid)
        # One each way to the leader and 8 neighbours, and the listener.
        eventually(lambda: len(process.net_connections("tcp")) == 2 * 9 + 1, 40)
        metrics = member.get("/metrics").text

    assert sum(line.startswith("muster_") for line in metrics.splitlines()) <= 80


def test_a_member_of_thousands_looks_up_only_the_leader_and_its_neighbours(make_job, dns):
    member = make_job(4000).start(7)

    member.says("no DNS record after 2s")

    assert len({name.split(".")[0] for name, _, _ in dns.queries if name.startswith("job-")}) <= 10


def bytes_heard_while_ranks_fall_silent(size):
    """One rank logs for all. The others print now and then, and are quiet in between."""
    with Group(size, stall_after=5, diagnose=True, needs_connection=True) as group:
        _, *members = group.add_all(waiter=True)
        group.run(30)
        driver, heard = members[6].sidecar.driver, []
        observe = driver.observe

        def count(rank, seen):
            heard.append(len(ANSWER.dump_json(seen.answer, exclude_defaults=True)))
            observe(rank, seen)

        driver.observe = count
        for _ in range(3):
            for pod in members:
                pod.waiter.tree.watcher.resume()
                pod.waiter.tree.watcher.pause(IN_ALL_REDUCE)
                group.run(10 / size)
            group.run(10)
        return sum(heard)


def test_watching_for_stalls_costs_a_healthy_member_the_same_at_any_size():
    small, large = map(bytes_heard_while_ranks_fall_silent, (20, 60))

    assert 0 < large <= 1.2 * small


def test_in_a_restart_a_member_tells_the_leader_only_that_it_is_ready():
    with Group(4, restarts=1, needs_connection=True) as group:
        leader, member, *_ = group.add_all(waiter=True)
        group.run(5)
        member.waiter.tree.stop_time = 0.01
        driver, phases = leader.sidecar.driver, []
        observe = driver.observe

        def note(rank, seen):
            phases.extend([seen.answer.report.phase] * (rank == 1))
            observe(rank, seen)

        driver.observe = note
        leader.waiter.tree.end(1)
        group.run(0.2)

        assert phases == [Phase.WAITING]
