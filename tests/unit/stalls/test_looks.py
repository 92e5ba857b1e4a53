"""Where a real Python process is seen to be, and whether it is seen to make progress."""

import os
import signal
import sys
import time

import pytest

from sidecar.messages.stalls import Activity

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
DEEP = """
import copy, os
class Batch:
    def __reduce__(self): return os.read, (0, 1)
def read_batch(batch=Batch()):
    for _ in range(30): batch = [batch]
    print("ready", flush=True); copy.deepcopy(batch)
read_batch()
"""
AT_EXIT = "import atexit\n" + STUCK_IN_C.lstrip().replace(
    "\nread_batch()", "\natexit.register(read_batch)"
)
WITH_NO_CHECKPOINT = STUCK_IN_C.replace(
    "\nread_batch()", "\ntry: open('checkpoint')\nexcept FileNotFoundError: read_batch()"
)


@pytest.mark.parametrize(
    ("script", "place"),
    [
        (STUCK_IN_C, "read_batch (train.py:4)"),
        (ENDLESS_LOOP, "tokenize (train.py"),
        (DEEP, "read_batch (train.py:7)"),
        (AT_EXIT, "read_batch (train.py:4)"),
        (WITH_NO_CHECKPOINT, "read_batch (train.py:4)"),
    ],
    ids=["stuck in C", "endless loop", "deep in a library", "at its exit", "in an except"],
)
def test_the_place_is_the_trainers_own_innermost_frame(start, python, script, place):
    (worker,) = start(script, python).ready().look().workers

    assert worker.activity is Activity.BUSY
    assert worker.place.startswith(place)


def test_a_trainer_that_is_an_installed_package_has_its_own_place(start, tmp_path):
    package = tmp_path / "site-packages/trainer"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(
        STUCK_IN_C.replace("\nread_batch()", "\ndef main(): read_batch()")
    )

    command = start("import trainer; trainer.main()", env={"PYTHONPATH": str(package.parent)})

    assert command.ready().look().workers[0].place == "read_batch (trainer/__init__.py:4)"


@pytest.mark.parametrize("handler", ["finally: close()", "except KeyError: close(); raise"])
def test_an_exception_is_seen_while_its_clean_up_blocks(start, handler):
    script = f"""
import os
def step(): raise KeyError
def close(): print("ready", flush=True); os.read(0, 1)
try: step()
{handler}
"""
    (worker,) = start(script).ready().look().workers

    assert (worker.activity, worker.place) == (Activity.FAILED, "KeyError in step (train.py:3)")


def test_a_trainer_that_waits_in_a_native_exit_handler_is_said_to(start):
    script = """
import atexit, os
atexit.register(os.read, 0, 1); atexit.register(print, "ready", flush=True)
"""

    assert start(script).ready().look().workers[0].place == "an exit handler (native code)"


def test_a_stopped_trainer_is_seen_to_be_stopped(start):
    command = start(STUCK_IN_C).ready()

    os.kill(command.popen.pid, signal.SIGSTOP)
    os.waitpid(command.popen.pid, os.WUNTRACED)

    assert [worker.activity for worker in command.look().workers] == [Activity.STOPPED]


def test_a_trainer_that_holds_the_gil_gives_no_stack_and_goes_on(start):
    script = "import ctypes; print('ready', flush=True); ctypes.PyDLL(None).getchar()"
    command = start(script).ready()

    assert [worker.activity for worker in command.look().workers] == [Activity.UNKNOWN]
    assert command.ending()[1] == "ready\n"


def test_helpers_and_probes_are_not_workers(start):
    shell = '"$1" -c "import missing" 2>/dev/null; "$1" -c "import time; time.sleep(60)" & "$@"'

    workers = start(STUCK_IN_C, shell=shell).ready().look().workers

    assert [worker.place for worker in workers] == ["read_batch (train.py:4)"]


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

    workers = start(script).ready().look().workers

    assert sorted(each.place for each in workers) == [
        "all_reduce (train.py:3)",
        "read_batch (train.py:4)",
    ]


HOLDS_OUTPUT = (
    '"$1" -c "import subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True)" "$@"'
)


@pytest.mark.parametrize(
    "shell",
    ['exec "$@"', '"$@" >log 2>&1', '"$@" >/dev/null', HOLDS_OUTPUT],
    ids=["buffered", "to a file", "to nowhere", "held by a wrapper"],
)
def test_output_is_progress_wherever_it_goes(start, tmp_path, shell):
    script = """
import os, time
while not os.path.exists("hang"): print("step"); time.sleep(0.05)
time.sleep(60)
"""
    command, began = start(script, stall_after=1.5, shell=shell), time.monotonic()

    command.watch_until(lambda: command.seen().quiet_since or time.monotonic() > began + 2.5)
    assert command.seen().quiet_since is None
    (tmp_path / "hang").touch()

    assert command.watch_until(lambda: command.seen().quiet_since) > began + 2


def test_a_script_that_drops_the_hook_is_said_to(start):
    command = start(STUCK_IN_C, [sys.executable], shell='export PYTHONPATH=/app; "$@"').ready()
    command.watch_for(1)

    assert command.look().workers[0].place == "the script replaces PYTHONPATH"
