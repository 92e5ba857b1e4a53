"""Many members in one process: `host.py SIZE PORT FIRST STEP START SECONDS`.

It hosts every STEP-th rank from FIRST. They arrive evenly over SECONDS from the moment START, and
each fetches its `/env` once released. It prints a line when all have. With BENCH_RESTARTS,
each has a command that starts and stops at once, and there is a line for each attempt. With
BENCH_STALL too, SIGUSR1 makes every command hang.
"""

import asyncio
import gc
import os
import signal
import sys
import time
from collections import Counter
from dataclasses import replace

import uvloop

from sidecar.cli import startup
from sidecar.cli.running import running
from sidecar.config.pod import read_pod
from sidecar.config.settings import Settings
from sidecar.messages.waiter import Command, Watched
from sidecar.roster import Endpoint, parse_peers
from sidecar.runtime.sidecar import Sidecar
from tests.rig.crowd import allow_many_files
from tests.rig.job import Job
from tests.rig.sim.watcher import IN_ALL_REDUCE, READING

RESTARTS = int(os.environ["BENCH_RESTARTS"]) if "BENCH_RESTARTS" in os.environ else None
STALL_AFTER = float(os.environ["BENCH_STALL"]) if "BENCH_STALL" in os.environ else None
STARTED = Counter()  # by attempt
HOSTED = []


class Supervised(Sidecar):
    def __init__(self, settings, hosted):
        super().__init__(settings)
        self._hosted, self._command = hosted, Command("bench", supervises=True)
        self.participant.hear_waiter(self._command, self.now())
        HOSTED.append(self)

    def hang(self, question=0):
        before, worker = self._command.watched, IN_ALL_REDUCE if self.settings.rank - 7 else READING
        since = before.quiet_since if before else time.monotonic()
        worker = replace(worker, joined=(self.participant.rank, self.participant.size))
        waiting_since = since if worker.is_waiting else None
        look = {"question": question, "processes": (worker,), "is_frozen": True}
        watched = Watched(True, since, waiting_since, **look)
        self._command = replace(self._command, watched=watched)
        self.participant.hear_waiter(self._command, self.now())
        self.settle()

    def _tell_waiters(self):
        pod, order = self.participant, self.participant.order(self._command)
        if self._command.watched and order.question != self._command.watched.question:
            self.hang(order.question)
        if (
            order.action not in ("start", "stop")
            or (order.action == "start") == self._command.running
        ):
            return
        is_start = order.action == "start"
        self._command = Command(
            "bench", True, True, round=order.round, running=is_start, stopped=not is_start
        )
        STARTED[pod.history.attempt] += is_start
        if is_start and STARTED[pod.history.attempt] == self._hosted:
            print(f"all started attempt {pod.history.attempt}", flush=True)
        pod.hear_waiter(self._command, self.now())
        self.settle()


async def supervised_member(settings, arrives, hosted):
    await asyncio.sleep(arrives - time.monotonic())
    async with running(Supervised(settings, hosted), startup.listen(settings), 4096) as sidecar:
        await sidecar.failed


async def member(settings, arrives, released):
    await asyncio.sleep(arrives - time.monotonic())
    async with running(Sidecar(settings), startup.listen(settings), 4096) as sidecar:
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
    asyncio.get_running_loop().add_signal_handler(
        signal.SIGUSR1, lambda: [each.hang() for each in HOSTED]
    )
    async with asyncio.TaskGroup() as group:
        for rank in ranks:
            listen, arrives = (
                Endpoint(Job.address(rank), port),
                start + seconds * arrival(rank, size),
            )
            settings = Settings(
                roster, rank, listen, pod, restarts=RESTARTS, stall_after=STALL_AFTER
            )
            if RESTARTS is None:
                group.create_task(member(settings, arrives, released))
            else:
                group.create_task(supervised_member(settings, arrives, len(ranks)))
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
