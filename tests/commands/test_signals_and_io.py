"""Each signal reaches the command once, and nothing that we write can stop us."""

import contextlib
import fcntl
import os
import pty
import signal
import subprocess
import sys

import psutil
import pytest

from tests.rig.job import MUSTER, eventually, get
from tests.rig.supervised import is_alive

# One byte for each signal. A handler would merge two that come together.
COUNTER = """
import os, signal, sys, time
out = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK)
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
signal.signal(signal.SIGUSR2, lambda *_: sys.exit(0))
signal.set_wakeup_fd(out)
os.write(out, b"-")
while True:
    time.sleep(1)
"""


def alone(job, *command):
    return [*MUSTER, "run", "--peers", "none", "--listen", f"127.0.0.1:{job.port}", *command]


@contextlib.contextmanager
def started(command, env, **options):
    with subprocess.Popen(list(map(str, command)), env=env, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("on_terminal", [False, True], ids=["no terminal", "terminal"])
def test_each_signal_arrives_once_however_it_is_sent(make_job, tmp_path, on_terminal):
    job, log = make_job(1), tmp_path / "signals"
    keyboard, terminal = pty.openpty()
    session = ["setsid", "--ctty"] if on_terminal else ["setsid"]
    command = [*session, *alone(job, "--", sys.executable, "-c", COUNTER, log)]
    expected = b"-"

    with started(command, job.env, stdin=terminal) as run:
        sends = [
            (lambda: os.kill(run.pid, signal.SIGINT), signal.SIGINT),
            (lambda: os.killpg(run.pid, signal.SIGTERM), signal.SIGTERM),
            *[(lambda: os.write(keyboard, b"\x03"), signal.SIGINT)] * on_terminal,
            (lambda: os.kill(run.pid, signal.SIGUSR2), signal.SIGUSR2),
        ]
        for send, number in sends:
            eventually(lambda expected=expected: len(log.read_bytes()) >= len(expected))
            send()
            expected += bytes([number])

        assert run.wait(20) == 0
    assert log.read_bytes() == expected
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(("send", "heard"), [(os.killpg, True), (os.kill, False)])
def test_a_signal_for_the_group_reaches_the_commands_children_too(make_job, send, heard):
    job = make_job(1)
    trainer = "trap 'echo checkpointed; exit' INT; echo training; sleep 2 & wait"
    run = job.run(alone(job, "--", "bash", "-c", 'trap "exit 7" INT; bash -c "$0"', trainer))
    eventually(lambda: "training" in run.log)

    send(run.popen.pid, signal.SIGINT)

    assert run.exit_code() == 7
    assert ("checkpointed" in run.log) == heard


def test_the_tree_does_not_outlive_a_run_that_is_killed(make_job):
    job = make_job(1)
    script = "(setsid sh -c 'echo stray $$; exec sleep 600' &); exec sleep 600"
    run = job.run(alone(job, "--", "sh", "-c", script))
    stray = int(eventually(lambda: run.log.partition("stray ")[2]).split()[0])
    tree = [each.pid for each in psutil.Process(run.popen.pid).children(recursive=True)]

    run.kill()

    assert stray in tree
    assert eventually(lambda: not any(map(is_alive, tree)))


def test_without_restarts_what_a_command_leaves_running_is_left(make_job):
    job = make_job(1)
    run = job.run(alone(job, "--", "sh", "-c", "sleep 30 & echo daemon $!"))
    assert run.exit_code() == 0
    daemon = int(run.log.partition("daemon ")[2].split()[0])

    assert is_alive(daemon)
    os.kill(daemon, signal.SIGKILL)


@pytest.mark.system
@pytest.mark.parametrize(("subcommand", "code"), [("run", 143), ("serve", 0)])
def test_a_containers_first_process_heeds_sigterm_while_it_loads(make_job, subcommand, code):
    job = make_job(2)
    job.env["PYTHONPROFILEIMPORTTIME"] = "1"
    wrapper = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    pod = job.start(0, command=subcommand, wrapper=wrapper)
    eventually(lambda: "click" in pod.log)

    psutil.Process(pod.popen.pid).children()[0].terminate()

    assert pod.exit_code() == code


@contextlib.contextmanager
def full_pipe():
    unread, pipe = os.pipe()
    os.write(pipe, bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
    yield pipe
    os.close(unread)
    os.close(pipe)


def test_a_full_stderr_stops_neither_health_checks_nor_the_deadline(make_job):
    job = make_job(2)
    group = ["--peers", "job-{0..1}.svc", "--rank", 0, "--listen", f"127.0.0.1:{job.port}"]

    with full_pipe() as pipe, started([*MUSTER, "serve", *group], job.env, stderr=pipe) as serve:
        assert eventually(lambda: get("127.0.0.1", job.port, "/healthz")).status == 200
        wait = [*MUSTER, "wait", "--url", f"127.0.0.1:{job.port}", "--timeout", 1]
        with started(wait, job.env, stderr=pipe) as waiter:
            assert waiter.wait(20) == 124
        serve.terminate()
        assert serve.wait(20) == 0


def test_a_state_directory_that_hangs_or_is_locked_stops_nothing(make_job):
    """Opening a FIFO blocks, as any file does on a dead disk."""
    job = make_job(2)
    state = job.state_dir(0)
    state.mkdir()
    os.mkfifo(state / ".state.json.new")
    lock = os.open(state, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    pod = job.start(0, "--state-dir", state).up()

    assert job.muster("wait", "--state-dir", state, "--timeout", 0.5).exit_code() == 124
    job.start(1)

    assert pod.opens()
    assert "cannot write state.json" in pod.log
    assert pod.terminate() == 0
    os.close(lock)


def test_a_second_pod_on_the_same_state_directory_is_refused(make_job):
    job = make_job(2)
    job.start(0, "--state-dir", job.state_dir(0)).up()

    second = job.start(1, "--state-dir", job.state_dir(0))

    assert (second.exit_code(), second.log.count("\n")) == (2, 1)
    assert "another sidecar is using" in second.log
