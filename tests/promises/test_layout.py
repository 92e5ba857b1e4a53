import pytest

from tests.bench.calls import calls_between_files, crash, stall

POD = {f"core/{name}.py" for name in ("participant", "decider", "leader", "member")}


@pytest.mark.parametrize("event", [crash, stall])
def test_supervision_and_inquiry_never_call_back_into_the_pod(event):
    calls = calls_between_files(event, seconds=8)

    callers = {caller for caller, callee in calls if callee in POD}
    reached = {callee for _, callee in calls}

    assert {"core/supervision.py", "stalls/inquiry.py"} <= reached
    assert not [name for name in callers if name.startswith(("core/supervision", "stalls/"))]
    assert not [name for name in callers if name.startswith(("core/judge", "report/findings"))]
