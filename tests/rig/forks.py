"""Starts `muster` processes by forking one that has done the imports, which are most of a start.

`python -m tests.rig.forks SOCKET` is that process. It ends when its stdin closes.
"""

import atexit
import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from functools import cache
from pathlib import Path


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, env, log_path):
        self.returncode = None
        self._sock = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._sock.connect(_server())
        self._sock.send(json.dumps([arguments, env, str(log_path)]).encode())
        self.pid = int(self._sock.recv(64))

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout=None):
        if self.returncode is None:
            poll = select.poll()
            poll.register(self._sock, select.POLLIN)
            if not poll.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired("muster", timeout)
            with self._sock:
                self.returncode = int(self._sock.recv(64))
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)


@cache
def _server():
    directory = tempfile.TemporaryDirectory()
    path = f"{directory.name}/forks"
    command = [sys.executable, "-m", "tests.rig.forks", path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes)
    assert server.stdout.readline()
    atexit.register(lambda: (server.communicate(), directory.cleanup()))
    return path


def _serve(path):
    import gc

    import uvloop  # noqa: F401

    import sidecar.api.metrics
    import sidecar.cli.run
    import sidecar.cli.running
    import sidecar.cli.serve
    import sidecar.cli.status  # noqa: F401

    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(path)
    listener.listen()
    print("serving", flush=True)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as caller:
            if not os.fork():
                listener.close()
                _be_its_parent(caller)


def _be_its_parent(caller):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request = json.loads(caller.recv(1 << 20))
    if not (pid := os.fork()):
        os.setsid()
        caller.send(b"%d" % os.getpid())
        caller.close()
        os._exit(_be_muster(*request))
    os.closerange(0, 3)
    with contextlib.suppress(OSError):
        caller.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def _be_muster(arguments, env, log_path):
    from sidecar.cli import main

    with open(os.devnull) as nothing, open(log_path, "ab") as log:
        for target, file in enumerate([nothing, log, log]):
            os.dup2(file.fileno(), target)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["muster", *arguments]
    try:
        main()
    except SystemExit as stop:
        return stop.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
    return 1


if __name__ == "__main__":
    _serve(sys.argv[1])
