"""What the probe prints for the kubelet to turn into Events."""

from dataclasses import replace

import pytest

from sidecar.core import history as rules
from sidecar.messages.wire import Evidence, History
from sidecar.runtime.event_file import EventFile
from sidecar.runtime.state_dir import StateDir
from sidecar.wait_client.events import print_new_events
from tests.unit.core.group import Group

RUNNING = History(round=1, began=100.0)
BLAMES_THE_VICTIM = rules.with_evidence(RUNNING, Evidence(1, 2, "", "exit 1", 0, 1), 200, "aa", ())
CORRECTED = rules.with_evidence(
    BLAMES_THE_VICTIM, Evidence(1, 1, "", "out of memory", 0, 137), 199, "aa", ()
)
RESTARTED = rules.next_round(CORRECTED, 201.0, is_attempt=True)
TRUE_RECORD = "Failure 1: rank 1 failed first (out of memory) after 99s\n"


@pytest.fixture
def probe_after(tmp_path, capsys):
    """Give a rank each history in turn, and return what its probe then prints."""
    group = Group(3)
    group.arrive(0, 1, 2, restarts=3)
    state_dir, files = StateDir(tmp_path), {}

    def probe(rank, *histories):
        pod = group.pods[rank].participant
        events = files.setdefault(rank, EventFile(pod, state_dir))
        for history in histories:
            pod.state = replace(pod.state, history=history)
            events.update(0.0)
        print_new_events(str(tmp_path))
        return capsys.readouterr().out

    return probe


@pytest.mark.parametrize(("rank", "printed"), [(0, TRUE_RECORD), (1, TRUE_RECORD), (2, "")])
def test_a_correction_that_comes_with_the_restart_is_recorded(probe_after, rank, printed):
    assert probe_after(rank, BLAMES_THE_VICTIM, RESTARTED) == printed


def test_an_event_that_was_already_printed_is_followed_by_its_correction(probe_after):
    assert probe_after(0, BLAMES_THE_VICTIM).startswith("Failure 1: rank 2 ")
    assert probe_after(0, RESTARTED) == TRUE_RECORD


def test_a_restart_does_not_repeat_the_event(probe_after):
    assert probe_after(0, CORRECTED) == TRUE_RECORD
    assert probe_after(0, RESTARTED) == ""
