"""The Python that the image provides, built here from the Python that runs the tests.

tests/cluster/test_images.py runs the image's own build, in other images.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sidecar.wait_client.bundle import one_file

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not on PATH"),
]

BUILD = Path(__file__).parents[2] / "tools" / "runtime" / "build.py"
# Nothing listens on this port, so the wait client starts the command at its deadline.
NO_SIDECAR = ["--url", "http://127.0.0.1:1", "--timeout", "0.1", "--on-timeout", "start"]
# A library that ends any process but `env`, as one that was built for another C library would.
FATAL_LIBRARY = """
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <unistd.h>
__attribute__((constructor)) void start(void) {
    if (strcmp(program_invocation_short_name, "env")) _exit(99);
}
"""


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    directory = tmp_path_factory.mktemp("image")
    (directory / "client.py").write_text(one_file())
    subprocess.run([sys.executable, BUILD, directory / "client.py", directory], check=True)
    return directory


@pytest.fixture
def state(image, tmp_path):
    for name in ("muster", "muster-runtime"):
        (tmp_path / name).mkdir()
    subprocess.run([image / "provide", tmp_path / "muster"], check=True)
    return tmp_path / "muster"


def wait(state, *arguments, env=None):
    command = [state / "wait", *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


def test_the_images_settings_reach_the_command_and_do_not_break_the_runtime(state, tmp_path):
    library = tmp_path / "libm.so.6"
    compiler = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=FATAL_LIBRARY, text=True, check=True)
    given = {"LD_PRELOAD": str(library), "LD_LIBRARY_PATH": str(tmp_path), "PYTHONHOME": "/none"}
    given |= {"PATH": os.defpath, "PYTHONPATH": "/app", "odd-name": "é b"}

    result = wait(state, *NO_SIDECAR, "--", "env", env=given)

    assert "does not run here" not in result.stderr
    assert sorted(result.stdout.splitlines()) == sorted(f"{k}={v}" for k, v in given.items())


def test_it_loads_no_library_of_the_trainers_image(state):
    python = state.with_name("muster-runtime")
    script = (
        "import ctypes, hashlib, json, socket; hashlib.sha256(); socket.getaddrinfo('::1', 1); "
        "print(open('/proc/self/maps').read())"
    )
    command = [python / "muster-wait", "--library-path", python / "lib", python / "bin/interpreter"]

    result = subprocess.run([*command, "-IS", "-c", script], env={}, capture_output=True, text=True)

    libraries = {line.split()[-1] for line in result.stdout.splitlines() if ".so" in line}
    assert (result.returncode, result.stderr) == (0, "")
    assert libraries
    assert all(each.startswith(str(python)) for each in libraries)


@pytest.mark.parametrize("lost", ["muster-wait", "lib/libc.so.6", "lib/standard.zip"])
def test_without_a_working_runtime_the_command_starts_at_once(state, lost):
    (state.with_name("muster-runtime") / lost).write_text("cut short")

    wrapped = wait(state, "--timeout", "0", "--", "sh", "-c", "echo $0; exit 7", "--on-timeout")

    assert (wrapped.returncode, wrapped.stdout) == (7, "--on-timeout\n")
    assert "starts without Muster" in wrapped.stderr
    assert wait(state, "--timeout", "0").returncode == 0
    assert wait(state, "--", "no-such-program").returncode == 127


def test_a_gate_that_must_not_be_skipped_is_not(state):
    shutil.rmtree(state.with_name("muster-runtime"))

    result = wait(state, "--on-timeout", "fail", "--", "echo", "started")

    assert (result.returncode, result.stdout) == (124, "")
    assert wait(state, "--on-timeout", "fail", "--after-init", "--", "true").returncode == 0


def test_a_restarted_sidecar_replaces_no_file_that_is_in_use(image, state):
    def files():
        return {path: path.stat().st_mtime_ns for path in state.parent.rglob("*")}

    before = files()

    subprocess.run([image / "provide", state], check=True)

    assert files() == before


def test_a_full_disk_leaves_no_half_of_a_runtime_and_does_not_fail_the_hook(image, tmp_path):
    for name in ("muster", "muster-runtime"):
        (tmp_path / name).mkdir()
    limited = ["sh", "-c", 'ulimit -f 3000; exec "$@"', "sh"]

    result = subprocess.run([*limited, image / "provide", tmp_path / "muster"], cwd=tmp_path)

    assert result.returncode == 0
    assert not list((tmp_path / "muster-runtime").iterdir())
    assert wait(tmp_path / "muster", "--", "echo", "started").stdout == "started\n"
