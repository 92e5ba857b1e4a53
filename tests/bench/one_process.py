"""One sidecar beside a bare FastAPI app, in alternating runs."""

import contextlib
import itertools
import selectors
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from tests.bench.instruments import Meter, Row, connect, first_reply, fresh_job, send, span


def bare_app(job):
    return job.sidecar(
        [sys.executable, Path(__file__).with_name("bare_app.py"), job.port], "127.0.0.1"
    )


def cold_start():
    ours, theirs, cpu = [], [], []
    for _ in range(11):
        with fresh_job(8) as job:
            began = time.monotonic()
            pod = job.start(1, "--state-dir", job.state_dir(1))
            ours.append(first_reply(pod.host, job.port) - began)
            cpu.append(Meter(pod).cpu())
            pod.kill()
            began = time.monotonic()
            theirs.append(first_reply(bare_app(job).host, job.port) - began)
    ratio = median(ours) / median(theirs)
    figure = f"{span(median(ours))} ({ratio:.2f}x; {median(cpu):.2f} CPU-s)"
    beside = f"bare app: {span(median(theirs))}"
    yield Row("Cold start to first reply", figure, beside, "1.35x", ratio <= 1.35)


def requests_a_second(server, seconds=2, connections=16):
    with selectors.DefaultSelector() as selector:
        for _ in range(connections):
            selector.register(
                send(connect(server.host, server.port), "/ready"), selectors.EVENT_READ
            )
        answered, end = 0, time.monotonic() + seconds
        while time.monotonic() < end:
            for key, _ in selector.select(1):
                if key.fileobj.recv(65536).endswith(b"}"):
                    answered += 1
                    send(key.fileobj, "/ready")
        for key in selector.get_map().values():
            key.fileobj.close()
    return answered / seconds


def throughput():
    with fresh_job(8) as job:
        pod, bare = job.start(0), bare_app(job)
        pod.says("no DNS record")
        first_reply(bare.host, job.port)
        rates = [(requests_a_second(pod), requests_a_second(bare)) for _ in range(5)]
    ours, theirs = map(median, zip(*rates, strict=True))
    figure, beside = f"{ours:,.0f}/s ({ours / theirs:.0%})", f"bare app: {theirs:,.0f}/s"
    yield Row("`/ready` throughput, while waiting", figure, beside, "80%", ours / theirs >= 0.8)


def flood():
    """1,000 connections ask a leader of 1,024 for its costliest answers, as fast as they can."""
    paths = itertools.cycle(["/peers", "/metrics", "/v1/ranks", "/v1/report?rank=5&incarnation={}"])

    def press(pod, seconds):
        with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
            for _ in range(1000):
                sock = stack.enter_context(send(connect(pod.host, pod.port), "/healthz"))
                selector.register(sock, selectors.EVENT_READ, next(paths))
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                for key, _ in selector.select(1):
                    try:
                        data = key.fileobj.recv(1 << 20)
                        if data.startswith(b"HTTP/"):
                            send(key.fileobj, key.data.format(time.monotonic_ns()))
                    except ConnectionError:
                        data = b""
                    if not data:
                        selector.unregister(key.fileobj)

    with fresh_job(1024) as job, ThreadPoolExecutor(1) as pool:
        pod = job.start(0)
        pod.says("no DNS record")
        pressing, delays = pool.submit(press, pod, 10), []
        while not pressing.done():
            began = time.monotonic()
            assert pod.get("/healthz").status == 200
            delays.append(time.monotonic() - began)
            time.sleep(0.05)
        pressing.result()
        figure = f"{span(max(delays))}, peak {Meter(pod).mib('VmHWM'):.0f} MiB"
    yield Row(
        "Slowest `/healthz` under a flood, leader of 1,024", figure, "", "1 s", max(delays) < 1
    )
