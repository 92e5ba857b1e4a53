"""What each pod costs a leader that meets them all at once, beside the same I/O on bare uvloop."""

import sys
import time
from statistics import median

from tests.bench.instruments import Meter, Row, fresh_job
from tests.bench.large import ROOT, gather
from tests.rig.job import eventually


def cold_start():
    with fresh_job(1) as job:
        return Meter(job.start(0, "--state-dir", job.state_dir(0)).up()).cpu()


def gathering(size):
    """From the leader's launch until every member has its `/env`."""
    with fresh_job(size) as job:
        hosts = gather(job, 1, size / 200)
        time.sleep(size / 100)  # until each member has looked for its neighbours
        meters = [Meter(host) for host in hosts]

        def quiet():
            before = sum(meter.demand() for meter in meters)
            time.sleep(1)
            return sum(meter.demand() for meter in meters) - before < 0.3 * len(hosts)

        eventually(quiet, 300)
        leader = job.start(0, "--state-dir", job.state_dir(0))
        eventually(lambda: all("all released" in host.log for host in hosts), 600)
        return Meter(leader).cpu()


def floor(size):
    with fresh_job(size) as job:
        for rank in range(size):
            job.publish(rank)

        def run(role):
            module = [sys.executable, "-m", "tests.bench.bare_group"]
            return job.run([*module, role, size, job.port, job.dns.port], {"PYTHONPATH": ROOT})

        members = run("members")
        eventually(lambda: "listening" in members.log, 60)
        leader = run("leader")
        assert leader.exit_code(120) == 0, leader.log
        return float(leader.log.split()[1])


def for_each_pod(size, runs):
    cold = median(cold_start() for _ in range(3))
    pairs = [(gathering(size) - cold, floor(size)) for _ in range(runs)]
    ours, bare = (median(seconds) / size * 1000 for seconds in zip(*pairs, strict=True))
    yield Row(
        f"{size:,} pods, the leader last: its CPU for each pod, less its cold start",
        f"{ours:.2f} ms ({ours / bare:.1f}x)",
        f"bare uvloop: {bare:.2f} ms",
        "1.5 ms",
        ours <= 1.5,
    )
