"""Many members in one process: `host.py SIZE PORT FIRST STEP START SECONDS`.

It hosts every STEP-th rank from FIRST. They arrive evenly over SECONDS from the moment START, and
each fetches its `/env` once released. It prints a line when all have.
"""

import asyncio
import gc
import os
import sys
import time

import uvloop

from sidecar.config.pod import read_pod
from sidecar.config.settings import Settings
from sidecar.process import listener
from sidecar.process.serve import running
from sidecar.roster import Endpoint, parse_peers
from sidecar.runtime.sidecar import Sidecar
from tests.rig.crowd import allow_many_files
from tests.rig.job import Job


async def member(settings, arrives, released):
    await asyncio.sleep(arrives - time.monotonic())
    async with running(Sidecar(settings), listener.listen(settings), 4096) as sidecar:
        await sidecar.released.wait()
        reader, writer = await asyncio.open_connection(*settings.listen)
        writer.write(b"GET /env HTTP/1.0\r\n\r\n")
        assert b"MUSTER_PEER_ADDRESSES" in await reader.read()
        writer.close()
        released.put_nowait(settings.rank)
        await sidecar.failed


async def main(size, port, first, step, start, seconds):
    roster, pod = parse_peers("job-{rank}.svc", size, port), read_pod(os.environ)
    ranks, released = range(first, size, step), asyncio.Queue()
    async with asyncio.TaskGroup() as group:
        for rank in ranks:
            settings = Settings(roster, rank, Endpoint(Job.address(rank), port), pod)
            group.create_task(member(settings, start + seconds * arrival(rank, size), released))
        for _ in ranks:
            await released.get()
        print("all released", flush=True)


def arrival(rank, size):
    """From 0 to 1, in an order that has nothing to do with who neighbours whom."""
    return rank * 7919 % size / size


if __name__ == "__main__":
    allow_many_files()
    gc.set_threshold(50_000, 50, 1000)  # one pod's collections would be short; a crowd's are not
    uvloop.run(main(*map(int, sys.argv[1:5]), *map(float, sys.argv[5:])))
