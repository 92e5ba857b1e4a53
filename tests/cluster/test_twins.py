"""Whatever happens to a job, it does no worse with Muster than without."""

import pytest

from tests.cluster.twins.events import EVENTS, play
from tests.cluster.twins.nodes import COMMAND, SPARE_NODES
from tests.cluster.twins.run import TwinRun

pytestmark = pytest.mark.cluster

KINDS = ("job", "statefulset")
# This catches a needless back-off or deadline on a busy machine. `make bench-twins` gives times.
MUCH_LATER = 45


@pytest.fixture
def run(namespace):
    made = TwinRun(namespace, KINDS)
    yield made
    logs = made.recorder.describe()
    print(f"the event began at {made.event_time}\n{logs}")
    made.close()
    assert "Traceback" not in logs


@pytest.mark.parametrize("event", EVENTS)
def test_a_job_does_no_worse_with_muster(run, event):
    if EVENTS[event].needs_node and not (COMMAND and SPARE_NODES):
        pytest.skip("set MUSTER_TEST_SPARE_NODES and MUSTER_TEST_NODE_COMMAND; see twins/nodes.py")

    outcomes = play(run, EVENTS[event])

    for kind in KINDS:
        bare, ours = outcomes[kind, False], outcomes[kind, True]
        both = f"{kind} without Muster: {bare}. With it: {ours}."
        print(both)
        assert None not in (bare.seconds, ours.seconds), both
        assert ours.seconds <= (bare.seconds and bare.seconds + MUCH_LATER), both
        assert ours.saved >= bare.saved, both
        assert ours.needed_help <= bare.needed_help, both
    for twin in run.twins:
        if twin.has_muster and event == "eviction":
            assert twin.outcome().saved
            assert not twin.starts_while_saving()
        if twin.has_muster and twin.kind == "job":
            twin.tell(twin.pods_of(0)[-1], "finish")
            run.namespace.await_job(twin.name, "Complete")
