"""Each rank's state in `/peers`, which the page and `muster status` draw."""

import pytest

from sidecar.cli.status_report import lines
from sidecar.messages.wire import Flaw
from tests.api.simulated import peers_of, waiting_for_rank_1, warn
from tests.rig.job import eventually
from tests.rig.sim.group import Group
from tests.rig.sim.watcher import IN_ALL_REDUCE
from tests.rig.supervised import TRAINER, running


def column(body, name):
    return [peer[name] for peer in body["peers"]]


@pytest.mark.parametrize("asked", [0, 2])
def test_a_crashed_rank_is_listed_as_failed_while_the_others_stop(make_job, asked):
    script = "trap '' TERM" + TRAINER
    pods = running(make_job(3), "--restarts", 1, "--stop-grace", 60, script=script)

    pods.end(1, 3)

    def settled():
        body = pods.sidecars[asked].get("/peers").json
        return column(body, "state") == ["stopping", "failed", "stopping"] and body

    body = eventually(settled)
    assert body["peers"][1]["trouble"]
    assert lines(body)[-3].split()[0] == "1"
    assert lines(body)[-3].endswith("exit 3")


def test_a_crash_without_restarts_is_not_called_a_shutdown(make_job):
    pods = running(make_job(2), "--diagnose")

    pods.end(1, 3)
    pods.waiters[1].exit_code()
    assert pods.sidecars[0].says("failed first (exit 3)").endswith("; rank 1 has exited")
    pods.sidecars[1].terminate()
    pods.sidecars[0].sees(1, "leaving")

    assert "shut down" not in pods.sidecars[0].says("has exited")
    assert column(pods.sidecars[0].get("/peers").json, "state") == ["ready", "failed"]


def test_a_stalled_rank_shows_the_stall_and_is_unknown_once_the_leader_is_lost():
    with Group(3, stall_after=60, diagnose=True, needs_connection=True) as group:
        pods = [group.add(rank, waiter=True) for rank in range(3)]
        warn(pods[2], Flaw("shm", "/dev/shm is 64 MiB", "mount more"))
        group.run(600)
        for pod in pods:
            pod.waiter.tree.watcher.pause(IN_ALL_REDUCE)
        group.run(100)
        stalled = peers_of(pods[1])["peers"][2]
        pods[0].die()
        group.run(60)
        lost = peers_of(pods[1])

    assert (stalled["state"], stalled["note"]) == ("stalled", None)
    assert stalled["state_seconds"] == pytest.approx(100, abs=5)
    assert column(lost, "state")[1:] == ["unknown", "unknown"]


def test_the_line_says_when_one_node_keeps_failing_first():
    with Group(3, restarts=9) as group:
        pods = [group.add(rank, waiter=True, node=f"gpu-{rank + 5}") for rank in range(3)]
        said = []
        for rank in (2, 1, 2, 2):
            group.run(60)
            pods[rank].waiter.tree.end(1)
            group.run(5)
            said.append(peers_of(pods[1])["summary"])

    assert not any("failure on node" in line for line in said[:2])
    assert "the second failure on node gpu-7" in said[2]
    assert said[3].endswith(
        "restarted, 4 of 9; the third failure on node gpu-7 "
        "(if the program is not at fault, cordon that node and delete the pod)"
    )


@pytest.mark.parametrize(
    ("slow", "state", "said"),
    [
        (False, "awaited", "7 ranks have waited 5m in all_reduce for rank 1 on node gpu-2, which "),
        (True, "slow", "rank 1 on node gpu-2 is slow: the others wait for it 80% of the time"),
    ],
)
def test_the_rank_that_the_others_wait_for_is_named_without_a_stall(slow, state, said):
    body = waiting_for_rank_1(slow)

    assert (body["stall"], body["waiting"]["ranks"]) == (None, [1])
    assert body["waiting"]["what"].startswith(said)
    assert body["summary"] == f"8/8 present; {body['waiting']['what']}"
    assert column(body, "state") == ["ready", state, *["ready"] * 6]
    assert lines(body)[-8].split()[0] == "1"


def test_a_line_that_is_too_long_drops_the_past_and_does_not_cut_it():
    with Group(3, restarts=3) as group:
        pods = [group.add(rank, waiter=True, node=f"{'n' * 40}-{rank}") for rank in range(3)]
        group.run(60)
        pods[2].freeze(1000)
        group.run(40)
        pods[0].waiter.tree.end(1)
        lines = set()

        group.run(120, lambda: lines.add(pods[0].summary))

    assert any("kubectl delete pod NAME --force" in line for line in lines)
    assert [line for line in lines if "..." in line] == []
