"""A real framework's trainer on a few pods, with Muster or without."""

import contextlib
import os
import sys
import time
from pathlib import Path

import psutil

from tests.bench.instruments import fresh_job
from tests.frameworks.recipes import FRAMEWORKS, TRAINERS, recipe
from tests.rig.job import MUSTER, eventually, free_port
from tests.rig.training import OFFLINE

PATIENCE = 600  # Six workers that import a framework take minutes on a busy machine.


class Training:
    """`settings` become the variables that `trainers/course.py` lists: `steps=5` and so on."""

    def __init__(self, job, framework, workers=1, script=None, **settings):
        self.job, self.directory, self.workers = job, job.directory, workers
        self.sidecars, self.commands = [], []
        self._script = script or FRAMEWORKS[framework].script
        self._port = free_port()
        self._env = OFFLINE | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.directory),
            "TMPDIR": str(self.directory),
            "GPUS": str(workers),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "HF_HUB_OFFLINE": "1",
            "JAX_PLATFORMS": "cpu",
            "DS_ACCELERATOR": "cpu",
            "TRAINING_DIR": str(self.directory),
            **{f"TRAINING_{name.upper()}": str(value) for name, value in settings.items()},
        }
        os.mkfifo(self.directory / "fifo")
        (self.directory / "train.py").symlink_to(TRAINERS / FRAMEWORKS[framework].trainer)
        (self.directory / "initialize.py").write_text(recipe("JAX"))

    def start(self, *options):
        """With a sidecar and a waiter in each pod."""
        for pod in range(self.job.size):
            state = ["--state-dir", self.job.state_dir(pod)]
            line = [*state, "--needs-waiter", "--master-port", self._port, *options]
            env = {"MUSTER_NODE_NAME": f"gpu-{pod}"}
            self.sidecars.append(self.job.start(pod, *line, env=env))
            self._run(pod, [*MUSTER, "wait", *state, "--"], env)
        for sidecar in self.sidecars:
            sidecar.up()
        return self

    def start_bare(self):
        addresses = [self.job.address(pod) for pod in range(self.job.size)]
        for pod in range(self.job.size):
            env = {"MASTER_ADDR": addresses[0], "MASTER_PORT": str(self._port)}
            env |= {"NNODES": str(self.job.size), "NODE_RANK": str(pod)}
            env |= {f"PET_{name}": value for name, value in env.items()}
            self._run(pod, [], env | {"MUSTER_PEER_ADDRESSES": ",".join(addresses)})
        return self

    def _run(self, pod, waiter, env):
        """The pod's stdout goes to a file of its own, and its stderr to its log."""
        stdout = ["sh", "-c", 'exec "$@" >"$0"', self.directory / f"stdout-{pod}"]
        command = ["sh", "-c", f'cd "$TRAINING_DIR"\n{self._script}']
        self.commands.append(self.job.run([*stdout, *waiter, *command], self._env | env))

    def stdout(self, pod):
        return (self.directory / f"stdout-{pod}").read_bytes()

    def group(self, pod=0):
        return self.sidecars[pod].get("/peers").json

    def steps(self, attempt=0):
        """The step that each worker has reached in that attempt, or -1."""
        paths = [self.directory / f"step-{each}" for each in range(self.job.size * self.workers)]
        notes = [path.read_text().split() if path.exists() else ("", "") for path in paths]
        return [int(step) if number == str(attempt) else -1 for number, step in notes]

    def train(self, steps=3, attempt=0):
        """Wait until every worker has made that many more steps."""
        goal = max(self.steps(attempt)) + steps

        def has_arrived():
            time.sleep(0.2)
            assert all(command.running for command in self.commands), self.logs()
            return min(self.steps(attempt)) >= goal

        eventually(has_arrived, PATIENCE)

    def start_fault(self, fault, worker):
        """Returns when the worker or its loader has taken it up."""
        path = self.directory / f"fault-{worker}"
        (self.directory / "draft").write_text(fault)
        (self.directory / "draft").replace(path)
        eventually(lambda: not path.exists(), 60)

    def mend(self):
        os.close(os.open(self.directory / "fifo", os.O_WRONLY | os.O_NONBLOCK))

    def exit_codes(self):
        return [command.exit_code(PATIENCE) for command in self.commands]

    def logs(self):
        return "\n---\n".join(process.log for process in self.job.processes)

    def close(self):
        """Launchers put workers in sessions of their own, and a worker can outlive its launcher."""
        while ours := [each for each in psutil.process_iter() if self._has_started(each)]:
            for process in ours:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            time.sleep(0.1)

    def _has_started(self, process):
        with contextlib.suppress(psutil.Error):
            return process.environ().get("TRAINING_DIR") == str(self.directory)
        return False


@contextlib.contextmanager
def prepared(framework, pods=2, workers=1, **settings):
    """A `Training` that is yet to be started. Its processes end with the block."""
    with fresh_job(pods) as job:
        job.forks = True
        training = Training(job, framework, workers, **settings)
        try:
            yield training
        except Exception as error:
            error.add_note(training.logs())
            raise
        finally:
            job.close()
            training.close()
