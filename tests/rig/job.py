"""A job of real `muster` processes, each at a loopback address of its own, with its own DNS."""

import contextlib
import http.client
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from typing import NamedTuple

from tests.rig.dns_server import ZONE
from tests.rig.forks import Forked

MUSTER = [sys.executable, "-m", "sidecar"]


def eventually(check, timeout=20):
    """The first truthy value of `check()`. Connection errors count as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = check()
        except (OSError, http.client.HTTPException) as error:
            value = None
            last = error
        else:
            last = value
        if value:
            return value
        assert time.monotonic() < deadline, f"still {last!r} after {timeout}s"
        time.sleep(0.03)


def free_port():
    """Below the ephemeral range and of this worker's own share, so nothing takes it meanwhile."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    for port in random.SystemRandom().sample(range(10_000 + worker % 16, 29_000, 16), 100):
        with socket.socket() as sock:
            try:
                sock.bind(("0.0.0.0", port))
            except OSError:
                continue
        return port
    raise OSError("no free port")


class Reply(NamedTuple):
    status: int
    text: str
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.text)


def get(host, port, path, timeout=30):
    connection = http.client.HTTPConnection(host, port, timeout=timeout)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return Reply(response.status, response.read().decode(), response.headers)
    finally:
        connection.close()


class Process:
    """A child process whose stdout and stderr go to one file."""

    def __init__(self, command, env, log_path, forks=False):
        self.log_path, command = log_path, list(map(str, command))
        if forks and command[:3] == MUSTER and not any(name.startswith("PYTHON") for name in env):
            log_path.touch()
            self.popen = Forked(command[3:], {k: str(v) for k, v in env.items()}, log_path)
            return
        with open(log_path, "wb") as log:
            self.popen = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def signal(self, number):
        self.popen.send_signal(number)

    def exit_code(self, timeout=30):
        return self.popen.wait(timeout)

    def terminate(self):
        self.signal(signal.SIGTERM)
        return self.exit_code()

    def kill(self):
        """SIGKILL it, and whatever it started."""
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Sidecar(Process):
    def __init__(self, command, env, log_path, forks, host, port):
        super().__init__(command, env, log_path, forks)
        self.host, self.port = host, port
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def get(self, path, timeout=30):
        return get(self.host, self.port, path, timeout)

    def up(self):
        eventually(lambda: not self.running or self.get("/healthz").status == 200, 60)
        assert self.running, self.log
        return self

    def opens(self, within=20):
        return self.up().get(f"/ready?wait={within}", within + 10).status == 200

    def stays_shut(self, seconds=1):
        return self.up().get(f"/ready?wait={seconds}").status == 503

    @property
    def summary(self):
        return self.get("/ready").json["summary"]

    def peer(self, rank):
        return self.get("/peers").json["peers"][rank]

    def says(self, text, timeout=20):
        """Wait for a summary that holds `text`, and return it."""
        try:
            return eventually(lambda: text in (line := self.summary) and line, timeout)
        except AssertionError:
            raise AssertionError(f"{text!r} not in {self.summary!r}") from None

    def sees(self, rank, reason, timeout=20):
        """Wait until `/peers` gives `reason` for `rank`, and return that entry."""
        try:
            return eventually(
                lambda: (peer := self.peer(rank))["reason"] == reason and peer, timeout
            )
        except AssertionError:
            raise AssertionError(f"expected {reason}: {self.peer(rank)}") from None


class Job:
    """Pods are named `job-<rank>.svc` in the namespace `ml`."""

    def __init__(self, size, dns, directory, forks=False):
        """With `forks`, processes skip the imports, so their starts and sizes are not a user's."""
        self.forks = forks
        self.size, self.dns, self.directory = size, dns, directory
        self.port = free_port()
        self.processes = []
        directory.mkdir(exist_ok=True)
        (directory / "resolv.conf").write_text(dns.resolv_conf())
        (directory / "hosts").write_text("127.0.0.1 localhost\n")
        self.env = {
            "PATH": os.environ["PATH"],
            "MUSTER_RESOLV_CONF": str(directory / "resolv.conf"),
            "MUSTER_ETC_HOSTS": str(directory / "hosts"),
            "MUSTER_TERMINATION_LOG": str(directory / "termination-log"),
        }

    def name(self, rank):
        return f"job-{rank}.svc.ml.svc.{ZONE}"

    @staticmethod
    def address(rank, generation=0):
        """A replacement pod gets the next generation's address."""
        return f"127.{1 + generation}.{rank // 250}.{1 + rank % 250}"

    def publish(self, rank, *addresses):
        self.dns.records[self.name(rank)] = list(addresses or [self.address(rank)])

    def unpublish(self, rank):
        self.dns.records.pop(self.name(rank), None)

    def state_dir(self, rank, generation=0):
        return self.directory / f"state-{rank}-{generation}"

    def start(self, rank, *args, command="serve", host=None, publish=True, env=None, wrapper=()):
        """Start a pod: `muster <command>` with this job's roster. `args` may override it."""
        host = host or self.address(rank)
        if publish:
            self.publish(rank, host)
        listen = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        group = ["--peers", "job-{rank}.svc", "--size", self.size, "--rank", rank]
        line = [*wrapper, *MUSTER, command, *group, "--listen", listen, *args]
        return self.sidecar(line, host, env)

    def start_all(self, *args, **options):
        return [self.start(rank, *args, **options) for rank in range(self.size)]

    def sidecar(self, command, host, env=None):
        """Run any command line that serves at `host` on this job's port."""
        sidecar = Sidecar(
            command, self.env | (env or {}), self._log_path(), self.forks, host, self.port
        )
        self.processes.append(sidecar)
        return sidecar

    def run(self, command, env=None):
        process = Process(command, self.env | (env or {}), self._log_path(), self.forks)
        self.processes.append(process)
        return process

    def muster(self, *args, env=None):
        return self.run([*MUSTER, *args], env)

    def close(self):
        for process in self.processes:
            process.kill()

    def _log_path(self):
        return self.directory / f"{len(self.processes)}.log"
