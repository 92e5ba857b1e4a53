"""State directories as each release wrote them. Never regenerate one; add one at each release."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from sidecar.config.pod import Pod
from sidecar.messages.observation import identify
from sidecar.messages.states import Phase
from sidecar.messages.stored import Down, End, PodState
from sidecar.messages.wire import Identity, Launch
from sidecar.roster import parse_peers
from sidecar.runtime.state_dir import StateDir, StateFile
from tests.rig.supervised import Supervised

STATES = Path(__file__).with_name("states")
RENAMED = {"went_on": "started_anyway"}


def load(frozen, tmp_path, boot="boot-1", **changes):
    document = json.loads((frozen / "state.json").read_text())
    old = document.get("latch") or document["state"]
    old.update(changes)
    (directory := tmp_path / boot).mkdir()
    (directory / "state.json").write_text(json.dumps(document))
    owner = document["owner"]
    pod = Pod(uid=owner.pop("pod"), boot_id=boot)
    del owner["boot"]
    return old, StateFile(StateDir(directory), Identity(**owner), pod, "").load()


def assert_kept(old, new):
    if isinstance(old, dict):
        for name, value in old.items():
            assert_kept(value, new[RENAMED.get(name, name)])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_kept(*pair)
    else:
        assert (new or None) == (old or None)


@pytest.mark.parametrize("frozen", sorted(STATES.glob("*/*")), ids=lambda p: "/".join(p.parts[-2:]))
def test_every_stored_value_is_kept(frozen, tmp_path):
    old, state = load(frozen, tmp_path)

    assert_kept(old, asdict(state))
    assert load(frozen, tmp_path, boot="boot-2")[1] is None


def test_the_first_format_has_an_open_gate_though_it_has_no_phase(tmp_path):
    _, state = load(STATES / "5127225/rank-0", tmp_path)

    launch = Launch("cc", "10.0.0.1,10.0.0.2", 29500)
    assert state == PodState("aa", launch, ("", "bb"), True, Phase.RELEASED)


@pytest.mark.parametrize(
    ("how", "end"),
    [
        ("exit 7", End.EXITED),
        ("its exit was not seen", End.UNSEEN),
        ("it was told to shut down", End.TERMINATED),
    ],
)
def test_the_words_for_a_commands_end_keep_their_meaning(how, end, tmp_path):
    _, state = load(STATES / "7ec42c9/rank-1", tmp_path, down=how, went_on=True)

    assert (state.down, state.started_anyway) == (Down(end, how), True)


@pytest.mark.parametrize(("release", "failures"), [("2f5cdb6", 1), ("7ec42c9", 2)])
def test_a_group_goes_on_with_its_history_and_its_budget(make_job, release, failures):
    pods = Supervised(job := make_job(2), "--restarts", 3)
    roster = parse_peers("job-{rank}.svc", 2, job.port)
    for rank in range(2):
        directory = shutil.copytree(STATES / release / f"rank-{rank}", job.state_dir(rank))
        document = json.loads((directory / "state.json").read_text())
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        document["owner"] |= asdict(identify(roster, rank, "", "ml")) | {"boot": boot}
        (directory / "state.json").write_text(json.dumps(document))

    pods.start_all().await_attempt(failures + 1)

    for sidecar in pods.sidecars.values():
        assert sidecar.says("restarted, 2 of 3")
        first, *later = sidecar.get("/peers").json["failures"]
        assert (first["rank"], first["exit_code"], len(later)) == (1, 7, failures)
