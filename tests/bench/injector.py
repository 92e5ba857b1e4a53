"""Reviews by a real `muster webhook`, over TLS, with a stand-in for the API server's Services."""

import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

import psutil

from tests.bench.instruments import Meter, Row, span
from tests.rig.injector import ApiServer, Injector, review_of
from tests.unit.manifests.command import load, templates

REVIEWS = 200


def usual(kind):
    """The sample, filled out as a training job is."""
    manifest = load(kind)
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
