"""A stop leaves a rank no worse off than the crash alone would, and nothing is held for ever."""

import shutil
import sys

import pytest

from tests.rig.job import eventually
from tests.rig.supervised import Supervised, is_alive, running

pytestmark = pytest.mark.faults

# `worker.py DIRECTORY`. In the first attempt, rank 1 crashes once rank 0 has called `at_work`.
PRELUDE = """
import os, subprocess, sys, time
os.chdir(sys.argv[1])
def at_work():
    open("at-work", "w").close()
if os.environ["MUSTER_ATTEMPT"] != "0":
    sys.exit(0)
while os.environ["NODE_RANK"] == "1":
    time.sleep(0.02)
    if os.path.exists("at-work"):
        os._exit(1)
"""
FINISH = "\nopen('done', 'w').close()\ntime.sleep(600)\n"
WORK = {
    "one slow file": """
with open("model.pt", "wb") as file:
    at_work()
    time.sleep(3)
    file.write(b"weights")
""",
    "many files": """
for shard in range(6):
    with open(f"shard-{shard}", "wb") as file:
        file.write(bytes(1 << 18))
    at_work()
    time.sleep(0.5)
""",
    "a save that has no file open": """
import torch
def save_checkpoint():
    at_work()
    time.sleep(2)
    open("done", "w").close()
save_checkpoint()
""",
    "a build": """
at_work() if (build := subprocess.Popen(["./ninja", "3"])) else None
build.wait()
""",
}
IDLE = {
    "a framework": "import torch\nat_work()\ntime.sleep(600)",
    "a busy loop": "at_work()\nwhile True: pass",
    "logs": """
logs = [open(name, mode) for name, mode in [("train.log", "w"), ("loss.csv", "w"), ("notes", "a")]]
at_work()
while True:
    for log in [*logs, sys.stdout]:
        print("loss 0.1", file=log, flush=True)
    time.sleep(0.02)
""",
}


def workers(job, script, *options):
    shutil.copy(shutil.which("sleep"), job.directory / "ninja")
    (job.directory / "torch.py").touch()  # The hook answers in a process that has a framework.
    (job.directory / "worker.py").write_text(PRELUDE + script)
    command = [sys.executable, job.directory / "worker.py", job.directory]
    return Supervised(job, "--restarts", 1, *options, script=command).start_all()


def exit_codes(pods):
    return [waiter.exit_code() for waiter in pods.waiters.values()]


@pytest.mark.parametrize("work", WORK)
def test_a_rank_finishes_its_work_before_it_is_stopped(make_job, work):
    job = make_job(2)

    pods = workers(job, WORK[work] + FINISH, "--stop-grace", 600)

    assert exit_codes(pods) == [0, 0]
    assert (job.directory / "done").exists()


@pytest.mark.parametrize("script", IDLE)
def test_a_rank_that_is_not_at_such_work_is_not_waited_for(make_job, script):
    assert exit_codes(workers(make_job(2), IDLE[script], "--stop-grace", 600)) == [0, 0]


@pytest.mark.parametrize(
    ("shell", "grace"), [("{} | cat", 600), ("{}; sleep 600", 0.5)], ids=["exit 0", "no exit"]
)
def test_an_exception_is_a_failure_whatever_the_command_does_next(make_job, shell, grace):
    job = make_job(1)
    (job.directory / "torch.py").touch()
    stuck = "atexit.register(time.sleep, 600)" * (grace < 1)
    (job.directory / "train.py").write_text(f"import atexit, time, torch\n{stuck}\n{{}}['key']")
    script = shell.format(f"{sys.executable} {job.directory}/train.py 2>/dev/null")
    pods = Supervised(job, "--restarts", 0, "--stop-grace", grace, script=script)

    assert exit_codes(pods.start_all()) == [1]
    assert "KeyError" in pods.message(0)


def test_the_lock_of_a_build_that_outlasts_the_grace_is_removed(make_job):
    job = make_job(2)
    build = 'os.open("lock", os.O_CREAT | os.O_EXCL)\nat_work()\nsubprocess.run(["./ninja", "600"])'

    assert exit_codes(workers(job, build, "--stop-grace", 0.5)) == [0, 0]
    assert not (job.directory / "lock").exists()


@pytest.mark.parametrize(("grace", "told"), [(120.5, "121"), (5, "its own")])
def test_torchrun_is_told_of_a_grace_that_is_longer_than_its_own(make_job, grace, told):
    script = 'echo "grace: ${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-its own}."'
    pods = Supervised(make_job(1), "--restarts", 1, "--stop-grace", grace, script=script)

    assert exit_codes(pods.start_all()) == [0]
    assert f"grace: {told}." in pods.waiters[0].log


@pytest.mark.parametrize("rank", [0, 1])
def test_a_server_that_exits_0_runs_again_when_its_container_does(make_job, rank):
    pods = running(make_job(2), "--restarts", 1, "--stop-grace", 0.5)
    pods.end(rank, 0)
    assert pods.waiters[rank].exit_code() == 0

    pods.start_waiter(rank)

    pods.await_attempt(1)
    assert pods.sidecars[0].says(f"rank {rank} on node gpu-{rank} failed first (exit 0)")


@pytest.mark.parametrize("script", ["exec {}", "{} & wait"], ids=["itself", "its child"])
def test_a_run_that_is_cancelled_ends_what_outlasts_a_grace_that_was_given(make_job, script):
    deaf = """sh -c 'trap "" TERM; echo "deaf $$."; exec sleep 600'"""
    command = ["--stop-grace", 0.5, "--", "sh", "-c", script.format(deaf)]
    run = make_job(1).start(0, *command, command="run")
    pid = int(eventually(lambda: run.log.partition("deaf ")[2].partition(".")[0]))

    assert run.terminate() == 143
    assert eventually(lambda: not is_alive(pid))


def test_a_message_that_the_trainer_leaves_is_kept(make_job):
    script = 'printf \'{"loss": 1}\' >"$MUSTER_TERMINATION_LOG"; exit 3'
    pods = Supervised(make_job(1), "--restarts", 0, script=script).start_all()

    assert exit_codes(pods) == [3]
    assert pods.message(0) == '{"loss": 1}'
