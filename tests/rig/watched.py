"""One command under a real watcher, with no sidecar."""

import contextlib
import os
import select
import subprocess
import sys
import time

from pydantic import TypeAdapter

from sidecar import wait_client
from sidecar.messages.order import Policy
from sidecar.messages.waiter import Watched
from sidecar.stalls import endings, looks
from sidecar.wait_client.watcher import CommandWatcher

HOOK = os.path.join(os.path.dirname(wait_client.__file__), "hook")
WATCHED = TypeAdapter(Watched)


class WatchedCommand:
    """`shell` runs the script as "$@". Without `stall_after`, plain Python gives no stack."""

    def __init__(self, script, directory, python=None, stall_after=600, shell=None, env=None):
        self.watcher, self._questions = CommandWatcher(Policy(stall_after=stall_after), HOOK), 0
        self.output, self._is_closed = directory / f"output-{id(self)}", False
        (directory / "train.py").write_text(script)
        env = {"PATH": os.environ["PATH"], **(env or {})}
        command = [*(python or [sys.executable]), directory / "train.py"]
        with self.output.open("wb") as output:
            self.popen = subprocess.Popen(
                ["sh", "-c", shell, "sh", *command] if shell else command,
                env=env | self.watcher.environment(env),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=directory,
                start_new_session=True,
            )

    def watch_until(self, condition, timeout=60, question=0):
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            assert time.monotonic() < deadline, f"{self.seen()}\n{self.output.read_text()}"
            pause = min(0.02, max(0, self.watcher.next_step - time.monotonic()))
            select.select([self.watcher.pipe], [], [], pause)
            self.watcher.step(question, False)
        return result

    def watch_for(self, seconds):
        until = time.monotonic() + seconds
        self.watch_until(lambda: time.monotonic() > until, seconds + 60)

    def ready(self):
        """Wait for the script to print that word."""
        self.watch_until(lambda: "ready\n" in self.output.read_text())
        self.watch_for(0.05)
        return self

    def seen(self):
        return WATCHED.validate_python(self.watcher.report())

    def look(self):
        """As if the leader had asked."""
        number = self._questions = self._questions + 1
        self.watch_until(lambda: self.seen().question == number, question=number)
        return looks.look_at(self.seen())

    def ending(self, fatal_codes=()):
        """Let it end. Returns the cause that its pod would give, and what it printed."""
        self.popen.stdin.close()
        self.watch_until(lambda: self.popen.poll() is not None)
        seen = self.stop_watching()
        return endings.explain(self.popen.returncode, seen, fatal_codes), self.output.read_text()

    def stop_watching(self):
        self._is_closed = True
        return WATCHED.validate_python(self.watcher.close())

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, 9)
        self.popen.stdin.close()
        self.popen.wait()
        if not self._is_closed:
            self.watcher.close()
