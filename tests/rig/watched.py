"""One command under a real watcher, with no sidecar."""

import os
import select
import subprocess
import sys
import time

from pydantic import TypeAdapter

from sidecar import wait_client
from sidecar.stalls import looks
from sidecar.stalls.processes import Watched

HOOK = os.path.join(os.path.dirname(wait_client.__file__), "hook")
WATCHED = TypeAdapter(Watched)


class WatchedCommand:
    def __init__(self, watcher, script, directory, python=(sys.executable,), env=None):
        self.watcher, self._questions = watcher, 0
        (directory / "train.py").write_text(script)
        env = {"PATH": os.environ["PATH"], **(env or {})}
        self.popen = subprocess.Popen(
            [*python, directory / "train.py"],
            env=env | watcher.environment(env, HOOK),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=directory,
            text=True,
            start_new_session=True,
        )

    def ready(self):
        """Wait for the script to print a line."""
        assert self.popen.stdout.readline() == "ready\n"
        self.watcher.step(0, False)
        return self

    def workers(self):
        """Take a look, as if the leader had asked."""
        self._questions += 1
        while (report := self.watcher.report())["question"] != self._questions:
            select.select([], [], [], min(0.03, max(0, self.watcher.next_step - time.monotonic())))
            self.watcher.step(self._questions, True)
        return looks.workers_of(WATCHED.validate_python(report).processes)

    def ending(self, fatal_codes=()):
        """Let it end. Returns the cause that its pod would give, and what it printed."""
        output = self.popen.communicate(timeout=60)[0]
        processes = WATCHED.validate_python(self.watcher.close()).processes
        return looks.explain(self.popen.returncode, processes, False, fatal_codes), output

    def close(self):
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, 9)
            self.popen.communicate()
            self.watcher.close()
