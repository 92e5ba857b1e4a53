"""Promise 4: any pod says who is missing, at which step, for how long, and what to check."""

import json
import re

from tests.rig.crowd import Crowd
from tests.rig.job import eventually, get

LINE = r"2/3 present; rank 2 has no DNS record after \d+s \(is that pod scheduled\?\)"


def test_the_same_line_is_in_the_503_the_log_and_the_termination_message(make_job):
    job = make_job(3)
    leader, member = job.start(0), job.start(1)
    member.says("2/3 present; rank 2")

    waiter = job.muster("wait", "--url", member.url, "--timeout", 1)

    assert waiter.exit_code() == 124
    assert re.match(LINE, (job.directory / "termination-log").read_text())
    assert re.search(LINE, waiter.log)
    for pod in (leader, member):
        assert re.fullmatch(LINE, pod.summary)
        eventually(lambda pod=pod: re.search(LINE, pod.log))


def test_a_member_names_a_rank_that_it_does_not_watch(make_job):
    job = make_job(30)
    with Crowd(job) as crowd:
        crowd.start(set(range(30)) - {10})
        assert 10 not in crowd.sidecars[1].participant.peers

        def ask(path):
            return get(job.address(1), job.port, path).json

        eventually(lambda: ask("/ready")["summary"].startswith("29/30 present; rank 10 has no"))
        (peer,) = ask("/peers?problems=true")["peers"]

    assert (peer["rank"], peer["host"], peer["reason"]) == (10, "job-10.svc", "no_dns_record")


def test_without_the_leader_a_member_says_how_little_it_knows(make_job):
    member = make_job(100).start(1)

    assert "only neighbours are known" in member.says("no DNS record")
    assert member.sees(0, "no_dns_record")
    assert member.peer(50)["reason"] == "unknown"


def test_json_logs_carry_the_line_and_its_figures(make_job):
    leader = make_job(2).start(0, "--log-format", "json")

    eventually(lambda: "no DNS record" in leader.log)

    entry = [json.loads(line) for line in leader.log.splitlines()][-1]
    assert entry["message"].startswith("1/2 present")
    assert (entry["level"], entry["present"], entry["size"], entry["rank"]) == ("info", 1, 2, 0)


def test_the_last_arrival_and_its_node_are_on_every_pod(make_job):
    job = make_job(3)
    pods = [job.start(0), job.start(2)]
    pods[0].says("2/3 present")

    job.start(1, env={"MUSTER_NODE_NAME": "gpu-7"})

    assert all(pod.says("rank 1 on node gpu-7 arrived last, by") for pod in pods)
    assert pods[1].get("/peers").json["last_arrival"]["lag_seconds"] > 0
