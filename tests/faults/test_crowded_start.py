"""Thousands of pods start at once while DNS struggles."""

import re
import signal
import time

import psutil
from dns.rcode import SERVFAIL

from tests.rig.crowd import Crowd, allow_many_files
from tests.rig.job import eventually


def test_a_leader_of_thousands_caps_its_queries_and_keeps_answering(make_job, dns):
    allow_many_files()
    dns.stalls = 0.1
    leader = make_job(2000).start(0).up()
    process = psutil.Process(leader.popen.pid)

    def swept():
        assert leader.get("/healthz").status == 200
        assert process.num_fds() < 250
        return len({name.split(".")[0] for name, _, _ in dns.queries}) >= 2000

    eventually(swept, 90)
    eventually(lambda: "not been looked up" not in leader.summary, 60)
    time.sleep(3)
    dns.queries.clear()
    began = time.monotonic()
    time.sleep(4)

    assert len(dns.queries) / (time.monotonic() - began) < 400


def test_a_crowd_is_released_though_a_tenth_of_answers_stall(make_job, dns):
    dns.stalls = 0.1
    job = make_job(60)
    leader = job.start(0)

    with Crowd(job) as crowd:
        crowd.start(range(1, 60))

        assert leader.opens(90)


def test_our_own_stall_is_not_blamed_on_peers(make_job):
    """Frozen for longer than a poll may take, the leader finds every timer expired at once."""
    job = make_job(2)
    leader, _ = job.start_all()
    assert leader.opens()
    time.sleep(1)

    leader.signal(signal.SIGSTOP)
    time.sleep(15)
    leader.signal(signal.SIGCONT)

    assert leader.get("/ready?live=true&wait=30", 40).status == 200
    assert re.search(r"(?m)^muster_\w*losses_total\S* 0", leader.get("/metrics").text)


def test_a_moment_of_dns_failure_does_not_cost_a_slow_retry(make_job, dns):
    """Of 4,096 pods, a neighbour that has given no sign of life is retried after over a minute."""
    job = make_job(4096)
    # Rank 2 never finds rank 1, so no later knock comes to the rescue.
    dns.rcodes = {job.name(1): SERVFAIL, job.name(2): SERVFAIL}
    member, neighbour = job.start(1).up(), job.start(2).up()
    incarnation = neighbour.get("/v1/report").json["report"]["incarnation"]
    member.get(f"/v1/report?rank=2&incarnation={incarnation}")
    member.sees(2, "dns_failure")
    time.sleep(2)

    del dns.rcodes[job.name(2)]

    assert eventually(lambda: member.peer(2)["address"], 45) == job.address(2)
