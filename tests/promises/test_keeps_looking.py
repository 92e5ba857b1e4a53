"""Promise 8: after release, peers, names and requirements are still watched."""

import re
import signal

import pytest

from tests.rig.job import eventually


def test_a_lost_peer_shows_and_so_does_its_return(make_job):
    job = make_job(3)
    pods = job.start_all()
    assert all(pod.opens() for pod in pods)

    pods[2].kill()

    pods[1].sees(2, "refused")
    eventually(lambda: re.search(r"(?m)^muster_whole\S* 0", pods[1].get("/metrics").text))
    job.start(2)
    assert pods[1].get("/ready?live=true&wait=20").status == 200


@pytest.mark.faults
def test_a_requirement_that_is_no_longer_met_shows(make_job, tmp_path):
    job, data = make_job(2), tmp_path / "data"
    data.touch()
    job.start(0, "--require", data.as_uri())
    member = job.start(1)
    assert member.opens()

    data.unlink()

    member.sees(0, "blocked", 40)
    data.touch()
    assert member.get("/ready?live=true&wait=20").status == 200


def test_a_leader_that_hangs_leaves_one_view_that_says_its_age(make_job):
    leader, member, _ = pods = make_job(3).start_all()
    assert all(pod.says("3/3 present; released") for pod in pods)
    member.get("/peers")

    leader.signal(signal.SIGSTOP)

    group = eventually(lambda: (body := member.get("/peers").json)["stale"] and body)
    assert group["present"] == sum(peer["ready"] for peer in group["peers"])
    assert group["age_seconds"] >= 2
    assert not group["whole"]
    assert "and the leader does not answer" in group["summary"]
    assert "and the leader does not answer" in member.summary
