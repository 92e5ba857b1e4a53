"""Promise 3: a gate never closes, and a replacement waits until the group is whole again."""

import pytest


def start(job, rank, *args, generation=0, **options):
    host, state = job.address(rank, generation), job.state_dir(rank, generation)
    return job.start(rank, "--state-dir", state, *args, host=host, **options)


@pytest.fixture
def job(make_job):
    return make_job(3)


@pytest.fixture
def pods(job):
    pods = [start(job, rank) for rank in range(3)]
    assert all(pod.opens() for pod in pods)
    return pods


def test_through_the_loss_of_every_peer(pods):
    pods[0].kill()
    pods[2].kill()

    pods[1].says("1/3 present")

    assert pods[1].get("/ready").status == 200
    assert pods[1].get("/ready?live=true").status == 503


@pytest.mark.parametrize("rank", [0, 1])
def test_through_a_restart_of_the_sidecar_with_nobody_left(job, pods, rank):
    before = pods[rank].get("/env").text
    for pod in pods:
        pod.kill()

    again = start(job, rank).up()

    assert again.get("/ready").status == 200
    assert again.get("/env").text == before


@pytest.mark.parametrize("rank", [0, 2])
def test_a_replacement_at_a_new_address_is_released_and_announced(job, pods, rank):
    pods[rank].kill()

    replacement = start(job, rank, generation=1)

    assert replacement.opens()
    assert pods[1].get("/ready?live=true&wait=20").status == 200
    addresses = pods[1].get("/env?format=json").json["MUSTER_PEER_ADDRESSES"].split(",")
    assert addresses[rank] == job.address(rank, 1)
    assert replacement.get("/env?format=json").json["MASTER_ADDR"] == addresses[0]


@pytest.mark.faults
def test_a_replacement_takes_over_from_a_pod_that_is_still_terminating(job, pods):
    (job.state_dir(2) / "leaving").touch()
    pods[0].sees(2, "leaving")

    assert start(job, 2, generation=1).opens()
    assert pods[2].running


def test_a_replacement_is_not_released_after_a_rank_has_finished(job, pods):
    assert pods[2].terminate() == 0
    pods[1].kill()

    replacement = start(job, 1, generation=1)

    replacement.says("2/3 present; rank 2")
    assert replacement.stays_shut()


def test_the_state_of_another_pod_or_run_or_a_run_command_opens_nothing(job, pods):
    for pod in pods:
        pod.kill()

    others = [
        start(job, 0, env={"MUSTER_POD_UID": "another"}),
        start(job, 1, "--run-id", "second"),
        start(job, 2, "--", "true", command="run"),
    ]

    assert all(pod.stays_shut() for pod in others)
