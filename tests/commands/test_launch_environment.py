"""`muster wait` and an eval of `/env` give a trainer the same variables."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.runtime.launch import shell_lines
from sidecar.wait_client.environment import merged

EXPECTED = {
    "MASTER_ADDR": "127.1.0.1",
    "MASTER_PORT": "29500",
    "NNODES": "2",
    "NODE_RANK": "1",
    "PET_MASTER_ADDR": "127.1.0.1",
    "PET_MASTER_PORT": "29500",
    "PET_NNODES": "2",
    "PET_NODE_RANK": "1",
    "MUSTER_PEER_ADDRESSES": "127.1.0.1,127.1.0.2",
    "MUSTER_LOCAL_ADDRESS": "127.1.0.2",
    "MUSTER_INTERFACE": "lo",
}


def evaluate(lines, preset, quote='"'):
    script = f"set -eu; eval {quote}$1{quote}; /usr/bin/env -0"
    output = subprocess.check_output(["/bin/sh", "-c", script, "sh", lines], env=preset)
    pairs = (entry.split("=", 1) for entry in output.decode().split("\0") if entry)
    return {name: value for name, value in pairs if name in EXPECTED}


def test_what_a_member_is_given(make_job):
    _, member = make_job(2).start_all()
    assert member.opens()

    assert member.get("/env?format=json").json == EXPECTED
    assert evaluate(member.get("/env").text, {}) == EXPECTED
    assert evaluate(member.get("/env").text, {}, quote="") == EXPECTED


def test_evaluating_the_503_by_mistake_fails_and_says_why(make_job):
    reply = make_job(2).start(0, "--require", "file:///no/';id;'`id`").up().get("/env")

    shell = subprocess.run(["sh", "-c", 'eval "$1"', "sh", reply.text], capture_output=True)

    assert (reply.status, shell.returncode, shell.stdout) == (503, 1, b"")
    assert shell.stderr.startswith(b"muster: not released: 0/2 present")


@pytest.mark.parametrize(
    "apply", [merged, lambda preset, values: evaluate(shell_lines(values), preset)]
)
@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ({"MASTER_PORT": "1"}, {"MASTER_PORT": "1", "PET_MASTER_PORT": "1"}),
        ({"PET_NNODES": "2:4"}, {"NNODES": "2:4", "PET_NNODES": "2:4"}),
        ({"NODE_RANK": "5", "PET_NODE_RANK": "6"}, {"NODE_RANK": "5", "PET_NODE_RANK": "6"}),
        ({"MUSTER_INTERFACE": "a b"}, {"MUSTER_INTERFACE": "a b"}),
        ({"MASTER_ADDR": ""}, {}),
        ({"MASTER_PORT": "tcp://10.96.0.7:80"}, {}),
    ],
)
def test_what_is_set_stays_and_its_twin_copies_it(apply, preset, changes):
    assert apply(preset, EXPECTED) == EXPECTED | changes


@settings(max_examples=50)
@given(st.text("a '\"$`\\;}{()\n*#", max_size=12))
def test_any_value_stays_text(value):
    values = EXPECTED | {"MUSTER_INTERFACE": value}

    assert evaluate(shell_lines(values), {}) == values
