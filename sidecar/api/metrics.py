"""Prometheus metrics, read from the state at each scrape."""

from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sidecar.runtime.sidecar import Sidecar

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Collector(Collector):
    def __init__(self, sidecar: Sidecar) -> None:
        self._sidecar = sidecar

    def collect(self) -> Iterator[Metric]:
        barrier, progress = self._sidecar.barrier, self._sidecar.view.progress
        yield GaugeMetricFamily("muster_released", "1 once this pod is released.", barrier.opened)
        yield GaugeMetricFamily("muster_whole", "1 while every rank is ready.", barrier.whole)
        yield GaugeMetricFamily("muster_pods_expected", "The size of the group.", barrier.size)
        yield GaugeMetricFamily("muster_pods_present", "Ranks that are ready.", progress.present)


def render(sidecar: Sidecar) -> bytes:
    return generate_latest(_Collector(sidecar))
