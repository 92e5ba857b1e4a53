"""Promise 2: once the group is released, every counted pod opens."""

import signal
import time

from tests.rig.job import eventually


def test_everyone_opens_though_the_leaders_job_ends_at_once(make_job):
    job = make_job(4)

    pods = job.start_all("--", "sh", "-c", "echo from $MASTER_ADDR", command="run")

    assert [pod.exit_code(60) for pod in pods] == [0] * 4
    assert all(f"from {job.address(0)}" in pod.log for pod in pods)


def test_the_leader_stays_for_a_member_that_has_not_heard_yet(make_job, tmp_path):
    job, news, go = make_job(3), tmp_path / "news", tmp_path / "go"
    leader = job.start(0, "--require", news.as_uri(), "--require", go.as_uri())
    slow, other = job.start(1), job.start(2)
    eventually(lambda: [p["rank"] for p in leader.get("/peers?problems=1").json["peers"]] == [0])
    slow.signal(signal.SIGSTOP)
    # Use up its held poll, or the admission would be waiting in its socket when it wakes.
    tag = leader.get("/v1/report").json["tag"]
    news.touch()
    eventually(lambda: leader.get("/v1/report").json["tag"] != tag)
    go.touch()
    assert leader.opens()

    leader.signal(signal.SIGTERM)
    other.sees(0, "leaving")
    time.sleep(0.5)  # a leader that did not stay would be gone by now
    assert leader.running
    slow.signal(signal.SIGCONT)

    assert slow.opens(5)
    assert leader.exit_code() == 0


def test_the_leader_does_not_stay_for_ever(make_job, tmp_path):
    job, go = make_job(2), tmp_path / "go"
    leader, frozen = job.start(0, "--require", go.as_uri()), job.start(1)
    leader.says("1/2 present; rank 0 waits")
    leader.sees(1, None)
    frozen.signal(signal.SIGSTOP)
    go.touch()
    assert leader.opens()

    assert leader.terminate() == 0


def test_a_counted_member_opens_after_its_sidecar_restarts(make_job, tmp_path):
    """The group is no longer whole, but the admission stands."""
    job, go = make_job(3), tmp_path / "go"
    leader = job.start(0, "--require", go.as_uri())
    member, other = job.start(1, "--state-dir", job.state_dir(1)), job.start(2)
    eventually(lambda: [p["rank"] for p in leader.get("/peers?problems=1").json["peers"]] == [0])
    member.signal(signal.SIGSTOP)
    go.touch()
    assert other.opens()
    member.kill()
    other.kill()

    member = job.start(1, "--state-dir", job.state_dir(1))

    assert member.opens()
    assert member.get("/ready?live=true").status == 503


def test_a_pod_loads_no_module_between_its_first_reply_and_its_launch(make_job):
    """Under a CPU limit, an import there would hold the last pod back by a tenth of a second."""
    pod = make_job(1).start(0, "--peers", "none", env={"PYTHONPROFILEIMPORTTIME": "1"}).up()
    loaded = pod.log.count("import time:")

    assert pod.opens()
    assert "MUSTER_INTERFACE" in pod.get("/env?format=json").json
    pod.says("released")

    assert pod.log.count("import time:") == loaded > 0
