"""The commands of the README and the quickstart, as they are written, with the output they show."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.cluster.examples import EXAMPLES, example, needs_torch
from tests.cluster.injector import injector_lock
from tests.cluster.namespace import until
from tests.cluster.workloads import IMAGE

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.xdist_group("quickstart"),  # A group starts early, and this one is slow.
    pytest.mark.skipif(not IMAGE, reason="set MUSTER_TEST_IMAGE"),
    needs_torch,
]

ROOT = Path(__file__).parents[2]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def general(text):
    """Without what differs from run to run, or in a copy of an example."""
    varying = r"on node [\w.-]+|\.yaml:\d+|\d{4}-\S+Z|\d+([.:]\d+)+m?s?|\b(\d+[hms]+)+\b"
    return re.sub(varying, "_", text)


@pytest.fixture
def run(tmp_path):
    """Runs a script in a copy of the repository, whose examples use images that are at hand."""
    shutil.copytree(ROOT / "helm", tmp_path / "helm")
    (tmp_path / "examples").mkdir()
    for path in EXAMPLES.iterdir():
        # Beside the other tests, a pod that is not late can take 20 seconds to start too.
        text = yaml.dump_all(example(path.name), width=200).replace("|| sleep 20", "|| sleep 60")
        (tmp_path / "examples" / path.name).write_text(text)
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


def follow(run, steps, stack):
    """Run each script, and look for each line of the text that comes after it."""
    for language, text in steps:
        if "helm install" in text:
            stack.enter_context(injector_lock(is_for_every_namespace=True))
        if "--dry-run" in text:
            until(lambda text=text: "Warning" in run(text), "the API server to reach the injector")
        if language == "sh":
            printed = general(run(text))
        else:
            assert [line for line in general(text).splitlines() if line not in printed] == []


def test_the_quickstart_prints_what_it_shows(run):
    *steps, (_, clean_up) = blocks("docs/quickstart.md")

    with ExitStack() as stack:
        try:
            follow(run, steps, stack)
        finally:
            run(f"set +e\n{clean_up}\ntrue")


def test_the_readme_gates_a_job(run):
    (script,) = (text for kind, text in blocks("README.md") if kind == "sh" and "kubectl" in text)

    assert run(script).count("3/3 present; released") >= 3
