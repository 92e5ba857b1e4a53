"""However a command is stopped, it can save its work, and its pod exits as the workload needs."""

import signal
import sys
import time

import pytest

from tests.rig.job import eventually
from tests.rig.supervised import TRAINER, Supervised, is_alive, running

pytestmark = pytest.mark.faults

# `saver.py DIRECTORY SECONDS`. Like a real trainer, it needs its loader to save.
SAVER = """
import os, signal, subprocess, sys, time
directory, name = sys.argv[1], "{NODE_RANK}-{MUSTER_ATTEMPT}".format_map(os.environ)
loader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

def save(*_):
    print("saving", flush=True)
    time.sleep(float(sys.argv[2]))
    loader.stdin.write(b"x")
    assert loader.stdout.read(1) == b"x"
    print("saved", flush=True)
    open(f"{directory}/saved-{name}", "w").close()
    sys.exit(0)

for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
    signal.signal(number, save)
open(f"{directory}/started-{name}", "w").close()
time.sleep(600)
"""
WAYS_TO_RUN = {
    "directly": 'exec "$@"',
    "behind bash": '"$@"; echo done',
    "through tee": '"$@" 2>&1 | tee /dev/null',
}


def savers(job, *options, how="directly", seconds=0.7, waiter=()):
    (job.directory / "saver.py").write_text(SAVER)
    saver = [sys.executable, job.directory / "saver.py", job.directory, seconds]
    command = ["bash", "-c", WAYS_TO_RUN[how], "bash", *saver]
    pods = Supervised(job, *options, script=command, waiter=waiter).start_all()
    await_savers(job, attempt=0)
    return pods


def await_savers(job, attempt):
    eventually(lambda: len(list(job.directory.glob(f"started-*-{attempt}"))) == job.size, 60)


def saved(job):
    return sorted(path.name.removeprefix("saved-") for path in job.directory.glob("saved-*"))


@pytest.mark.parametrize("how", WAYS_TO_RUN)
def test_when_one_pod_is_evicted_every_rank_saves(make_job, how):
    job = make_job(3)
    pods = savers(job, "--restarts", 1, how=how)

    assert pods.evict(1).exit_code() == 143
    pods.start(1)

    await_savers(job, attempt=1)
    assert saved(job) == ["0-0", "1-0", "2-0"]


@pytest.mark.parametrize("how", WAYS_TO_RUN)
def test_on_a_deleted_pod_a_checkpoint_may_outlast_the_stop_grace(make_job, how):
    job = make_job(1)
    pods = savers(job, "--restarts", 1, "--stop-grace", 0.2, how=how, seconds=2)

    assert pods.evict(0).exit_code() == 143

    assert saved(job) == ["0-0"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR1, signal.SIGTERM])
def test_a_deleted_pod_exits_143_though_its_trainer_saves_and_exits_0(make_job, number):
    job = make_job(2)
    pods = savers(job, "--restarts", 1)

    assert pods.evict(1, number).exit_code() == 143

    assert "1-0" in saved(job)


def test_a_pod_that_failed_and_is_held_by_its_check_exits_143_when_deleted(make_job):
    job = make_job(2)
    pods = running(job, "--restarts", 3, "--check", f"test ! -e {job.directory}/exit-1")
    pods.end(1, 1)
    pods.sidecars[0].says("not passed --check")

    assert pods.evict(1).exit_code() == 143


def test_the_deadline_does_not_run_while_a_peer_uses_its_stop_grace(make_job):
    job = make_job(2)
    pods = savers(job, "--restarts", 1, "--stop-grace", 30, seconds=8, waiter=["--timeout", 6])

    pods.waiters[0].kill()
    pods.start_waiter(0)

    await_savers(job, attempt=1)
    assert saved(job) == ["1-0"]


def test_a_kill_at_the_end_of_the_grace_is_logged(make_job):
    deaf = '[ "$NODE_RANK" = 1 ] && trap "" TERM\n'
    pods = running(make_job(2), "--restarts", 1, "--stop-grace", 0.3, script=deaf + TRAINER)

    pods.end(0, 1)

    pods.await_attempt(1)
    assert "which did not end within --stop-grace 0.3" in pods.waiters[1].log


def test_evictions_spend_no_restarts(make_job):
    pods = running(make_job(2), "--restarts", 1)

    for attempt, rank in enumerate([1, 0, 1], 1):
        assert pods.evict(rank).exit_code() == 143
        pods.start(rank)
        pods.await_attempt(attempt)

    assert pods.sidecars[0].says("restarted without spending a restart (0 of 1 used)")


def test_after_giving_up_new_containers_get_a_new_budget(make_job):
    pods = running(make_job(2), "--restarts", 1)
    for attempt in range(2):
        pods.await_attempt(attempt)
        pods.end(1, 7)
    assert [waiter.exit_code() for waiter in pods.waiters.values()] == [125, 7]

    for rank in range(2):
        pods.start_waiter(rank)
    pods.await_attempt(2)
    pods.end(1, 7)

    pods.await_attempt(3)
    assert all(is_alive(start.pid) for start in pods.starts(3))


def test_a_rank_that_finishes_while_its_sidecar_is_down_stops_nobody(make_job):
    pods = running(make_job(2), "--restarts", 1)
    pods.sidecars[1].kill()
    pods.end(1, 0)
    assert pods.waiters[1].exit_code() == 0

    pods.start_sidecar(1)
    pods.sidecars[0].says("its exit was not seen")
    time.sleep(1)

    pods.end(0, 0)
    assert pods.waiters[0].exit_code() == 0


@pytest.mark.parametrize("finisher", [0, 1])
def test_a_replacement_after_any_rank_has_finished_stops_the_rest(make_job, finisher):
    pods = running(make_job(3), "--restarts", 3)
    pods.end(finisher, 0)
    assert pods.waiters[finisher].exit_code() == 0
    pods.sidecars[1 - finisher].says(f"rank {finisher} has finished")
    pods.sidecars[finisher].terminate()

    pods.lose(2)
    pods.start(2)

    assert [pods.waiters[rank].exit_code() for rank in (1 - finisher, 2)] == [125, 125]
    assert pods.message(2).endswith("gave up: another rank has already finished")
