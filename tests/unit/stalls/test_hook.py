"""The hook and the watcher, on real Python processes."""

import os
import shutil
import signal
import sys
import time

import pytest

from sidecar.messages.stalls import Activity, Origin
from sidecar.wait_client.watcher import CommandWatcher
from tests.rig.watched import HOOK, WatchedCommand

OLDEST = shutil.which("python3.6")
PYTHONS = [
    sys.executable,
    pytest.param(OLDEST, marks=pytest.mark.system, id="3.6"),
    *os.environ.get("MUSTER_TEST_PYTHONS", "").split(),
]
STUCK_IN_C = """
import os
def read_batch():
    print("ready", flush=True); os.read(0, 1)
read_batch()
"""
ENDLESS_LOOP = """
def tokenize():
    print("ready", flush=True)
    while True:
        text = "a"
        text += "b"
tokenize()
"""
SPINS_IN_C = """
import itertools
def all_reduce():
    print("ready", flush=True); sum(itertools.repeat(0))
all_reduce()
"""


@pytest.fixture
def start(tmp_path):
    commands = []

    def start(script, *python, env=None):
        watcher = CommandWatcher(None, None)
        commands.append(WatchedCommand(watcher, script, tmp_path, python or [sys.executable], env))
        return commands[-1]

    yield start
    for command in commands:
        command.close()


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize(
    ("script", "activity", "place"),
    [
        (STUCK_IN_C, Activity.BUSY, "read_batch (train.py:4)"),
        (ENDLESS_LOOP, Activity.BUSY, "tokenize (train.py"),
        (SPINS_IN_C, Activity.WAITING, "all_reduce"),
    ],
    ids=["stuck in C", "endless loop", "spins in C"],
)
def test_it_gives_the_stack_of_a_hung_trainer(start, python, script, activity, place):
    (worker,) = start(script, python).ready().workers()

    assert worker.activity is activity
    assert worker.place.startswith(place)
    assert worker.stack[-1].startswith("<module> (train.py:")


def test_a_stopped_trainer_is_seen_to_be_stopped(start):
    command = start(STUCK_IN_C).ready()

    os.kill(command.popen.pid, signal.SIGSTOP)
    os.waitpid(command.popen.pid, os.WUNTRACED)

    assert [worker.activity for worker in command.workers()] == [Activity.STOPPED]


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize(
    "ending",
    [
        "step()",
        "sys.excepthook = lambda *_: None\nstep()",
        "try: step()\nexcept Exception: sys.exit(1)",
    ],
    ids=["uncaught", "its own excepthook", "caught and logged"],
)
def test_a_failure_has_its_type_and_place_but_not_its_message(start, python, ending):
    script = f"import json, sys\ndef step():\n    json.loads('hunter2')\n{ending}"

    cause, _ = start(script, python).ending()

    assert cause[:3] == ("JSONDecodeError in step (train.py:3)", Origin.OWN, 1)


def test_an_error_that_was_survived_is_not_the_cause_of_a_later_kill(start):
    script = """
import os, sys
try:
    try: int("x")
    except ValueError: sys.exit(2)
except SystemExit: os.kill(os.getpid(), 9)
"""

    assert start(script).ending()[0].how == "SIGKILL"


@pytest.mark.parametrize("python", PYTHONS)
def test_the_images_own_sitecustomize_runs_and_stays_importable(start, tmp_path, python):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text(
        "import sys; NAME = 'theirs'; sys.excepthook = lambda *_: print('their hook')"
    )
    script = f"import sitecustomize, sys; print(sitecustomize.NAME, {HOOK!r} in sys.path); 1 / 0"

    cause, output = start(script, python, env={"PYTHONPATH": str(tmp_path / "own")}).ending()

    assert output == "theirs False\ntheir hook\n"
    assert cause.how == "ZeroDivisionError in <module> (train.py:1)"


def test_a_trainer_that_ignores_the_environment_only_lacks_stacks(start):
    command = start(STUCK_IN_C, sys.executable, "-I").ready()

    assert [worker.activity for worker in command.workers()] == [Activity.UNKNOWN]
    assert command.popen.poll() is None


def test_a_trainer_that_reuses_the_hooks_descriptors_is_left_alone(start, tmp_path):
    script = """
import os
os.closerange(3, 64)
files = [open(f"shard-{n}", "wb") for n in range(8)]
print("ready", flush=True); os.read(0, 1)
"""
    command = start(script).ready()

    assert [worker.activity for worker in command.workers()] == [Activity.UNKNOWN]
    assert [shard.read_bytes() for shard in tmp_path.glob("shard-*")] == [b""] * 8


def test_a_trainer_that_waits_for_any_signal_is_not_woken(start):
    command = start("import signal; print('ready', flush=True); signal.pause()").ready()
    time.sleep(0.2)

    command.workers()

    assert command.popen.poll() is None


def test_the_hook_is_silent_once_its_watcher_has_gone(start):
    command = start("import os; print('ready', flush=True); os.read(0, 1); os._exit(os.fork() * 0)")
    command.ready().watcher.close()

    assert command.popen.communicate()[0] == ""
    assert command.popen.returncode == 0


def test_sys_exit_still_behaves_as_the_built_in_does(start):
    script = """
import pickle, sys
class Job: stop = sys.exit
assert pickle.loads(pickle.dumps(sys.exit)) is sys.exit
Job().stop(7)
"""

    cause, output = start(script).ending()

    assert (cause.how, output) == ("exit 7", "")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_parent_that_only_waits_is_represented_by_its_children(start, method):
    script = f"""
import multiprocessing, time
def all_reduce(): time.sleep(60)
def read_batch(): time.sleep(60)
def work(step, started): started.wait(); step()
if __name__ == "__main__":
    context = multiprocessing.get_context({method!r})
    started = context.Barrier(3)
    workers = [context.Process(target=work, args=(f, started)) for f in (all_reduce, read_batch)]
    for worker in workers: worker.start()
    started.wait(); time.sleep(0.1); print("ready", flush=True)
    for worker in workers: worker.join()
"""

    workers = start(script).ready().workers()

    assert sorted(worker.place for worker in workers) == ["all_reduce", "read_batch (train.py:4)"]
