"""Twin runs of a container's first process: bare, and behind the wrapper that only watches."""

import os
import pty
import py_compile
import signal
import subprocess
import sys

import psutil
import pytest

from tests.rig.job import eventually

pytestmark = pytest.mark.system

CONTAINER = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "setsid"]
SAVES = """
import signal, sys, time
def save(*_):
    time.sleep(0.5)
    sys.exit(print("saved") or 9)
signal.signal(signal.SIGTERM, save)
print("ready", flush=True)
time.sleep(60)
"""
# Each is a shell's script, and the signal that the container gets once it has printed "ready".
CASES = {
    "an exit code": ("echo out; echo error >&2; exit 7", None),
    "its environment": ("env | grep -v '^MUSTER_\\|^PYTHONPATH=' | sort", None),
    "a process that is left behind": ("sleep 60 & echo done", None),
    "kill 0 at the end": ("sleep 60 & echo done; kill 0", None),
    "a checkpoint on SIGTERM": ('exec "$0" -c "$1"', signal.SIGTERM),
    "SIGTERM with no handler": ("echo ready; sleep 1; echo finished", signal.SIGTERM),
    "SIGUSR1 with no handler": ("echo ready; sleep 1; echo finished", signal.SIGUSR1),
    "a trap that leaves a child": (
        "trap 'exit 5' TERM; (trap '' TERM; echo ready; sleep 60) & wait",
        signal.SIGTERM,
    ),
}


def wrapper(job, *options):
    job.start(0, "--state-dir", job.state_dir(0), *options).opens()
    # Compiled, as the image provides it.
    compiled = py_compile.compile(job.state_dir(0) / "muster-wait.py", job.directory / "wait.pyc")
    client = [sys.executable, "-IS", compiled, "--state-dir", job.state_dir(0), "--after-init"]
    return [*client, *["--no-launch-env"] * (not options), "--"]


def run(job, command, number=None):
    container = job.run([*CONTAINER, *command], {"LC_CTYPE": "C", "PYTHONDONTWRITEBYTECODE": "1"})
    if number:
        eventually(lambda: "ready" in container.log)
        psutil.Process(container.popen.pid).children()[0].send_signal(number)
    lines = container.log.splitlines() if container.exit_code() is not None else []
    return container.exit_code(), [line for line in lines if not line.startswith("muster: ")]


@pytest.mark.parametrize("case", CASES)
def test_the_output_and_the_exit_code_are_the_same(make_job, case):
    job, (script, number) = make_job(1), CASES[case]
    command = ["sh", "-c", script, sys.executable, SAVES]

    assert run(job, [*wrapper(job), *command], number) == run(job, command, number)


def test_a_healthy_command_has_no_line_of_ours_and_25_mib_of_us_beside_it(make_job):
    job = make_job(1)
    container = job.run([*CONTAINER, *wrapper(job), "sh", "-c", "echo ready; exec sleep 60"])
    eventually(lambda: "ready" in container.log)

    tree = psutil.Process(container.popen.pid).children(recursive=True)
    front, *forks = [each.memory_full_info() for each in tree if each.name() != "sleep"]

    assert container.log == "ready\n"
    assert front.rss + sum(each.uss for each in forks) < 25 << 20


def test_a_deleted_pod_finishes_the_write_that_it_would_have_without_restarts(make_job, tmp_path):
    job = make_job(1)
    script = f"exec 3>{tmp_path}/model.pt; echo ready; sleep 1; echo saved; exec sleep 60 3>&-"

    ending = run(job, [*wrapper(job, "--restarts", 1), "sh", "-c", script], signal.SIGTERM)

    assert ending == (143, ["ready", "saved"])


@pytest.mark.parametrize(("script", "code"), [("true; kill 0", 0), ("false || kill 0", 143)])
def test_under_restarts_only_a_final_kill_0_is_a_success(make_job, script, code):
    job = make_job(1)

    assert run(job, [*wrapper(job, "--restarts", 0), "sh", "-c", script]) == (code, [])


@pytest.mark.parametrize("options", [(), ("--restarts", 0)], ids=["watched", "restarts"])
def test_on_a_terminal_a_script_has_it_and_may_signal_its_own_group(make_job, options):
    job, (keyboard, terminal) = make_job(1), pty.openpty()
    script = 'trap "" TERM; read line </dev/tty; kill -TERM "$line"; sleep 0.3; test -t 1'
    command = [*CONTAINER, "--ctty", *wrapper(job, *options), "sh", "-c", script]
    os.write(keyboard, b"0\n")

    ended = subprocess.run(
        list(map(str, command)), stdin=terminal, stdout=terminal, env=job.env, timeout=30
    )

    assert ended.returncode == 0
    os.close(keyboard)
    os.close(terminal)
