"""The waiter finds every process of its command, though it remembers which ones are not."""

import os
import subprocess

import pytest

from sidecar.wait_client import tree


@pytest.fixture
def child():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process.pid


def test_processes_outside_are_remembered_and_those_inside_are_not(child):
    assert child in tree.descendants()

    remembered = {int(name) for name, _ in tree._outsiders}
    assert os.getppid() in remembered
    assert remembered.isdisjoint({os.getpid(), child})


def test_a_process_that_has_the_id_of_an_earlier_outsider_is_found(child):
    earlier = str(child), os.stat(f"/proc/{child}").st_ino - 1
    tree._outsiders.add(earlier)

    assert child in tree.descendants()
    assert earlier not in tree._outsiders
