"""Control groups of version 1, which a test can put its own processes in."""

import contextlib
import os
import secrets
from pathlib import Path

import pytest

from tests.rig.job import eventually


@contextlib.contextmanager
def cgroup(controller):
    """Its directory. Whatever is still in it afterwards is killed."""
    root = Path("/sys/fs/cgroup", controller)
    if not os.access(root / "cgroup.procs", os.W_OK):
        pytest.skip(f"needs root, and the {controller} controller of cgroup v1")
    own = next(
        line.rpartition(":")[2]
        for line in Path("/proc/self/cgroup").read_text().splitlines()
        if controller in line.split(":")[1].split(",")
    )
    made = root / own.lstrip("/") / f"muster-test-{secrets.token_hex(4)}"
    made.mkdir()
    try:
        yield made
    finally:
        if controller == "freezer":
            (made / "freezer.state").write_text("THAWED")
        eventually(lambda: _kill_all(made))
        made.rmdir()


def inside(group):
    """Put this before a command."""
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', group]


def _kill_all(group):
    pids = (group / "cgroup.procs").read_text().split()
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), 9)
    return not pids
