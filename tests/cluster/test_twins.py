"""Whatever happens to a running job, it does no worse with Muster than without."""

import pytest

from tests.cluster.twins.events import EVENTS, play
from tests.cluster.twins.nodes import COMMAND, SPARE_NODES
from tests.cluster.twins.run import TwinRun
from tests.cluster.workloads import MOST_SECONDS_LATER, SECONDS_FOR_A_GATE

pytestmark = [pytest.mark.cluster, pytest.mark.timed]

QUICK = {"crash", "eviction", "eviction-no-retries"}
CASES = [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.long]) for name in EVENTS]


@pytest.fixture
def event(request):
    if EVENTS[request.param].needs_node and not (COMMAND and SPARE_NODES):
        pytest.skip("set MUSTER_TEST_SPARE_NODES and MUSTER_TEST_NODE_COMMAND; see twins/nodes.py")
    return EVENTS[request.param]


@pytest.fixture
def run(event, namespace):
    made = TwinRun(namespace, event.kinds)
    yield made
    logs = made.recorder.describe()
    print(f"the event began at {made.event_time}\n{logs}")
    made.close()
    assert "Traceback" not in logs


@pytest.mark.parametrize("event", CASES, indirect=True)
def test_a_job_does_no_worse_with_muster(run, event):
    outcomes = play(run, event)

    for kind in event.kinds:
        print(f"{kind} without Muster: {outcomes[kind, False]}. With it: {outcomes[kind, True]}.")
    for kind in event.kinds:
        check(event, outcomes[kind, False], outcomes[kind, True])
    for twin in (each for each in run.twins if each.has_muster):
        if event is EVENTS["eviction"]:
            assert not twin.starts_while_saving()
        if twin.kind == "job" and not outcomes["job", True].has_ended:
            twin.tell(twin.pods_of(0)[-1], "finish")
            run.namespace.await_job(twin.name, "Complete")


def check(event, bare, ours):
    assert None not in (bare.seconds, ours.seconds)
    assert ours.has_ended <= bare.has_ended
    assert ours.needed_help <= bare.needed_help
    if not bare.seconds:
        assert not ours.seconds
    if event.saves:
        assert (bare.saved, ours.saved) == (True, True)
    if event.in_place:
        # The bare job may wait a minute for its back-off and for DNS, which would excuse too much.
        assert ours.new_pods == 0
        assert ours.seconds <= MOST_SECONDS_LATER
    else:
        assert ours.seconds <= bare.seconds + MOST_SECONDS_LATER + SECONDS_FOR_A_GATE
