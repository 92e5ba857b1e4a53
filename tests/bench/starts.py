"""Small groups of real processes, beside the scripts that people use today."""

import contextlib
import random
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.bench.instruments import Row, arrivals, connect, first_reply, fresh_job, send, span

RUNS = 5


class Start(NamedTuple):
    from_launch: float  # of the last pod, to the last release
    from_up: float
    spread: float
    queries: int


def schedule(size, over, seed):
    """(moment, rank), at random. The leader is last in every other run."""
    chance = random.Random(seed)
    ranks = chance.sample(range(size), size)
    if seed % 2:
        ranks.sort(key=lambda rank: rank == 0)
    moments = [0, *sorted(chance.uniform(0, over) for _ in range(size - 2)), over]
    began = time.monotonic()
    for moment, rank in zip(moments, ranks, strict=True):
        time.sleep(max(0, began + moment - time.monotonic()))
        yield rank


def muster(size, over, seed, settle=False, options=()):
    """With `settle`, the last pod comes only when the others' cold starts are over."""
    with fresh_job(size) as job, ThreadPoolExecutor(size) as pool, contextlib.ExitStack() as stack:

        def hold(pod):
            return send(connect(pod.host, pod.port), "/ready?wait=100")

        holds, pods = [], []
        for rank in schedule(size, over, seed):
            if settle and len(pods) == size - 1:
                list(map(type(pods[0]).up, pods))
                time.sleep(1.5)
            launched = time.monotonic()
            pods.append(job.start(rank, "--state-dir", job.state_dir(rank), *options))
            holds.append(pool.submit(hold, pods[-1]))
        up = pool.submit(first_reply, pods[-1].host, job.port)
        sockets = [stack.enter_context(held.result()) for held in holds]
        times = arrivals(sockets)
        assert all(sock.recv(4096).startswith(b"HTTP/1.1 200") for sock in sockets)
        last = max(times)
        return Start(last - launched, last - up.result(), last - min(times), len(job.dns.queries))


def scripted(size, over, seed, command, leader_last=False):
    """`command(job)` prints when it lets its pod go. The leader's port opens as it arrives."""
    with fresh_job(size) as job, contextlib.ExitStack() as stack:
        pods = []
        for rank in schedule(size, over, 2 * seed + 1 if leader_last else seed):
            job.publish(rank)
            if rank == 0:
                stack.enter_context(socket.create_server((job.address(0), job.port)))
            launched = time.monotonic()
            pods.append(stack.enter_context(subprocess.Popen(command(job), stdout=subprocess.PIPE)))
        times = arrivals([pod.stdout for pod in pods])
        assert all(pod.stdout.readline() == b"go\n" for pod in pods)
        last = max(times)
        return Start(last - launched, last - launched, last - min(times), len(job.dns.queries))


def polling(job):
    names = [job.name(rank) for rank in range(job.size)]
    return [sys.executable, Path(__file__).with_name("poller.py"), str(job.dns.port), *names]


def wait_for_it(job):
    return ["wait-for-it", "-q", "-t", "60", f"{job.address(0)}:{job.port}", "--", "echo", "go"]


def nslookup(job):
    ask = f"nslookup -port={job.dns.port} {job.name(0)}. 127.0.0.1 >/dev/null"
    return ["sh", "-c", f"for i in $(seq 30); do {ask} && exec echo go; sleep 2; done"]


def typical(run, *args, **options):
    runs = [run(*args[:2], seed, *args[2:], **options) for seed in range(RUNS)]
    return Start(*map(median, zip(*runs, strict=True)))


def compare(measure, ours, theirs, name, times, extra=""):
    ratio = theirs / max(ours, 1e-6)
    beside = f"{name}: {span(theirs)} ({ratio:,.1f}x){extra}"
    return Row(measure, span(ours), beside, f"{times}x", ratio >= times)


def launch_to_release():
    ours, theirs = typical(muster, 8, 5), typical(scripted, 8, 5, polling)
    measure = "Last pod's launch to last release, 8 pods"
    yield compare(measure, ours.from_launch, theirs.from_launch, "5 s polling", 4)
    yield compare("Spread of those releases", ours.spread, theirs.spread, "5 s polling", 100)


def up_to_release():
    if not (shutil.which("wait-for-it") and shutil.which("nslookup")):
        yield Row("Last sidecar up to last release", "not run: needs wait-for-it and nslookup")
        return
    for size in (8, 32):
        ours = typical(muster, size, 5, settle=True)
        theirs = typical(scripted, size, 5, wait_for_it, leader_last=True)
        loop = typical(scripted, size, 5, nslookup, leader_last=True)
        for measure, field, times in [
            ("Last sidecar up to last release", "from_up", 5),
            ("Spread of releases", "spread", 30),
        ]:
            extra = f"; nslookup loop: {span(getattr(loop, field))}"
            figures = getattr(ours, field), getattr(theirs, field)
            yield compare(f"{measure}, {size} pods", *figures, "wait-for-it", times, extra)


def cost_of_preflight():
    """In alternating runs, so that a change in the machine's speed falls on both."""
    modes = ("warn", "off")
    runs = [
        [muster(8, 1, seed, settle=True, options=["--preflight", mode]).from_up for mode in modes]
        for seed in range(9)
    ]
    on, off = map(median, zip(*runs, strict=True))
    measure = "Last sidecar up to last release, 8 pods, with the built-in checks"
    yield Row(measure, span(on), f"without: {span(off)}", "25 ms more", on - off <= 0.025)


def dns_queries():
    for size in (16, 32):
        ours, theirs = muster(size, 10, 1).queries, scripted(size, 10, 1, polling).queries
        measure = f"DNS queries a pod, {size} pods over 10 s"
        beside = f"5 s polling: {theirs / size:.0f}, or 4x with a search list"
        yield Row(measure, f"{ours / size:.0f}", beside, "100", ours / size <= 100)


def late_record():
    delays = []
    for seed in range(RUNS):
        with fresh_job(4) as job:
            job.dns.cache_seconds, late = 30, seed % 4
            pods = [job.start(rank, publish=rank != late) for rank in range(4)]
            holds = [send(connect(pod.up().host, job.port), "/ready?wait=60") for pod in pods]
            time.sleep(1 + 2 * seed)
            job.publish(late)
            appeared = time.monotonic()
            delays.append(max(arrivals(holds)) - appeared)
            assert all(job.dns.plain_lookup(job.name(rank)) for rank in range(4))
    measure = f"Late record to last release, misses cached 30 s, worst of {RUNS}"
    yield Row(measure, span(max(delays)), "", "3 s", max(delays) <= 3)
