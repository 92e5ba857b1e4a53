"""The hook's safety under stack requests, and its cost: `python -m tests.bench.hook PYTHON...`"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from sidecar.wait_client.stacks import StackRequest
from sidecar.wait_client.watcher import CommandWatcher
from tests.rig.watched import HOOK, WatchedCommand

# Calls in and out of C are where a frame is half built, and where `faulthandler` alone crashes.
STEP = """
import hashlib, json, sys, threading, time
def numbers(count):
    for number in range(count): yield number
class Layer:
    def __call__(self, depth): return self(depth - 1) + 1 if depth else 0
def descend(depth): return descend(depth - 1) + 1 if depth else 0
def step():
    sorted(range(50), key=lambda x: -x); json.dumps([1] * 9)
    assert sum(numbers(50)) + Layer()(30) + descend(50) == 1305
"""
BUSY = f"""{STEP}
sys.setswitchinterval(0.0005)
def work(pauses):
    for count in range(1 << 60):
        step()
        if pauses and count % 4000 == 0: hashlib.pbkdf2_hmac("sha256", b"a", b"b", 400000)
for _ in range(3): threading.Thread(target=work, args=(False,), daemon=True).start()
print("ready", flush=True)
work(True)
"""
# It reports the CPU time of each batch of steps that it is told to take.
TIMED = f"""{STEP}
print("ready", flush=True)
for _ in sys.stdin:
    began = time.process_time()
    for _ in range(500): step()
    print(time.process_time() - began, flush=True)
"""


def requests(python, count, directory):
    """How many requests were answered, how many of those were forced, and whether it lives."""
    command = WatchedCommand(CommandWatcher(None, None), BUSY, directory, [python]).ready()
    (trainer,), answered, forced = command.watcher._trainers.living, 0, 0
    for _ in range(count):
        request = StackRequest(trainer)
        while (frames := request.result()) is None:
            time.sleep(0.0003)
        answered, forced = answered + bool(frames), forced + request._is_forced
    is_alive = command.popen.poll() is None
    command.close()
    return answered, forced, is_alive


def start_cost(python, directory):
    """In CPU time, with no cached bytecode, as on the read-only volume of a pod."""
    watcher = CommandWatcher(None, None)
    for name in ("sitecustomize.py", "_muster_hook.py"):
        (directory / name).write_bytes((Path(HOOK) / name).read_bytes())

    def start(env):
        usage = os.wait4(os.posix_spawn(python, [python, "-B", "-c", "pass"], env), 0)[2]
        return usage.ru_utime + usage.ru_stime

    hooked = watcher.environment({}, str(directory))
    return median(start(hooked) - start({}) for _ in range(41))


def step_cost(python, directory):
    """Pairs of fresh processes take turns, so that the machine's noise falls on both alike."""
    ratios = []
    for _ in range(12):
        watchers = [CommandWatcher(None, None) for _ in range(2)]
        watchers[1].environment = lambda *_: {}
        pair = [WatchedCommand(each, TIMED, directory, [python]).ready() for each in watchers]

        def batch(command):
            print(file=command.popen.stdin, flush=True)
            return float(command.popen.stdout.readline())

        ratios.append(median(batch(pair[0]) / batch(pair[1]) for _ in range(15)))
        for command in pair:
            command.close()
    return median(ratios) - 1, min(ratios) - 1, max(ratios) - 1


def main(pythons):
    count, is_safe = int(os.environ.get("REQUESTS", "10000")), True
    for python in pythons:
        with tempfile.TemporaryDirectory() as name:
            print(subprocess.check_output([python, "-V"], text=True).strip(), flush=True)
            answered, forced, is_alive = requests(python, count, Path(name))
            fate = "it lives" if is_alive else "IT CRASHED"
            print(f"  {answered} of {count} requests answered, {forced} by force; {fate}")
            steps = "{:+.1%} (pairs from {:+.1%} to {:+.1%})".format(*step_cost(python, Path(name)))
            print(f"  a step: {steps}; a start: {start_cost(python, Path(name)) * 1000:+.1f} ms")
            is_safe &= is_alive
    return 0 if is_safe else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or [sys.executable]))
