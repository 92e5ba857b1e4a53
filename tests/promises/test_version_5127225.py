"""The earliest release, from this repository's history, beside this one."""

import sys

import pytest

from tests.rig.history import extract
from tests.rig.job import eventually

COMMIT = "5127225"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return extract(COMMIT, tmp_path_factory.mktemp("release"))


def start_old(job, release, rank, *args):
    pod = job.start(rank, *args, wrapper=["env", "--chdir", release], env={"PYTHONPATH": release})
    assert "phase" not in pod.up().get("/peers").json
    return pod


@pytest.mark.parametrize("old_ranks", [(0,), (1, 2)], ids=["old leader", "old members"])
def test_a_mixed_group_is_released_and_hears_goodbyes(make_job, release, old_ranks):
    job = make_job(4)
    pods = [
        start_old(job, release, rank)
        if rank in old_ranks
        else job.start(rank, "--preflight", "strict")
        for rank in range(4)
    ]

    assert all(pod.opens() for pod in pods)
    assert all(pod.says("4/4 present; released") for pod in pods)
    assert len({pod.get("/env?format=json").json["MUSTER_PEER_ADDRESSES"] for pod in pods}) == 1
    assert pods[2].terminate() == 0
    assert all(pods[rank].sees(2, "leaving") for rank in (0, 1, 3))


def test_each_releases_client_works_with_the_others_sidecar(make_job, release):
    job = make_job(2)
    start_old(job, release, 0, "--state-dir", job.state_dir(0), "--needs-waiter")
    job.start(1, "--state-dir", job.state_dir(1), "--needs-waiter").up()

    def wait(client_of, rank, *options):
        client = [sys.executable, "-IS", job.state_dir(client_of) / "muster-wait.py", *options]
        script = "echo rank $NODE_RANK"
        return job.run([*client, "--state-dir", job.state_dir(rank), "--", "sh", "-c", script])

    waiters = [wait(1, 0, "--supervise"), wait(0, 1)]

    assert [waiter.exit_code() for waiter in waiters] == [0, 0]
    assert all(f"rank {rank}\n" in waiter.log for rank, waiter in enumerate(waiters))


def test_its_state_directories_open_whole(make_job, release):
    job = make_job(2)
    old = [start_old(job, release, rank, "--state-dir", job.state_dir(rank)) for rank in (0, 1)]
    assert all(pod.opens() for pod in old)
    before = [(pod.get("/env").text, pod.get("/ready").json["incarnation"]) for pod in old]
    for pod in old:
        pod.kill()

    for rank in (0, 1):
        new = job.start(rank, "--state-dir", job.state_dir(rank)).up()
        assert (new.get("/env").text, new.get("/ready").json["incarnation"]) == before[rank]

    assert new.get("/ready?live=true&wait=20").status == 200


def test_under_restarts_its_sidecar_and_its_client_are_named(make_job, release):
    job = make_job(2)
    leader = job.start(0, "--restarts", 1, "--state-dir", job.state_dir(0)).up()
    start_old(job, release, 1)

    job.run([sys.executable, release / "sidecar/wait_client.py", "--state-dir", job.state_dir(0)])

    def problems():
        return " ".join(each["what"] for each in leader.get("/peers").json["problems"])

    assert eventually(lambda: "rank 0 has a waiter that has not connected" in problems())
    assert eventually(lambda: "rank 1 has a version of Muster that lacks --restarts" in problems())
