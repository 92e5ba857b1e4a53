"""A trainer that is watched, and looked at, behaves as it does alone."""

import os
import subprocess

import pytest

from tests.bench import hook as bench
from tests.rig.watched import HOOK

SCRIPTS = {
    "a write that blocks": """
import subprocess, sys
reader = subprocess.Popen("sleep 1; wc -c", shell=True, stdin=subprocess.PIPE, bufsize=0)
print(reader.stdin.write(bytes(1000000)), flush=True); reader.stdin.close(); reader.wait()
""",
    "signals": """
import ctypes, os, signal
print([signal.getsignal(n) for n in (signal.SIGURG, signal.SIGWINCH)])
for number in (signal.SIGURG, signal.SIGWINCH): signal.signal(number, lambda *_: print("woken"))
print(ctypes.CDLL(None).poll(None, 0, 1000))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.kill(os.getpid(), signal.SIGUSR1); print(signal.sigwait([signal.SIGUSR1]))
""",
    "what it can see": """
import faulthandler, os, sys, threading
print(sys.stdout.line_buffering, type(sys.stdout.buffer), os.environ.get("PYTHONUNBUFFERED"))
print(os.open(os.devnull, os.O_RDONLY), threading.active_count(), faulthandler.is_enabled())
print(sys.excepthook is sys.__excepthook__, os.sysconf("SC_OPEN_MAX"))
faulthandler.enable(); print(faulthandler.is_enabled())
""",
    "closed descriptors": """
import subprocess, sys
probe = "import os, sys; sys.exit(sum(os.path.exists('/dev/fd/%d' % n) for n in (0, 1)))"
print(subprocess.call(["sh", "-c", '"$0" -c "$1" <&- >&-', sys.executable, probe]))
""",
    "reused descriptors": """
import os, time
os.closerange(3, 1024)
files = [open("shard", "wb") for _ in range(600)]
time.sleep(1); print(os.path.getsize("shard"), all(os.fstat(each.fileno()) for each in files))
""",
    "forks": """
import os, subprocess, warnings
warnings.simplefilter("always")
if not os.fork(): os._exit(len(os.listdir("/proc/self/task")))
print(os.wait()[1], subprocess.call("true", preexec_fn=lambda: None))
""",
    "sys.exit": """
import pickle, sys
class Job: stop = sys.exit
assert pickle.loads(pickle.dumps(sys.exit)) is sys.exit
Job().stop(7)
""",
    "an exception": "def step(): raise KeyError(1)\nstep()",
    "a segfault": "import ctypes; print('before', flush=True); ctypes.string_at(0)",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_its_output_and_exit_code_are_those_of_its_twin(start, tmp_path, python, name):
    command = start(SCRIPTS[name], python)
    (tmp_path / "twin").mkdir()
    with (tmp_path / "twin/output").open("wb") as output:
        options = {"stdout": output, "stderr": output, "cwd": tmp_path / "twin"}
        twin = subprocess.Popen(command.popen.args, env={"PATH": os.environ["PATH"]}, **options)

    command.watch_until(lambda: command.popen.poll() is not None, question=1)

    assert (command.popen.returncode, command.ending()[1]) == (
        twin.wait(60),
        (tmp_path / "twin/output").read_text(),
    )


def test_plain_python_gets_no_thread_by_default(start):
    script = "import os; print(len(os.listdir('/proc/self/task')))"

    assert start(script, stall_after=None).ending()[1] == "1\n"


def test_the_images_own_sitecustomize_runs_and_stays_importable(start, tmp_path, python):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text(
        "import sys; NAME = 'theirs'; sys.excepthook = lambda *_: print('their hook')"
    )
    script = f"import sitecustomize, sys; print(sitecustomize.NAME, {HOOK!r} in sys.path); 1 / 0"

    cause, output = start(script, python, env={"PYTHONPATH": str(tmp_path / "own")}).ending()

    assert output == "theirs False\ntheir hook\n"
    assert cause.how == "ZeroDivisionError in <module> (train.py:1)"


def test_the_hook_is_silent_once_its_watcher_has_gone(start):
    script = """
import os, signal, sys
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
print('ready', flush=True); os.read(0, 1); sys.exit(3 * bool(os.fork()))
"""
    command = start(script).ready()
    command.stop_watching()

    command.popen.stdin.close()

    assert command.popen.wait(60) == 3
    assert command.output.read_text() == "ready\n"


def test_exits_and_forks_under_constant_sampling_crash_nothing(tmp_path, python):
    survived, answers = bench.exits_and_forks(python[0], 20, tmp_path)

    assert survived == (20, 20)
    assert answers > 20
