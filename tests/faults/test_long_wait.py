"""A wait with one pod missing, on the virtual clock."""

import gc
import logging

import pytest

from sidecar.runtime.summary_log import SummaryLog
from tests.rig.sim.group import Group


def objects():
    gc.collect()
    return len(gc.get_objects())


@pytest.mark.parametrize("published", [False, True], ids=["no record", "refused"])
@pytest.mark.parametrize("hours", [1, pytest.param(24, marks=pytest.mark.faults)])
def test_memory_and_traffic_stay_flat(hours, published):
    with Group(3) as group:
        group.add(0), group.add(1), group.add(2, publish=published, sidecar=False)
        group.run(600)
        before, lookups = objects(), group.network.lookups

        group.run(hours * 3600)

        assert objects() <= before + 200
        assert (group.network.lookups - lookups) / (hours * 3600) < 1
        assert group.pods[1].summary.startswith("2/3 present; rank 2")


@pytest.mark.parametrize("missing", [0, 2])
def test_the_log_says_it_once_and_then_ever_more_rarely(caplog, missing):
    caplog.set_level(logging.INFO, "muster")

    def keep_log(sidecar):
        driver = sidecar.driver
        driver.spawn(SummaryLog(driver, "job").keep())

    with Group(3) as group:
        member, _ = group.add(1), group.add(2 - missing)
        group.run(3)
        member.tell(keep_log)
        group.run(25)
        assert len(caplog.records) == 1

        group.run(3600)

    assert len(caplog.records) == 8
    assert all(f"rank {missing} has no DNS record" in each.message for each in caplog.records)


def test_a_leader_of_thousands_caps_its_lookups():
    with Group(2000) as group:
        group.add(0)
        group.run(5)
        before = group.network.lookups

        group.run(30)

        assert (group.network.lookups - before) / 30 < 150
