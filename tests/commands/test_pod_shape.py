"""An init container waits, and then a wrapper watches the command."""

import socket

import pytest

from tests.rig.job import eventually, free_port, get
from tests.rig.supervised import Supervised, running

pytestmark = pytest.mark.faults

WATCH_ONLY = ["--after-init", "--no-launch-env"]


def through_the_gate(pods, *ranks):
    for rank in ranks:
        pods.generations[rank] = pods.generations.get(rank, -1) + 1
        pods.start_sidecar(rank)
    inits = [pods.job.muster("wait", "--state-dir", pods.state_dir(rank)) for rank in ranks]
    assert [init.exit_code() for init in inits] == [0] * len(ranks)
    return pods


def test_a_crash_is_named_and_the_restarted_container_is_not_held(make_job):
    job = make_job(3)
    pods = Supervised(job, script='echo "ran ${NODE_RANK:-bare}"; exit 3', waiter=WATCH_ONLY)
    through_the_gate(pods, 0, 1, 2).sidecars[2].kill()

    for _ in range(2):
        pods.start_waiter(1)
        assert pods.waiters[1].exit_code() == 3
        assert pods.waiters[1].log.startswith("ran bare\n")

    assert pods.sidecars[0].says("rank 1 on node gpu-1 failed first (exit 3)")


def test_a_group_restarts_in_place_though_one_wrapper_comes_late(make_job):
    pods = through_the_gate(Supervised(make_job(2), "--restarts", 2, waiter=["--after-init"]), 0, 1)
    pods.start_waiter(0)
    eventually(pods.starts)
    pods.signal(0, 9)
    eventually(lambda: pods.starts(1))

    pods.start_waiter(1)
    pods.await_attempt(1)
    pods.end(1, 1)

    pods.await_attempt(2)


def test_with_no_wrapper_a_replaced_pod_still_passes_the_gate(make_job):
    pods = through_the_gate(Supervised(make_job(3), "--restarts", 1), 0, 1, 2)

    for rank in (1, 0):
        pods.sidecars[rank].terminate()
        through_the_gate(pods, rank)


@pytest.mark.parametrize("has_sidecar", [False, True])
def test_the_wrapper_adds_no_second_deadline(make_job, has_sidecar):
    job = make_job(2)
    if has_sidecar:
        job.start(0, "--state-dir", job.state_dir(0), "--restarts", 1).up()
    wait = ["wait", "--state-dir", job.state_dir(0), "--url", f"127.0.0.1:{job.port}"]
    assert job.muster(*wait, "--timeout", 1, "--on-timeout", "start").exit_code() == 0
    flags = ["--after-init", "--on-timeout", "start"] if has_sidecar else WATCH_ONLY

    wrapper = job.muster(*wait, *flags, "--", "sh", "-c", "echo trained; exit 3")

    assert wrapper.exit_code() == 3
    assert "trained" in wrapper.log


def test_liveness_probes_pass_only_while_the_command_is_held(make_job):
    job, port = make_job(2), free_port()
    pods = running(job, "--restarts", 1, waiter=["--answer-probe", f"{port}/healthz"])

    def exec_probe():
        return job.muster("wait", "--state-dir", pods.state_dir(0), "--probe", "--", "false")

    assert exec_probe().exit_code() == 1
    pods.evict(1)
    assert eventually(lambda: get("127.0.0.1", port, "/healthz")).status == 200
    assert get("127.0.0.1", port, "/generate").status == 503
    assert exec_probe().exit_code() == 0
    pods.start(1)

    pods.await_attempt(1)
    assert exec_probe().exit_code() == 1
    with socket.socket() as trainers:
        trainers.bind(("127.0.0.1", port))
