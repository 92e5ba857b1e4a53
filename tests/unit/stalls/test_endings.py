"""Why a real Python process failed, and whether that is a failure of the job."""

import pytest

from sidecar.messages.stalls import Origin
from sidecar.messages.states import FailureCause
from sidecar.messages.waiter import Error, Process, Watched
from sidecar.stalls import endings

RAISES = "def step(): raise KeyError\nstep()"
# JAX's own record of a process that has joined, without the cost of loading JAX.
JOINS = """import sys, types; sys.modules["jax._src.distributed"] = types.SimpleNamespace(\
global_state=types.SimpleNamespace(client=1, process_id=0, num_processes=2))
"""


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

    assert cause[:3] == ("JSONDecodeError in step (train.py:3)", Origin.OWN, FailureCause.EXCEPTION)


@pytest.mark.parametrize("shell", ['exec "$@"', '"$@"; exit $?', '"$@" | cat'])
def test_a_segfault_has_its_signal_and_place(start, python, shell):
    script = "import ctypes\ndef decode(): ctypes.string_at(0)\ndecode()"

    cause, _ = start(script, python, shell=shell).ending()

    assert cause[:3] == ("SIGSEGV in decode (train.py:2)", Origin.OWN, FailureCause.SIGNAL)


@pytest.mark.parametrize("after", ["time.sleep(60)", "child.join(); os.kill(os.getpid(), 9)"])
def test_a_segfault_in_a_child_is_named_whatever_its_parent_does(start, after):
    script = f"""
import ctypes, multiprocessing, os, time
def schedule(): ctypes.string_at(0)
child = multiprocessing.get_context("fork").Process(target=schedule)
child.start(); child.join(); print("ready", flush=True); {after}
"""
    command = start(script).ready()

    how = command.look().workers[0].place if "sleep" in after else command.ending()[0].how

    assert how == "SIGSEGV in schedule (train.py:3)"


def test_a_segfault_in_a_servers_child_is_a_failure_while_the_server_lives(start):
    script = f"""
import ctypes, multiprocessing, os, time
def schedule():
    {JOINS}    print('ready', flush=True); os.read(0, 1); ctypes.string_at(0)
multiprocessing.get_context("fork").Process(target=schedule).start(); time.sleep(60)
"""
    command = start(script, stall_after=2).ready()
    command.watch_until(lambda: command.look().joined)

    command.popen.stdin.close()
    command.watch_until(command.watcher.raised)

    assert command.look().workers[0].place == "SIGSEGV in schedule (train.py:5)"


@pytest.mark.parametrize(
    "message",
    [
        "[1] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d store",
        "DEADLINE_EXCEEDED: Barrier timed out. Id: Shutdown",
        "DEADLINE_EXCEEDED: GetKeyValue() timed out with key: cpu:gloo/0 and duration: 5m",
        "Connection closed by peer [10.0.0.1]:4211",
    ],
)
def test_an_error_about_another_rank_is_an_echo(start, message):
    assert start(f"raise RuntimeError({message!r})").ending()[0].origin.is_echo


@pytest.mark.parametrize(
    ("script", "origin"),
    [("import sys; sys.exit(3)", Origin.BARE), ("raise SystemExit(3)", Origin.DOUBTFUL)],
)
def test_an_exit_that_may_hide_an_echo_is_doubtful(start, script, origin):
    assert start(script).ending()[0][:2] == ("exit 3", origin)


@pytest.mark.parametrize(
    ("culprit", "how"),
    [("sys.exit(42)", "exit 42, worker 0"), ("os.kill(os.getpid(), 9)", "SIGKILL, worker 0")],
    ids=["it is slow to end", "the watcher is slow to see it"],
)
def test_a_worker_that_leaves_is_named_before_the_sibling_that_echoes_it(start, culprit, how):
    script = f"""{JOINS}
import os, time
if sys.argv[1] == "culprit":
    class Slow:
        def __del__(self, sleep=time.sleep): sleep(1)
    slow = Slow()
    time.sleep(1); print("ready", flush=True); time.sleep(0.3)
    open("gone", "w").close(); {culprit}
while not os.path.exists("gone"): time.sleep(0.01)
time.sleep(0.1); raise RuntimeError("Connection closed by peer")
"""
    shell = '"$@" victim & "$@" culprit; code=$?; wait; exit $code'
    command = start(script, stall_after=1, shell=shell).ready()
    command.popen.wait(60)

    assert command.ending()[0].how.startswith(how)


@pytest.mark.parametrize(("waited", "origin"), [(600, Origin.TIMEOUT), (0, Origin.BLIND)])
def test_neither_an_aborted_waiter_nor_the_sibling_that_its_launcher_ends_is_blamed(waited, origin):
    facts = {"role": "worker", "parent": 1, "has_framework": True, "waited": waited}
    aborted = Process(2, **facts, error=Error("crashed", "SIGABRT", 5), ended_at=5, status=-6)
    ended = Process(3, **facts, left_at=5.1, ended_at=5.1, status=-15)

    assert endings.explain(1, Watched(processes=(aborted, ended)), ())[:2] == ("SIGABRT", origin)


