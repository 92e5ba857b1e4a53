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
