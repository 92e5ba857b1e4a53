"""The commands of the README and the quickstart, as they are written, with the output they show.

The quickstart installs an injector for the whole cluster, so no other may be there meanwhile.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import IMAGE, TRAINER_IMAGE

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.xdist_group("injector"),
    pytest.mark.skipif(not IMAGE, reason="set MUSTER_TEST_IMAGE"),
]

ROOT = Path(__file__).parents[2]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def general(line):
    """Without the times, addresses and node names, which differ from run to run."""
    return re.sub(r"on node \S+|\d+([.:]\d+)+m?s?|\d+m?s\b|\d{4}-\S+Z", "_", line.strip())


@pytest.fixture
def run(tmp_path):
    """Runs a script in a copy of the repository, whose examples use an image that is at hand."""
    shutil.copytree(ROOT / "helm", tmp_path / "helm")
    for example in shutil.copytree(ROOT / "examples", tmp_path / "examples").iterdir():
        example.write_text(example.read_text().replace("python:3.12-slim", TRAINER_IMAGE))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(script):
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"IMAGE": IMAGE, "PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(script, done.stdout, sep="")
        assert done.returncode == 0
        return done.stdout

    return run


def test_the_readme_gates_a_job(run):
    (script,) = (text for _, text in blocks("README.md") if "kubectl" in text)

    assert run(script).count("3/3 present; released") >= 3


def test_the_quickstart_prints_what_it_shows(run, request):
    *steps, (_, clean_up) = blocks("docs/quickstart.md")
    request.addfinalizer(lambda: run(f"set +e\n{clean_up}"))

    for language, text in steps:
        if "--dry-run" in text:
            until(lambda text=text: "Warning" in run(text), "the API server to reach the injector")
        if language == "sh":
            printed = set(map(general, run(text).splitlines()))
        else:
            assert set(map(general, text.splitlines())) - printed == set()