def test_an_exit_blames_nobody_if_the_script_dropped_the_hook(start):
    shell = 'export PYTHONPATH=/app; "$@"'
    command = start("print('ready', flush=True); input()", shell=shell).ready()
    command.watch_for(1)

    cause, _ = command.ending()

    assert not cause.origin.names_a_rank
    assert cause.how == "exit 1; its error is unknown, because the script replaces PYTHONPATH"


def test_an_error_that_was_survived_is_not_the_cause_of_a_later_kill(start):
    script = """
import os, sys
try:
    try: int("x")
    except ValueError: sys.exit(2)
except SystemExit: os.kill(os.getpid(), 9)
"""

    assert start(script).ending()[0].how == "SIGKILL"


@pytest.mark.parametrize(
    ("shell", "helper"),
    [('"$1" monitor.py & wait; "$@"', ""), ('"$@"', "os.system(sys.executable + ' monitor.py')")],
    ids=["of the script", "of the trainer"],
)
def test_a_helper_that_died_earlier_is_not_the_cause(start, tmp_path, shell, helper):
    (tmp_path / "monitor.py").write_text("import missing")
    script = f"import os, sys, time\n{helper}\ntime.sleep(2.2); sys.exit(3)"

    assert start(script, shell=shell).ending()[0].how == "exit 3"


@pytest.mark.parametrize(
    ("shell", "script", "has_failed"),
    [
        ('"$@" | cat', RAISES, True),
        ('"$@"; echo done', JOINS + RAISES, True),
        ('"$@" || "$1" next.py', JOINS + RAISES, False),
        ('"$@"; "$1" -c "import missing" || true', "pass", False),
        ('"$@" & wait', JOINS + RAISES, False),
        ('"$@"', "raise KeyboardInterrupt", False),
        (
            '"$@"',
            "import sys\ntry: 1 / 0\nexcept Exception: sys.excepthook(*sys.exc_info())",
            False,
        ),
    ],
    ids=["a pipe", "a last step", "a retry", "a probe", "a server", "an interrupt", "only printed"],
)
def test_an_exception_is_a_failure_unless_the_script_deals_with_it(
    start, tmp_path, shell, script, has_failed
):
    (tmp_path / "next.py").touch()
    command = start(script, shell=shell)

    command.ending()

    assert bool(command.watcher.raised(has_command_ended=True)) == has_failed


def test_a_search_that_goes_on_to_its_next_trial_has_not_failed(start, tmp_path):
    (tmp_path / "first.py").write_text(JOINS + RAISES)
    (tmp_path / "second.py").write_text("print('ready', flush=True); input()")
    script = """
import subprocess, sys
for trial in "first.py", "second.py": subprocess.run([sys.executable, trial])
"""

    assert start(script).ready().watcher.raised() is None


def test_a_step_that_failed_long_ago_does_not_explain_a_later_exit(start):
    command = start(RAISES, stall_after=None, shell='"$@"; echo ready; read _; exit 1').ready()

    command.watch_until(lambda: not command.watcher._trainers.by_pid)

    assert command.ending()[0].how == "exit 1"


@pytest.mark.parametrize("hook", ["", "sys.excepthook = print"], ids=["ours", "its own hook"])
def test_an_exception_is_a_failure_while_its_process_waits_at_exit(start, hook):
    script = f"import atexit, sys, time; atexit.register(time.sleep, 60); {hook}\n{RAISES}"
    command = start(script, stall_after=2)

    _, lingers = command.watch_until(command.watcher.raised)

    assert lingers
    assert command.seen().processes[0].error.type == "KeyError"


ENDS_THE_REST_LATE = """
import subprocess, sys, time
culprit, victim = (subprocess.Popen([*sys.argv[1:], role]) for role in ("culprit", "victim"))
victim.wait()
culprit.terminate()
culprit.wait()
sys.exit(1)
"""
CLEANS_UP_SLOWLY = """
import atexit, os, sys, time
if sys.argv[1] == "culprit":
    try:
        raise FloatingPointError
    finally:
        open("cleaning", "w").close()
        time.sleep(60)
while not os.path.exists("cleaning"):
    time.sleep(0.01)
atexit.register(time.sleep, 2)
raise RuntimeError("Connection closed by peer")
"""


def test_an_exception_in_its_clean_up_is_named_though_the_victim_is_slow_to_exit(start, tmp_path):
    (tmp_path / "torchrun").write_text(ENDS_THE_REST_LATE)

    ending, _ = start(CLEANS_UP_SLOWLY, stall_after=3, shell='exec "$1" torchrun "$@"').ending()

    assert ending.how.startswith("FloatingPointError")
