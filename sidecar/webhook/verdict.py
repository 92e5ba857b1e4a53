"""What the injector decides of one object, and the counts of those decisions."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram

from sidecar.manifests.field import Manifest
from sidecar.manifests.finding import Reason

GATED = "gated"
# Reasons to skip a workload, beside those of `inject`.
HAS_MUSTER, NOT_LABELLED = "has_muster", "not_labelled"
FAILURES = ("stranger", "unreadable", "too_large", "late", "api", "bug")


class Audited(NamedTuple):
    """What would have become of a workload."""

    result: str  # GATED, or why not
    evidence: str  # one of a few kinds; empty if it would not have been gated


@dataclass(frozen=True)
class Verdict:
    manifest: Manifest  # as it should be stored
    # GATED, or why not, for each workload that was judged now and not in an earlier review.
    results: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    audited: list[Audited] = field(default_factory=list)  # these are not among `results`


class Metrics:
    """What became of the workloads that this replica saw. Anyone may read it, so it names none."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        counter = partial(Counter, namespace="muster_injector", registry=registry)
        self._gated = counter("gated", "Workloads gated.")
        self._skipped = counter("skipped", "Workloads left as they were.", ["reason"])
        self.failed = counter("failed", "Reviews given up on.", ["reason"])
        audited = "Workloads under muster/inject=audit, by what would have become of them."
        self._audited = counter("audited", audited, Audited._fields)
        name = "muster_injector_review_seconds"
        self.seconds = Histogram(name, "How long a review took.", registry=registry)
        # From zero, so that `increase` sees the first of each.
        for reason in (*Reason, HAS_MUSTER, NOT_LABELLED):
            self._skipped.labels(reason)
        for reason in FAILURES:
            self.failed.labels(reason)

    def count(self, verdict: Verdict) -> None:
        for result in verdict.results:
            (self._gated if result == GATED else self._skipped.labels(result)).inc()
        for finding in verdict.audited:
            self._audited.labels(*finding).inc()
