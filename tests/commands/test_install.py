"""The package works outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.history import require_commit

ROOT = Path(__file__).parents[2]


def wheel(directory):
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", directory, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    return next(directory.glob("*.whl"))


def git_url(_):
    require_commit("HEAD")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.system
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_from_a_fresh_install(tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip, muster = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/muster"
    subprocess.run(
        [pip, "install", "-q", "-c", ROOT / "requirements/runtime.txt", source(tmp_path)],
        check=True,
    )

    demo = subprocess.run([muster, "demo"], cwd=tmp_path, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stderr
    assert "All 6 trainers began" in demo.stdout
