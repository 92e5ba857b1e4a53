import os
import shutil
import sys

import pytest

from tests.rig.watched import WatchedCommand

PYTHONS = [
    pytest.param(sys.executable, id="current"),
    pytest.param(shutil.which("python3.6"), marks=pytest.mark.system, id="3.6"),
    *os.environ.get("MUSTER_TEST_PYTHONS", "").split(),
]


@pytest.fixture(params=PYTHONS)
def python(request):
    return [request.param]


@pytest.fixture
def start(tmp_path):
    commands = []

    def start(script, python=None, **options):
        commands.append(WatchedCommand(script, tmp_path, python, **options))
        return commands[-1]

    yield start
    for command in commands:
        command.close()
