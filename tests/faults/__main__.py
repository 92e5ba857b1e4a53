"""`python -m tests.faults start|restart SEED... [--partitions]`.

`--partitions` needs root and a network namespace of its own.
"""

import contextlib
import signal
import sys
import tempfile
from pathlib import Path

from tests.faults import launch, restart_launch
from tests.rig.dns_server import DnsServer
from tests.rig.job import Job


def run(kind, seed, partitions):
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.closing(DnsServer(seed=seed)) as dns,
        contextlib.closing(Job(2 + seed % 3, dns, Path(directory), forks=True)) as job,
    ):
        try:
            kind.Launch(seed, job, partitions).run()
        except BaseException:
            print(*(process.log for process in job.processes), sep="---\n")
            raise


def main(kind, *words):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    for seed in filter(str.isdigit, words):
        print(f"== seed {seed}", flush=True)
        run({"start": launch, "restart": restart_launch}[kind], int(seed), "--partitions" in words)


main(*sys.argv[1:])
