"""`trainer.py` on three supervised pods, and the ways in which it can crash."""

import re
import sys
from pathlib import Path

from tests.rig.job import eventually, free_port
from tests.rig.supervised import Supervised

# With no attempts, glibc sends none of the reverse lookups that torch makes for each connection.
OFFLINE = {"GLOO_SOCKET_IFNAME": "lo", "RES_OPTIONS": "attempts:0"}
CRASHES = ["exception", "SIGKILL", "loss"]


class Training:
    def __init__(self, job, under_torchrun):
        launcher = ["-m", "torch.distributed.run"] * under_torchrun
        command = [sys.executable, *launcher, Path(__file__).with_name("trainer.py"), job.directory]
        self.pods = Supervised(job, "--restarts", 100, "--master-port", free_port(), script=command)
        self.pods.env, self.attempt, self._directory = OFFLINE, 0, job.directory
        self._write("limit", 0)
        self.pods.start_all()

    def train_to(self, step):
        self._write("limit", step)
        line = f"attempt {self.attempt} holds at step {step}\n"
        eventually(lambda: all(line in each.log for each in self.pods.waiters.values()), 120)

    def crash(self, how, rank):
        self.attempt += 1
        if how == "loss":
            self.pods.lose(rank)
            # As on a cluster, the others break before the replacement comes.
            eventually(lambda: "failed" in self.pods.sidecars[rank - 1 if rank else 1].summary, 60)
            self.pods.start(rank)
        else:
            self._write(f"fault-{rank}", how)

    def last_failure(self):
        return self.pods.sidecars[0].get("/peers").json["failures"][-1]

    def final_weights(self):
        self._write("limit", 40)
        assert [each.exit_code(120) for each in self.pods.waiters.values()] == [0, 0, 0]
        (digest,) = {
            re.search(r"weights (\w+)", each.log)[1] for each in self.pods.waiters.values()
        }
        return digest

    def _write(self, name, value):
        (self._directory / "next").write_text(str(value))
        (self._directory / "next").replace(self._directory / name)
