"""The short form of `twins.py`. It sleeps for most of its time."""

import pytest

from tests.frameworks import twins
from tests.frameworks.training import PATIENCE

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(2 * PATIENCE)]


def test_a_long_checkpoint_is_a_wait_and_no_stall_and_the_output_is_that_of_the_bare_job():
    outcome, alarms, waits = twins.watched("ddp", phases=["checkpoint"])

    assert alarms == []
    assert any("for rank 0 on node gpu-0, which is in write_slowly" in line for line in waits)
    assert outcome.exit_codes == [0, 0]
    assert outcome == twins.bare("ddp")
