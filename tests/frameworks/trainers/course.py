"""What happens to a test's trainer on its way: faults on request, and quiet but healthy phases.

Every trainer here imports this first. These variables steer it:

- `TRAINING_DIR` is a directory that all pods share. The file `fault-<worker>` in it names a fault
  for that worker. A stuck worker goes on when the pipe `fifo` is opened.
- `TRAINING_STEPS` is the number of steps. By default the training has no end.
- `TRAINING_PHASES` lists quiet phases, and each lasts for `TRAINING_QUIET` seconds.
- `TRAINING_LIKE_NCCL` adds the collectives of `like_nccl.py` to each step.
"""

import atexit
import ctypes
import gc
import hashlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

DIRECTORY = Path(os.environ["TRAINING_DIR"])
STEPS = int(os.environ.get("TRAINING_STEPS", 100_000))
PHASES = os.environ.get("TRAINING_PHASES", "").split(",")
QUIET = float(os.environ.get("TRAINING_QUIET", 0))
IS_LIKE_NCCL = bool(os.environ.get("TRAINING_LIKE_NCCL"))

# Busy phases use a tenth of a core. That is cheap, and harder to tell from a hang than a whole one.
_COMPILER = """
import sys, time
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    start = time.process_time()
    while time.process_time() < start + 0.01:
        pass
    time.sleep(0.09)
"""


def take_fault(worker, *kinds):
    path = DIRECTORY / f"fault-{worker}"
    try:
        kind = path.read_text()
    except FileNotFoundError:
        return None
    if kind not in kinds:
        return None
    path.unlink()
    return kind


def check_loss():
    raise FloatingPointError("the token is hunter2")


def decode_image():
    ctypes.string_at(0)


def read_shard():
    with open(DIRECTORY / "fifo") as shard:
        shard.read()


def before_sample(worker):
    """This runs in a loader's process."""
    fault = take_fault(worker, "dead loader", "stuck loader")
    if fault == "dead loader":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "stuck loader":
        read_shard()


def before_step(worker, step, forward, odd_collective):
    """`forward` runs the model on this worker alone, and no other calls `odd_collective`."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    note(f"step-{worker}", f"{os.environ.get('MUSTER_ATTEMPT', 0)} {step}")
    time.sleep(0.1)
    fault = take_fault(worker, "exception", "segfault", "kill", "stuck rank", "mismatch")
    if fault == "exception":
        check_loss()
    elif fault == "segfault":
        decode_image()
    elif fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "stuck rank":
        read_shard()
    elif fault == "mismatch":
        odd_collective()
    _be_quiet(worker, step, forward)


def _be_quiet(worker, step, forward):
    """In each phase but the silent steps, one worker works and the others wait for it."""
    if step == 1 and worker == 1 and "compilation" in PHASES:
        subprocess.run([sys.executable, "-c", _COMPILER, str(QUIET)], check=True)
    elif step == 2 and worker == 0 and "evaluation" in PHASES:
        evaluate(forward)
    elif step == 3 and worker == 0 and "checkpoint" in PHASES:
        write_slowly(DIRECTORY / "weights", QUIET)
    elif step >= 4 and "silent steps" in PHASES:
        time.sleep(QUIET / (STEPS - 4))


def evaluate(forward):
    end = time.monotonic() + QUIET
    while time.monotonic() < end:
        start = time.process_time()
        while time.process_time() < start + 0.01:
            forward()
        time.sleep(0.09)


def write_slowly(path, seconds):
    """As to slow storage, at 640 KiB a second."""
    end = time.monotonic() + seconds
    with open(path, "wb", buffering=0) as file:
        while time.monotonic() < end:
            file.write(bytes(1 << 16))
            time.sleep(0.1)


def note(name, text):
    draft = DIRECTORY / f".{name}"
    draft.write_text(text)
    draft.replace(DIRECTORY / name)


def finish(worker, weights):
    """The first worker of each pod prints a digest, which is the same in every run."""
    if os.environ.get("LOCAL_RANK", "0") == "0":
        print("weights", hashlib.sha256(repr(weights).encode()).hexdigest())
    if worker == 0 and "exit" in PHASES:
        atexit.register(time.sleep, QUIET)  # An experiment tracker waits for its upload like this.


# The collector would take a quarter of the time of the imports. The first step turns it on again.
gc.disable()
if "imports" in PHASES and os.environ["NODE_RANK"] == "1":
    time.sleep(QUIET)  # This pod reads its packages from slow storage.
