"""Pods with a sidecar and a supervised command, which a test can make fail."""

import contextlib
import os
import signal
from typing import NamedTuple

from tests.rig.job import eventually

# It notes each start, and then exits with the code that the test leaves for it.
TRAINER = """
echo "$NODE_RANK ${MUSTER_ATTEMPT:-none} $$ $MASTER_ADDR:$MASTER_PORT" >>"$0/starts"
trap 'exit "$(cat "$0/exit-$NODE_RANK")"' USR1
sleep 600 & wait
"""


class Start(NamedTuple):
    rank: int
    attempt: str
    pid: int
    master: str


class Supervised:
    """Under `run`, one process is both a pod's sidecar and its waiter."""

    def __init__(self, job, *options, run=False, script=TRAINER, waiter=()):
        self.job, self.options, self.is_run, self.waiter_options = job, options, run, waiter
        self.command = ["sh", "-c", script, job.directory] if isinstance(script, str) else script
        self.sidecars, self.waiters, self.generations = {}, {}, {}
        self.env = {}

    def start_all(self):
        for rank in range(self.job.size):
            self.start(rank)
        return self

    def start(self, rank, *options):
        """A new pod."""
        self.generations[rank] = self.generations.get(rank, -1) + 1
        self.start_sidecar(rank, *options)
        if not self.is_run:
            self.start_waiter(rank)

    def start_sidecar(self, rank, *options):
        job, generation = self.job, self.generations[rank]
        common = {"host": job.address(rank, generation), "env": self._env(rank)}
        if self.is_run:
            line = [*self.options, *options, *self.waiter_options, "--", *self.command]
            self.waiters[rank] = self.sidecars[rank] = job.start(
                rank, *line, command="run", **common
            )
        else:
            state = ["--state-dir", self.state_dir(rank), "--needs-waiter"]
            self.sidecars[rank] = job.start(rank, *state, *self.options, *options, **common)

    def start_waiter(self, rank):
        line = ["wait", "--state-dir", self.state_dir(rank), *self.waiter_options]
        self.waiters[rank] = self.job.muster(*line, "--", *self.command, env=self._env(rank))

    def lose(self, rank):
        """The sidecar first, so that nobody hears why."""
        self.sidecars[rank].kill()
        self.waiters[rank].kill()

    def evict(self, rank, number=signal.SIGTERM):
        """As the kubelet does it. Returns the waiter, once it and then the sidecar have ended."""
        waiter = self.waiters[rank]
        (self.state_dir(rank) / "leaving").touch()
        waiter.signal(number)
        waiter.exit_code(60)
        self.sidecars[rank].terminate()
        return waiter

    def state_dir(self, rank):
        return self.job.state_dir(rank, self.generations[rank])

    def message(self, rank):
        return (self.job.directory / f"message-{rank}").read_text()

    def starts(self, attempt=None):
        path = self.job.directory / "starts"
        rows = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
        found = [Start(int(rank), number, int(pid), master) for rank, number, pid, master in rows]
        return [start for start in found if attempt is None or start.attempt == str(attempt)]

    def await_attempt(self, attempt, timeout=30):
        eventually(lambda: len(self.starts(attempt)) >= self.job.size, timeout)
        eventually(lambda: all(_is_waiting(start.pid) for start in self.starts(attempt)))

    def end(self, rank, code):
        (self.job.directory / f"exit-{rank}").write_text(str(code))
        self.signal(rank, signal.SIGUSR1)

    def signal(self, rank, number):
        os.kill([start.pid for start in self.starts() if start.rank == rank][-1], number)

    def _env(self, rank):
        message = str(self.job.directory / f"message-{rank}")
        return {"MUSTER_TERMINATION_LOG": message, "MUSTER_NODE_NAME": f"gpu-{rank}", **self.env}


def running(job, *options, **more):
    """Pods whose first attempt has started."""
    pods = Supervised(job, *options, **more).start_all()
    pods.await_attempt(0 if "--restarts" in options else "none")
    return pods


def is_alive(pid):
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0] != "Z"
    return False


def _is_waiting(pid):
    """Whether the shell has set its trap."""
    with open(f"/proc/{pid}/status") as status:
        caught = next(line for line in status if line.startswith("SigCgt")).split()[1]
    return int(caught, 16) >> signal.SIGUSR1 - 1 & 1
