"""Which silent jobs are called stalled, with real sidecars and a trainer that loads quickly."""

import os
import signal
import sys
import time

import pytest

from tests.api.scenes import metric, probe
from tests.rig.job import eventually
from tests.rig.supervised import Supervised, running

pytestmark = pytest.mark.faults

STALL_AFTER = 2
# It does `step` until the file `hang` appears.
TRAINER = """
import os, sys, time
directory, rank = sys.argv[1], int(os.environ["NODE_RANK"])
def read_batch():
    time.sleep(600)
def all_reduce():
    time.sleep(600)
open(f"{{directory}}/started-{{rank}}", "w").close()
while not os.path.exists(f"{{directory}}/hang"):
    {step}
    time.sleep(0.1)
read_batch() if rank == 1 else all_reduce()
"""
WRITES = "rank or open(f'{directory}/checkpoint', 'wb').write(bytes(1 << 18))"
TOUCHES = "open(f'{directory}/progress', 'w').close()"


def training(job, step, *options, python=(sys.executable,)):
    (job.directory / "train.py").write_text(TRAINER.format(step=step))
    command = [*python, job.directory / "train.py", job.directory]
    pods = Supervised(job, "--stall-after", STALL_AFTER, *options, script=command).start_all()
    eventually(lambda: len(list(job.directory.glob("started-*"))) == job.size, 60)
    return pods


def await_stall(pods):
    (pods.job.directory / "hang").touch()
    return eventually(lambda: pods.sidecars[0].get("/peers").json["stall"], 40)


def assert_only_the_hang_is_reported(pods):
    time.sleep(3 * STALL_AFTER)
    assert metric(pods.sidecars[0], "muster_job_stalls_total") == 0
    assert_only_rank_1_is_elsewhere(await_stall(pods))


def assert_only_rank_1_is_elsewhere(stall):
    """Plain Python has no counters, so nobody is blamed."""
    assert (stall["cause"], stall["ranks"]) == ("odd_stack", [])
    assert stall["what"].endswith("only rank 1 on node gpu-1 is in read_batch (train.py:5)")


@pytest.mark.parametrize(
    "step",
    ["print('step')", "rank == 2 and print('step')", WRITES],
    ids=["buffered prints", "one rank logs for all", "a long checkpoint"],
)
def test_a_healthy_job_is_not_stalled(make_job, step):
    assert_only_the_hang_is_reported(training(make_job(3), step))


def test_a_progress_file_takes_the_place_of_output(make_job):
    job = make_job(3)

    pods = training(job, TOUCHES, "--progress-file", job.directory / "progress")

    assert_only_the_hang_is_reported(pods)
    assert pods.sidecars[2].says("no change to the progress file for ")


@pytest.mark.parametrize("logger", [0, 2])
@pytest.mark.parametrize("fault", ["frozen", "restarting"])
def test_a_rank_whose_sidecar_is_away_is_not_taken_for_quiet(make_job, fault, logger):
    pods = training(make_job(3), f"rank == {logger} and print('step')")

    pods.sidecars[logger].signal(signal.SIGSTOP if fault == "frozen" else signal.SIGKILL)
    time.sleep(3 * STALL_AFTER)
    pods.sidecars[logger].signal(signal.SIGCONT)
    if fault == "restarting":
        pods.start_sidecar(logger)
    pods.sidecars[logger].up()

    assert_only_the_hang_is_reported(pods)
    assert metric(pods.sidecars[0], "muster_job_stalls_total") == 1


def test_a_stall_shows_everywhere_and_stops_nobody(make_job):
    pods = training(make_job(3), "print('step')", "--restarts", 1)
    leader, finding = pods.sidecars[0], "rank 1 on node gpu-1 is in read_batch (train.py:5)"

    await_stall(pods)

    assert pods.sidecars[2].says(f"2 ranks are in all_reduce (train.py:7), and only {finding}")
    assert finding in leader.log
    assert metric(leader, "muster_job_stall_suspect", "peer", "peer_node") == {}
    status = pods.job.muster("status", "--stacks", "--url", pods.sidecars[2].url)
    assert status.exit_code() == 0
    assert "ranks 0,2: in all_reduce (train.py:7)\n    all_reduce (train.py:7)" in status.log
    code, event = probe(leader)
    assert code == 300
    assert event.startswith("Stall 1: no output for ")
    assert finding in event
    assert leader.get("/peers").json["failures"] == []


def test_without_a_hook_a_stall_is_found_and_nobody_is_named(make_job):
    pods = training(make_job(3), "print('step', flush=True)", python=[sys.executable, "-I"])

    stall = await_stall(pods)

    assert (stall["ranks"], stall["what"]) == (
        [],
        "3 ranks give no stack, because Python runs with -I",
    )


def test_a_stopped_trainer_that_is_not_python_is_named(make_job):
    pods = running(make_job(3), "--stall-after", STALL_AFTER)

    pods.signal(2, signal.SIGSTOP)

    assert pods.sidecars[0].says("rank 2 on node gpu-2 is stopped", 60)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
def test_a_trainer_with_a_read_only_root_still_gives_its_stack(make_job):
    script = 'mount --bind "$2" "$2" && mount -o remount,bind,ro / && exec "$0" "$@"'
    python = ["unshare", "--mount", "sh", "-c", script, sys.executable]

    pods = training(make_job(3), "print('step')", python=python)

    assert_only_rank_1_is_elsewhere(await_stall(pods))
