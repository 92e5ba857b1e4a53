"""A wait with one pod missing, on the virtual clock."""

import gc

import pytest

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
