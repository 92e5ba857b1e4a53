"""A wait with one pod missing, sped up."""

import asyncio
import gc
import logging

import psutil
import pytest

from sidecar.watch.intervals import Intervals
from tests.rig.crowd import Crowd
from tests.rig.job import eventually

RETRIES_A_DAY = 86_400 // 2


async def census():
    gc.collect()
    return len(gc.get_objects()), len(asyncio.all_tasks()), psutil.Process().num_fds()


@pytest.mark.timeout(900)
@pytest.mark.parametrize("published", [False, True], ids=["no record", "refused"])
@pytest.mark.parametrize("days", [1 / 24, pytest.param(1, marks=pytest.mark.faults)])
def test_objects_tasks_descriptors_and_log_stay_flat(make_job, dns, caplog, days, published):
    caplog.set_level(logging.INFO, "muster")
    job = make_job(3)
    if published:
        job.publish(2)

    def retry(times):
        lookups = crowd.sidecars[0].lookups
        goal = sum(lookups.counts) + times * (2 if published else 1)
        eventually(lambda: dns.queries.clear() or sum(lookups.counts) >= goal, 800)
        return [
            min(figures) for figures in zip(*(crowd.call(census()) for _ in range(5)), strict=True)
        ]

    with Crowd(job) as crowd:
        crowd.start([0, 1], intervals=lambda rank: Intervals(rank, 3, scale=0.0005))
        objects, tasks, descriptors = retry(300)
        after = retry(int(RETRIES_A_DAY * days))

    assert after[0] <= objects + 1000
    assert after[1] <= tasks + 4
    assert after[2] <= descriptors + 4
    assert len(caplog.records) < 30
