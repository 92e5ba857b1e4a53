"""The manual's recipes for preflight, read from it and run through `inject`.

`nvidia-smi` and `dcgmi` are stand-ins that take only the real tools' flags.
"""

import re
import subprocess
from pathlib import Path

import yaml

from tests.rig.supervised import Supervised
from tests.unit.manifests import operators
from tests.unit.manifests.command import gated, load, sidecar_of

MANUAL = (Path(__file__).parents[3] / "docs" / "recipes.md").read_text()
OPTIONS = ("MUSTER_CHECK", "MUSTER_AGREE", "MUSTER_CHECK_TIMEOUT")


def start(job, heading, prepare):
    """`prepare(rank, directory)` fills the directory that is the pod's PATH and its volumes."""
    section = MANUAL.partition(f"## {heading}\n")[2]
    workload = load("job")
    workload["metadata"] |= yaml.safe_load(re.search(r"```yaml\n(.*?)```", section, re.S)[1])[
        "metadata"
    ]
    pod = operators.job(gated(workload)[0])[0]
    given = {k: v for k, v in operators.variables(pod, sidecar_of(pod)).items() if k in OPTIONS}
    pods = Supervised(job, run=True)
    for rank in range(job.size):
        (home := job.directory / f"pod-{rank}").mkdir()
        prepare(rank, home)
        pods.env = {
            name: re.sub(" /(?=workspace|data)", " $HOME/", value) for name, value in given.items()
        }
        pods.env |= {"PATH": f"{home}:{job.env['PATH']}", "HOME": home}
        pods.start(rank)
    return pods


def stand_in(path, arguments, body):
    path.write_text(f'#!/bin/sh\n[ "$*" = "{arguments}" ] || exit 2\n{body}\n')
    path.chmod(0o755)


def test_the_same_gpus_and_driver(make_job):
    def prepare(rank, home):
        gpus = "yes 'NVIDIA H100 80GB HBM3, 570.86.15' | head -n " + "887"[rank]
        stand_in(home / "nvidia-smi", "--query-gpu=name,driver_version --format=csv,noheader", gpus)

    pods = start(make_job(3), "The same GPUs and driver everywhere", prepare)

    summary = pods.sidecars[0].up().says("rank 2 on node gpu-2 differs from the other 2")
    assert summary.partition(" for ")[0] in MANUAL
    assert pods.starts() == []


def test_dcgm(make_job):
    def prepare(rank, home):
        stand_in(
            home / "dcgmi", "diag --run 1 --host nvidia-dcgm.gpu-operator", f"exit {226 * rank}"
        )

    pods = start(make_job(2), "DCGM before the start", prepare)

    assert pods.sidecars[0].up().says("[exit 226]").startswith("1/2 present; rank 1 on node gpu-1")
    assert pods.starts() == []


def test_the_same_code_and_data(make_job):
    def prepare(rank, home):
        (home / "data").mkdir()
        (home / "data" / "manifest.json").write_text("{}")
        commit = (
            f"git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m {rank == 1}"
        )
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00Z")
        script = f"git init -q workspace && cd workspace && {commit}"
        subprocess.run(["sh", "-c", script], cwd=home, env=job.env | dates, check=True)

    job = make_job(3)
    pods = start(job, "The same code and data", prepare)

    summary = pods.sidecars[0].up().says("rank 1 on node gpu-1 differs from the other 2")
    assert "--agree 1 (git)" in summary
    assert "sha256sum" not in summary
    assert pods.starts() == []
