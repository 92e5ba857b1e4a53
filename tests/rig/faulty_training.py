"""`faulty_trainer.py` on four ranks: four plain pods, or two pods of two under torchrun."""

import contextlib
import ctypes
import os
import re
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.rig import namespaces
from tests.rig.job import MUSTER, eventually, free_port
from tests.rig.training import OFFLINE

RANKS, STALL_AFTER = 4, 2
PASSING = ["stuck read", "stuck loader", "endless loop", "SIGSTOP"]  # These can be mended.
LASTING = ["skipped collective", "early exit", "dead child"]
CRASHES = ["slow atexit", "slow finally"]

# Loading and unloading torch take longer than the tests' --stall-after, so it prints meanwhile.
_SCRIPT = """
rm -f "$0/training-$FIRST"
(while kill -0 $$; do [ -e "$0/training-$FIRST" ] || echo busy; sleep 0.5; done 2>/dev/null) &
"""


class FaultyTraining:
    def __init__(self, job, *options, torchrun=False, parent_lives=False, network=None, env=None):
        """With a `network`, each pod is in a namespace of its own."""
        self.job, self.directory, self._network = job, job.directory, network
        self.workers = 2 if torchrun else 1
        self.pods = range(RANKS // self.workers)
        os.mkfifo(self.directory / "fifo")
        self._write("limit", 0)
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2"] * torchrun
        trainer = [sys.executable, *launcher, Path(__file__).with_name("faulty_trainer.py")]
        script = _SCRIPT + ('"$@"; sleep 600' if parent_lives else 'exec "$@"')
        self._command = ["sh", "-c", script, self.directory, *trainer, self.directory]
        faults = ",".join([*PASSING, *LASTING, *CRASHES, "exit 42"])
        self._env = OFFLINE | {"FAULTS": faults, "OMP_NUM_THREADS": "1"} | (env or {})
        self._options = ["--master-port", free_port(), "--needs-waiter", *options]
        self.sidecars, self.waiters = zip(*map(self._start, self.pods), strict=True)

    def _start(self, pod):
        job, network = self.job, self._network
        host = namespaces.address if network else job.address
        inside = network.inside(pod) if network else []
        env = self._env | {"MUSTER_NODE_NAME": f"gpu-{pod}", "FIRST": str(pod * self.workers)}
        env |= {"GLOO_SOCKET_IFNAME": "eth0" if network else "lo"}
        group = ["--peers", ",".join(f"{host(each)}:{job.port}" for each in self.pods)]
        group += ["--rank", pod, "--listen", f"{host(pod)}:{job.port}"]
        state = ["--state-dir", job.state_dir(pod)]
        serve = [*inside, *MUSTER, "serve", *group, *state, *self._options]
        sidecar = job.sidecar(serve, host(pod), env)
        return sidecar, job.run([*inside, *MUSTER, "wait", *state, "--", *self._command], env)

    def group(self, pod=0):
        """`/peers`, as that pod gives it."""

        def ask():
            if self._network:
                with open(f"/run/netns/{self._network.names[pod]}") as namespace:
                    assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return self.sidecars[pod].get("/peers").json

        with ThreadPoolExecutor(1) as thread:  # Only that thread enters the namespace.
            return thread.submit(ask).result()

    def train_to(self, step, attempt=0):
        self._write("limit", step)
        line = f"attempt {attempt} is at step {step}"
        seen = [each.log.count(line) for each in self.waiters]

        def has_moved():
            counts = zip(self.waiters, seen, strict=True)
            return all(each.log.count(line) >= before + 4 for each, before in counts)

        eventually(has_moved, 180)

    def start_fault(self, fault, rank):
        """Returns when the trainer has taken it up."""
        (self.directory / "mended").unlink(missing_ok=True)
        self._write(f"fault-{rank}", fault)
        eventually(lambda: not (self.directory / f"fault-{rank}").exists())

    def cut(self, pod, other):
        self._network.drop(pod, f"ip saddr {namespaces.address(other)}")
        self._network.drop(other, f"ip saddr {namespaces.address(pod)}")

    def mend_link(self, pod, other):
        self._network.allow(pod)
        self._network.allow(other)

    def mend(self):
        (self.directory / "mended").touch()
        with contextlib.suppress(OSError):
            os.close(os.open(self.directory / "fifo", os.O_WRONLY | os.O_NONBLOCK))
        with contextlib.suppress(OSError):
            os.kill(int((self.directory / "stopped").read_text()), signal.SIGCONT)
            (self.directory / "stopped").unlink()

    def finding(self, pod=0, timeout=30):
        """The first stall or failure that is reported, and how long after the last step."""

        def look():
            time.sleep(0.1)
            group = self.group(pod)
            return group.get("stall") or (group["failures"] and group["failures"][-1])

        found = eventually(look, timeout)
        last_step = max(path.stat().st_mtime for path in self.directory.glob("training-*"))
        return found, time.time() - last_step

    def final_weights(self):
        self._write("limit", 40)
        assert [each.exit_code(180) for each in self.waiters] == [0] * len(self.pods)
        logs = "".join(each.log for each in self.waiters)
        (digest,) = set(re.findall(r"weights ([0-9a-f]{64})", logs))
        return digest

    def _write(self, name, value):
        (self.directory / "next").write_text(str(value))
        (self.directory / "next").replace(self.directory / name)
