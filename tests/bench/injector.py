"""Reviews by a real `muster webhook`, over TLS, with a stand-in for the API server."""

import http.client
import json
import ssl
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles
from threading import Barrier

import psutil

from tests.api.webhook.workloads import load
from tests.bench.instruments import Meter, Row, span
from tests.rig.injector import ApiServer, Injector, review_of
from tests.unit.manifests.command import templates

REVIEWS = 200
BURST, LATENCY, TIMEOUT = 100, 0.25, 3
ASKS_FOR_A_GATE = {"muster/inject": "true"}


def usual(kind):
    """The sample, filled out as a training job is."""
    manifest = load(kind, annotations=ASKS_FOR_A_GATE)
    for template in templates(manifest):
        template["spec"]["volumes"] = [{"name": f"v{n}", "emptyDir": {}} for n in range(5)]
        template["spec"]["containers"][0] |= {
            "env": [{"name": f"SETTING_{n}", "value": "a" * 20} for n in range(30)],
            "volumeMounts": [{"name": f"v{n}", "mountPath": f"/v{n}"} for n in range(5)],
            "resources": {"limits": {"cpu": "64", "memory": "512Gi", "nvidia.com/gpu": "8"}},
        }
    return manifest


def reviews():
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(ApiServer()) as api,
        closing(Injector(Path(directory), api)) as injector,
    ):
        for kind in ("job", "jobset", "pytorchjob"):
            manifest = usual(kind)
            yield _row(injector, f"a new {manifest['kind']}", review_of(manifest))
        stored = injector.admit(usual("jobset")).manifest
        yield _row(injector, "a JobSet applied again", review_of(usual("jobset"), stored))
        yield _burst(injector, api, "in one namespace", lambda number: "burst")
        yield _burst(injector, api, "in a namespace each", lambda number: f"burst-{number}")
        api.reset()
        yield _many_parts(injector)
        yield Row("The injector's peak memory", f"{Meter(injector).mib('VmHWM'):.0f} MiB")


def _row(injector, what, review):
    times, process = [], psutil.Process(injector.popen.pid)
    used = sum(process.cpu_times()[:2])
    for _ in range(REVIEWS):
        began = time.monotonic()
        reply = injector.client.post("/inject", json=review)
        times.append(time.monotonic() - began)
        assert "patch" in reply.json()["response"]
    worst = quantiles(times, n=100)[98]
    cpu = (sum(process.cpu_times()[:2]) - used) / REVIEWS
    beside = f"median: {span(median(times))}; CPU: {span(cpu)}"
    return Row(f"Review of {what}, 99th percentile", span(worst), beside, "50 ms", worst < 0.05)


def _burst(injector, api, where, namespace_of):
    """Each has a new connection, and each namespace still needs its Service."""
    api.pause = lambda: time.sleep(LATENCY)
    trust, together = ssl.create_default_context(cadata=injector.certificate), Barrier(BURST)

    def create(number):
        body = json.dumps(review_of(usual("job"), namespace=namespace_of(number)))
        caller = http.client.HTTPSConnection("127.0.0.1", injector.port, timeout=60, context=trust)
        with closing(caller):
            together.wait()
            began = time.monotonic()
            caller.request("POST", f"/inject?timeout={TIMEOUT}s", body)
            answer = caller.getresponse().read()
        return time.monotonic() - began, b'"patch"' in answer

    with ThreadPoolExecutor(BURST) as callers:
        results = list(callers.map(create, range(BURST)))
    gated = sum(is_gated and took < TIMEOUT for took, is_gated in results)
    what = f"{BURST} creates at once {where}, at {span(LATENCY)} for each API request"
    slowest = f"the slowest took {span(max(results)[0])}"
    return Row(what, f"{gated} gated in {TIMEOUT} s", slowest, "all", gated == BURST)


def _many_parts(injector):
    """The larger one is gated in full, and only then found too large for etcd."""

    def seconds(count):
        jobset = load("jobset", annotations=ASKS_FOR_A_GATE)
        part = jobset["spec"]["replicatedJobs"][0]
        jobset["spec"]["replicatedJobs"] = [part | {"name": f"p{n}"} for n in range(count)]
        began = time.monotonic()
        reply = injector.client.post("/inject?timeout=30s", json=review_of(jobset))
        assert "out of time" not in reply.text
        return time.monotonic() - began

    few, many = (median(seconds(count) for _ in range(3)) for count in (64, 256))
    beside = f"{many / few:.1f} times that of 64"
    return Row("Review of 256 replicated Jobs", span(many), beside, "5 times", many <= 5 * few)
