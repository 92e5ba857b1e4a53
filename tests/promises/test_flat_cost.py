"""Promise 7: what a member costs does not grow with the group."""

import psutil
import pytest

from tests.rig.crowd import Crowd
from tests.rig.job import eventually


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
