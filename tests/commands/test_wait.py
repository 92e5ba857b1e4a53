import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from sidecar.messages.order import LINK_VERSION, News, Order, order_to_json
from tests.rig.impostor import Impostor, answers, stays_silent
from tests.rig.job import eventually, free_port


def gated(job, rank, *args):
    return job.start(rank, "--state-dir", job.state_dir(rank), "--needs-waiter", *args)


def waiter(job, rank, *args, env=None):
    return job.muster("wait", "--state-dir", job.state_dir(rank), *args, env=env)


def test_it_survives_a_sidecar_that_is_not_up_yet_and_one_that_restarts(make_job):
    job = make_job(2)
    waiting = waiter(job, 1, "--url", f"{job.address(1)}:{job.port}", "--", "echo", "trained")
    eventually(lambda: "is `muster serve` running?" in waiting.log)
    first = gated(job, 1)
    eventually(lambda: "1/2 present" in waiting.log)
    first.kill()

    gated(job, 1)
    job.start(0)

    assert waiting.exit_code() == 0
    assert "trained" in waiting.log


def test_after_a_timeout_the_command_does_not_run_and_the_pod_stops_counting(make_job, tmp_path):
    job = make_job(2)
    member = gated(job, 1).up()

    late = waiter(job, 1, "--timeout", 0.5, "--", "touch", tmp_path / "ran")
    assert late.exit_code() == 124
    leader = job.start(0)

    leader.says("rank 1 has no `muster wait` running")
    assert leader.stays_shut()
    assert not (tmp_path / "ran").exists()
    assert waiter(job, 1).exit_code() == 0
    assert member.opens()


@pytest.mark.parametrize("flags", [(), ("--supervise",)])
@pytest.mark.parametrize("is_terminated", [False, True])
def test_its_lock_has_gone_by_the_time_it_hangs_up(make_job, tmp_path, flags, is_terminated):
    """Or the sidecar would take the lock for another waiter's, and go on counting the pod."""
    order = order_to_json(Order(news=News(failure="heard"))) | {"version": LINK_VERSION}
    directory = os.open(tmp_path, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"/proc/self/fd/{directory}/muster.sock")
        listener.listen()
        listener.settimeout(20)
        arguments = "--state-dir", tmp_path, "--timeout", 0 if is_terminated else 0.5, *flags
        waiting = make_job(2).muster("wait", *arguments, "--", "true")
        with listener.accept()[0] as line, line.makefile("rb") as said:
            line.settimeout(20)
            said.readline()
            with contextlib.suppress(BrokenPipeError):
                line.sendall(json.dumps(order).encode() + b"\n")
            if is_terminated:
                eventually(lambda: "heard" in waiting.log)
                with pytest.raises(BlockingIOError):
                    fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
                waiting.terminate()
            with contextlib.suppress(ConnectionResetError):
                said.read()
            fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(directory)

    assert waiting.exit_code() == (143 if is_terminated else 124)


def test_a_waiter_of_another_release_is_told_so(make_job, tmp_path):
    job = make_job(1)
    pod, client = gated(job, 0).up(), tmp_path / "client.py"
    source = (job.state_dir(0) / "muster-wait.py").read_text()
    client.write_text(source.replace(f"LINK_VERSION = {LINK_VERSION}", "LINK_VERSION = 99"))

    waiting = job.run([sys.executable, client, "--state-dir", job.state_dir(0), "--timeout", 0])

    assert eventually(lambda: "the sidecar is of another release" in waiting.log)
    assert pod.log.count("a waiter is of another release") == 1
    assert waiting.running


@pytest.mark.faults
def test_the_termination_message_keeps_the_first_cause_when_others_give_up(make_job):
    job = make_job(3)
    leader, _ = gated(job, 0).up(), gated(job, 1).up()
    other = waiter(job, 1)
    last = waiter(job, 0, "--timeout", 6)
    eventually(lambda: "2/3 present" in last.log)

    other.terminate()

    assert last.exit_code() == 124
    first, second = (job.directory / "termination-log").read_text().splitlines()
    assert first.startswith("2/3 present; rank 2 has no DNS record")
    assert second.startswith("now: 1/3 present")
    assert leader.running


