"""Muster's own trouble never ends a trainer, starts a rank alone or leaves a process behind."""

import collections
import re
import subprocess
import sys
import time

import psutil
import pytest

from tests.rig.cgroups import cgroup, inside
from tests.rig.job import MUSTER, eventually
from tests.rig.supervised import is_alive, running

pytestmark = pytest.mark.faults

USES_EVERY_PID = """
import subprocess, time
children = []
try:
    while len(children) < 100:
        children.append(subprocess.Popen(["sleep", "600"]))
except OSError:
    print("no pid is left", flush=True)
    time.sleep(3)
for child in children:
    child.kill()
    child.wait()
"""


def test_a_trainer_that_uses_up_the_pods_processes_finishes(make_job):
    job = make_job(1)
    options = ["--state-dir", job.state_dir(0), "--restarts", 1, "--stall-after", 1]
    options += ["--progress-file", job.directory / "progress"]
    with cgroup("pids") as pod:
        (pod / "pids.max").write_text("20")
        sidecar = job.start(0, *options, wrapper=inside(pod)).up()
        wait = [*MUSTER, "wait", "--state-dir", job.state_dir(0)]

        waiter = job.run([*inside(pod), *wait, "--", sys.executable, "-c", USES_EVERY_PID])
        eventually(lambda: "no pid is left" in waiter.log)
        assert sidecar.get("/ready").status == 200
        sidecar.kill()  # The supervisor now tries to reconnect.

        assert waiter.exit_code() == 0


@pytest.mark.parametrize("closed", ["2>&-", ">&- 2>&-", "<&- >&- 2>&-"])
def test_with_its_streams_closed_it_returns_the_commands_exit_code(make_job, closed):
    job = make_job(1)
    run = [*MUSTER, "run", "--peers", "none", "--listen", f"127.0.0.1:{job.port}"]
    line = ["sh", "-c", f'exec "$@" {closed}', "sh", *run, "--", "sh", "-c", "exit 7"]

    assert subprocess.run(line, env=job.env, timeout=60).returncode == 7


@pytest.mark.parametrize("rank", [0, 1])
def test_a_state_that_could_not_be_updated_starts_no_rank_alone(make_job, rank):
    pods = running(make_job(2), "--restarts", 5)
    (pods.state_dir(rank) / ".state.json.new").mkdir()  # Every write now fails.
    pods.end(1 - rank, 1)
    pods.await_attempt(1)

    pods.sidecars[rank].kill()
    pods.start_sidecar(rank)

    assert pods.sidecars[rank].up().get("/ready?live=true&wait=40", 50).status == 200
    time.sleep(1)
    eventually(lambda: set(collections.Counter(s.attempt for s in pods.starts()).values()) == {2})
    assert all(is_alive(start.pid) for start in pods.starts()[-2:])


def test_a_process_that_cannot_be_killed_is_named_and_the_deadline_applies(make_job):
    with cgroup("freezer") as freezer:
        pods = running(make_job(2), "--restarts", 1, "--stop-grace", 0.2, waiter=["--timeout", 6])
        (pid,) = (start.pid for start in pods.starts() if start.rank == 1)
        (freezer / "cgroup.procs").write_text(str(pid))
        (freezer / "freezer.state").write_text("FROZEN")

        pods.end(0, 1)

        assert [waiter.exit_code() for waiter in pods.waiters.values()] == [124, 124]
        for rank in range(2):
            assert "rank 0 on node gpu-0 failed first" in pods.message(rank)
            assert re.search(rf"process {pid} \(sh\) .*cannot be killed", pods.message(rank))


def test_a_trainer_that_runs_out_of_memory_is_said_to(make_job):
    job = make_job(1)
    sidecar = job.start(0, "--state-dir", job.state_dir(0), "--restarts", 0).up()
    with cgroup("memory") as container:
        (container / "memory.limit_in_bytes").write_text("100M")
        (container / "memory.swappiness").write_text("0")
        wait = [*MUSTER, "wait", "--state-dir", job.state_dir(0)]

        waiter = job.run([*inside(container), *wait, "--", sys.executable, "-c", "b'x' * 2**29"])

        assert waiter.exit_code() == 137
    assert sidecar.says("failed first (out of memory)")


def test_an_oom_that_kills_the_waiter_too_is_named(make_job):
    """That is the rule with cgroup v2. Here the kernel is only made to prefer the waiter."""
    job = make_job(1)
    sidecar = job.start(0, "--state-dir", job.state_dir(0), "--restarts", 1).up()
    trainer = """echo 1000 >/proc/$PPID/oom_score_adj; exec "$0" -c "b'x' * 2**29\""""
    with cgroup("memory") as container:
        (container / "memory.limit_in_bytes").write_text("100M")
        (container / "memory.swappiness").write_text("0")
        wait = [*MUSTER, "wait", "--state-dir", job.state_dir(0)]

        waiter = job.run([*inside(container), *wait, "--", "sh", "-c", trainer, sys.executable])

        assert waiter.exit_code() == 137
    assert sidecar.says("failed first (killed, probably out of memory)")


def test_long_agree_commands_that_differ_only_in_the_middle_are_two_commands(make_job):
    padding = "x" * 150
    options = [each for n in "12" for each in ("--agree", f": {padding}; echo {n}; : {padding}")]

    pods = running(make_job(2), *options)

    assert pods.sidecars[0].get("/peers").json["problems"] == []


@pytest.mark.parametrize("hangs", ["sleep 611 | cat", "timeout 600 sleep 611"])
def test_a_check_that_times_out_leaves_nothing_beside_the_trainer(make_job, hangs):
    job = make_job(1)
    check = f"[ -e {job.directory}/tried ] || {{ touch {job.directory}/tried; {hangs}; }}"

    pods = running(job, "--check", check, "--check-timeout", 1, "--restarts", 1)

    left = psutil.Process(pods.waiters[0].popen.pid).children(recursive=True)
    assert "no end within 1s" in pods.waiters[0].log
    assert [each for each in left if each.status() == "zombie" or "611" in each.cmdline()] == []
