"""Nothing runs in the trainer's image that the manifest does not show to be there."""

import os
import shutil
import subprocess

import pytest

from tests.unit.manifests.command import (
    annotated,
    gated,
    inject,
    left_alone,
    lint,
    load,
    neighbour,
    pod_spec,
    trainer_of,
    variables_of,
    whole,
)

CLIENT = "/run/muster/muster-wait.py"
GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
# A trainer's fields, and what pulls its image early.
PULLS = [
    ({"command": ["/bin/bash", "-c", "fit"]}, ["/bin/bash", "-c", "exit 0"]),
    ({"command": ["./fit.sh"]}, ["/bin/sh", "-c", "exit 0"]),
    ({"image": "gcr.io/distroless/python3", "command": ["python3", "a.py"]}, ["python3", "-V"]),
    ({"command": ["torchrun", "a.py"]}, ["python3", "-V"]),
    ({"image": "nvcr.io/nvidia/pytorch:25.01-py3", "command": None}, ["python3", "-V"]),
    ({"command": ["/solver", "--store=secondary"]} | GPU, None),
    ({"image": "example.com/pytorch-operator", "command": None}, None),
    ({"command": [".venv/bin/python"]}, None),
    ({"command": ["/v/bin/python"], "volumeMounts": [{"name": "v", "mountPath": "/v"}]}, None),
    ({"command": ["python"], "env": [{"name": "PATH", "value": "/opt/bin"}]}, None),
    ({"imagePullPolicy": "Never"}, None),
]


def with_trainer(kind="job", **fields):
    workload = whole(kind)
    trainer_of(workload).update(fields)
    return workload


def pull_command(workload):
    first = pod_spec(workload)["initContainers"][0]
    return first["command"] if first["name"] == "muster-pull" else None


@pytest.mark.parametrize(("trainer", "command"), PULLS)
def test_the_early_pull_runs_only_what_the_trainer_runs(trainer, command):
    assert pull_command(gated(with_trainer(**trainer))) == command


def test_part_of_a_word_decides_nothing():
    solver = with_trainer("pytorchjob", command=["/solver"], args=["--store=secondary"])
    translator = with_trainer("statefulset", image="marian-nmt:1", command=["marian"])

    assert "neither Python nor a shell" in left_alone(solver)
    assert gated(translator)
    assert gated(with_trainer(image="example.com/mustering:1", command=None))


@pytest.mark.parametrize(
    "trainer", [{"command": None}, {"command": ["/fit"]}, {"image": "alpine", "command": ["sh"]}]
)
def test_a_trainer_that_cannot_be_restarted_gets_the_plain_gate_and_a_warning(trainer):
    job = annotated(with_trainer(**trainer), restarts="3", fatal_exit_codes="2")

    result = gated(job)[0]

    assert pod_spec(result)["initContainers"][-1]["name"] == "muster-wait"
    assert (result["spec"]["backoffLimit"], "MUSTER_RESTARTS" in variables_of(result)) == (0, False)
    for said in (inject(job).err, lint(job).err):
        assert "the plain gate without --restarts" in said


def test_a_torchtune_runtime_keeps_the_command_that_trainer_writes():
    runtime = with_trainer("trainingruntime", command=["tune", "run", "full"])
    spec = {"runtimeRef": {"name": "torch"}, "trainer": {"command": ["tune", "run"]}}
    user = neighbour("TrainJob", "llama", spec, "trainer.kubeflow.org/v1alpha1")

    for objects in ([runtime], [load("trainingruntime"), user]):
        result = inject(objects, "--restarts", "3")

        assert trainer_of(result.objects) == trainer_of(objects)
        assert "plain gate" in result.err
        assert "trainer.args" not in result.err


@pytest.mark.parametrize("has_python", [True, False])
def test_a_shell_looks_for_python_and_runs_the_trainer_without_it(has_python, tmp_path):
    shell = shutil.which("sh")
    job = with_trainer(command=[shell, "-c", 'echo "$0 $1"; exit 7'], args=["a b", "--"])
    trainer = trainer_of(gated(job, "--restarts", "3"))
    if has_python:
        (tmp_path / "python3").write_text(f'#!{shell}\necho "$1"\n')
        os.chmod(tmp_path / "python3", 0o755)

    command = trainer["command"] + trainer["args"]
    ran = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)

    assert (ran.returncode, ran.stdout) == ((0, f"{CLIENT}\n") if has_python else (7, "a b --\n"))
    assert ("has no python3" in ran.stderr) != has_python


def test_a_check_is_never_skipped_for_want_of_python():
    job = with_trainer(command=["sh", "-c", "fit"])

    assert trainer_of(gated(job, "--check", "true"))["command"][:2] == ["python3", CLIENT]


def test_the_options_for_stalls_reach_the_sidecar_as_flags_and_as_annotations():
    options = {"restarts": "1", "stall-after": "90", "progress-file": "/p", "on-stall": "restart"}
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]

    by_flag = gated(load("job"), "--diagnose", *flags)[0]

    assert by_flag["spec"] == gated(annotated(load("job"), diagnose="true", **options))[0]["spec"]
    wanted = {"MUSTER_DIAGNOSE": "true", "MUSTER_STALL_AFTER": "90", "MUSTER_PROGRESS_FILE": "/p"}
    assert variables_of(by_flag).items() >= (wanted | {"MUSTER_ON_STALL": "restart"}).items()
    assert CLIENT in trainer_of(gated(load("job"), "--diagnose"))["command"]
    assert CLIENT not in trainer_of(gated(annotated(load("job"), diagnose="false")))["command"]