def test_it_rejects_the_200_of_another_jobs_sidecar_on_the_same_port(make_job):
    job = make_job(1)
    first = job.start(0, "--state-dir", job.state_dir(0))
    assert first.opens()

    second = job.start(0, "--state-dir", job.state_dir(0, 1))
    assert second.exit_code() == 2
    waiting = job.muster(
        "wait", "--url", first.url, "--state-dir", job.state_dir(0, 1), "--timeout", 1
    )

    assert waiting.exit_code() == 124
    assert "is in use" in second.log
    assert "another pod's" in waiting.log


@pytest.mark.parametrize("behave", [answers(b"OK"), answers(b"{}"), stays_silent], ids=range(3))
def test_it_believes_nothing_but_a_sidecar(make_job, behave):
    port = free_port()

    with Impostor("127.0.0.1", port, behave):
        waiting = make_job(1).muster("wait", "--url", f"127.0.0.1:{port}", "--timeout", 0.3)

        assert waiting.exit_code() == 124


def test_live_also_needs_the_group_whole_now(make_job):
    job = make_job(2)
    leader, member = job.start_all()
    assert job.muster("wait", "--url", leader.url, "--live").exit_code(60) == 0

    member.kill()
    leader.sees(1, "refused")

    assert job.muster("wait", "--url", leader.url).exit_code() == 0
    assert job.muster("wait", "--url", leader.url, "--live", "--timeout", 0.5).exit_code() == 124


def test_the_command_inherits_nothing_of_pythons(make_job):
    job = make_job(1)
    pod = job.start(0)
    script = "grep SigIgn /proc/$$/status; echo ctype=$LC_CTYPE.; exit 7"

    waiting = job.muster("wait", "--url", pod.url, "--", "sh", "-c", script)

    assert waiting.exit_code(60) == 7
    ignored = int(waiting.log.split("SigIgn:")[1].split()[0], 16)
    assert not ignored & (1 << signal.SIGPIPE - 1)
    assert "ctype=." in waiting.log


def test_a_command_that_cannot_run_has_the_shells_exit_codes(make_job, tmp_path):
    job = make_job(1)
    pod = job.start(0)

    codes = [
        job.muster("wait", "--url", pod.url, "--", program).exit_code(60)
        for program in ("no-such-trainer", tmp_path)
    ]

    assert codes == [127, 126]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--timeout", "soon"], "--timeout: 'soon' is not a number of seconds"),
        (["--timeout", "nan"], "--timeout: 'nan' is not a number of seconds"),
        (["--url", "https://localhost"], "--url: 'https://localhost' is not a sidecar's address"),
        (["--url", "a..b"], "--url: 'a..b' is not a sidecar's address"),
        (["python", "train.py"], "'python' is not an option; a command goes after --"),
    ],
)
def test_bad_usage_is_one_line(make_job, arguments, message):
    waiting = make_job(1).muster("wait", *arguments)

    assert waiting.exit_code() == 2
    assert waiting.log.startswith(f"muster: {message}")
    assert waiting.log.count("\n") == 1


@pytest.mark.parametrize(
    "python",
    [sys.executable, pytest.param("python3.6", marks=pytest.mark.system)],
    ids=["ours", "3.6"],
)
def test_the_copy_in_the_state_directory_needs_only_a_bare_python(make_job, python):
    if not shutil.which(python) or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip(f"{python} is not installed")
    job = make_job(2)
    gated(job, 1).up()
    client = [python, "-I", "-S", job.state_dir(1) / "muster-wait.py"]
    assert job.run([*client, "--timeout", 0.2]).exit_code() == 124

    trainer = job.run([*client, "--", "sh", "-c", "echo $NODE_RANK of $NNODES"])
    job.start(0)

    assert trainer.exit_code(60) == 0
    assert "1 of 2" in trainer.log


def test_on_timeout_start_runs_the_command_while_ready_stays_503(make_job):
    job = make_job(2)
    pod = gated(job, 0).up()

    waiting = waiter(job, 0, "--timeout", 0.5, "--on-timeout", "start", "--", "echo", "trained")

    assert waiting.exit_code() == 0
    assert waiting.log.endswith("trained\n")
    assert "not released within 0.5s; starting anyway\nmuster: 1/2 present" in waiting.log
    assert pod.get("/ready").status == 503
    assert not (job.directory / "termination-log").exists()
