"""Thousands of pods start at once while DNS struggles."""

import psutil

from tests.rig.crowd import Crowd, allow_many_files
from tests.rig.job import eventually


def test_a_leader_of_thousands_caps_its_open_queries_and_keeps_answering(make_job, dns):
    allow_many_files()
    dns.stalls = 0.1
    leader = make_job(2000).start(0).up()
    process = psutil.Process(leader.popen.pid)

    def swept():
        assert leader.get("/healthz").status == 200
        assert process.num_fds() < 250
        return len({name.split(".")[0] for name, _, _ in dns.queries}) >= 2000

    assert eventually(swept, 90)


def test_a_crowd_is_released_though_a_tenth_of_answers_stall(make_job, dns):
    dns.stalls = 0.1
    job = make_job(60)
    leader = job.start(0)

    with Crowd(job) as crowd:
        crowd.start(range(1, 60))

        assert leader.opens(90)
