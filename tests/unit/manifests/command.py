"""Runs `muster inject` and `muster lint` through the real entry point, in this process."""

import contextlib
import io
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import yaml

from sidecar.cli import main

IMAGE = "example.com/muster:1"
WAIT = "/run/muster/wait"
WORKLOADS = Path(__file__).with_name("workloads")
KINDS = sorted(path.stem for path in WORKLOADS.glob("*.yaml"))


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def objects(self):
        """Read with PyYAML, which shares no code with the reader under test."""
        assert self.code == 0, self.err
        return [each for each in yaml.safe_load_all(self.out) if each]


def muster(content, *arguments):
    if not isinstance(content, str | bytes):
        content = yaml.safe_dump_all(content if isinstance(content, list) else [content])
    stdin = io.TextIOWrapper(io.BytesIO(content.encode() if isinstance(content, str) else content))
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with (
        mock.patch.multiple(sys, argv=["muster", *arguments], stdin=stdin),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    out.flush()
    return Result(code, out.buffer.getvalue().decode(), err.getvalue())


def inject(content, *arguments):
    return muster(content, "inject", "--image", IMAGE, *arguments)


def lint(content):
    return muster(content, "lint")


def sample(kind):
    return (WORKLOADS / f"{kind}.yaml").read_text()


def load(kind):
    """The sample's workload, without its Service."""
    return next(yaml.safe_load_all(sample(kind)))


def whole(kind):
    """The sample's workload, in a form that needs no Service of the user's."""
    workload = load(kind)
    workload["spec"].pop("serviceName", None)
    return workload


def templates(value):
    """Every pod template in an object, in the order written."""
    if isinstance(value, dict) and "containers" in (value.get("spec") or {}):
        return [value]
    children = value.values() if isinstance(value, dict) else value
    return (
        [t for each in children for t in templates(each)] if isinstance(value, dict | list) else []
    )


def pod_spec(value):
    return templates(value)[0]["spec"]


def named(items, name):
    return next(item for item in items if item["name"] == name)


def sidecar_of(value):
    return named(pod_spec(value)["initContainers"], "muster")


def as_list(objects):
    return objects if isinstance(objects, list) else [objects]


def left_alone(objects, *arguments):
    """The one line that says why, having checked that nothing was changed."""
    result = inject(objects, *arguments)
    assert result.objects == as_list(objects)
    (line,) = result.err.splitlines()
    assert line.endswith("(left as it is)")
    return line


def gated(objects, *arguments):
    """The result, having checked that it passes lint and that a second run keeps it."""
    result = inject(objects, *arguments)
    assert "muster-state" in result.out, result.err
    assert (lint(result.out).out, inject(result.out).out) == ("", result.out)
    return result.objects


def neighbour(kind, name, spec, api="v1"):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def annotated(workload, **options):
    annotations = {f"muster/{key.replace('_', '-')}": value for key, value in options.items()}
    workload["metadata"]["annotations"] = annotations
    return workload


def trainer_of(value):
    return pod_spec(value)["containers"][0]


def variables_of(value):
    return {each["name"]: each.get("value") for each in sidecar_of(value)["env"]}


def waiter_flags(value):
    """Those of the waiter that holds the pod."""
    spec = pod_spec(value)
    for each in spec["initContainers"]:
        if each["name"] == "muster-wait":
            return " ".join(each["args"][3:] if "args" in each else each["command"][1:])
    return " ".join(wrapper_flags(value))


def wrapper_flags(value):
    """None if the trainer's command is not wrapped."""
    command = trainer_of(value).get("command") or []
    return command[1 : command.index("--")] if command[:1] == [WAIT] else None
