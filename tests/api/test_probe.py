"""The route of the liveness probe, asked as the kubelet asks it."""

import signal

from sidecar.runtime.kubelet import EXPLAIN_AFTER
from tests.api.scenes import probe
from tests.rig.job import eventually
from tests.rig.supervised import Supervised, running


def test_a_failure_answers_the_probe_once_and_no_other_caller_can_take_it(make_job):
    pods = running(make_job(2), "--restarts", 1)
    leader = pods.sidecars[0]
    pods.end(1, 3)
    pods.await_attempt(1)

    visitor, stranger = leader.get("/v1/events"), probe(leader, source="127.9.0.1")
    first, second = probe(leader), probe(leader)

    assert (visitor.status, visitor.text) == (200, "")
    assert first == stranger
    assert first[0] == 300
    assert first[1].startswith("Failure 1: rank 1 on node gpu-1 failed first (exit 3) after ")
    assert second == (200, "")


def test_a_long_wait_is_an_event(make_job):
    pods = Supervised(make_job(2))
    pods.env = {EXPLAIN_AFTER: "0"}
    pods.start(0)
    leader = pods.sidecars[0].up()
    leader.says("1/2 present; rank 1 has no DNS record")

    told = probe(leader)

    assert told[0] == 300
    assert told[1].startswith("1/2 present; rank 1 has no DNS record (")


def test_a_sidecar_stays_until_the_kubelet_has_its_last_event(make_job):
    pods = running(make_job(2), "--restarts", 1, "--fatal-exit-codes", 42)
    leader = pods.sidecars[0]
    pods.end(1, 3)
    pods.await_attempt(1)
    assert probe(leader)[0] == 300

    pods.end(1, 42)
    eventually(lambda: "gave up" in leader.log)
    leader.signal(signal.SIGTERM)
    pods.sidecars[1].sees(0, "leaving")

    assert "Gave up after failure 2: exit 42 is fatal; rank 1 on node gpu-1" in probe(leader)[1]
    assert leader.exit_code() == 0
