"""What became of the workloads that this replica saw. Anyone may read it, so it names none."""

from prometheus_client import CollectorRegistry, Counter, Histogram

from sidecar.manifests.finding import Reason
from sidecar.webhook.verdict import GATED, HAS_MUSTER, NOT_LABELLED, Audited

FAILURES = ("stranger", "unreadable", "too_large", "late", "api", "bug")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._gated = Counter("muster_injector_gated", "Workloads gated.", registry=registry)
        self._skipped = Counter(
            "muster_injector_skipped", "Workloads left as they were.", ["reason"], registry=registry
        )
        self._failed = Counter(
            "muster_injector_failed", "Reviews given up on.", ["reason"], registry=registry
        )
        self._audited = Counter(
            "muster_injector_audited",
            "Workloads under muster/inject=audit, by what would have become of them.",
            ["result", "evidence"],
            registry=registry,
        )
        self.seconds = Histogram(
            "muster_injector_review_seconds", "How long a review took.", registry=registry
        )
        # From zero, so that `increase` sees the first of each.
        for reason in (*Reason, HAS_MUSTER, NOT_LABELLED):
            self._skipped.labels(reason)
        for reason in FAILURES:
            self._failed.labels(reason)

    def judged(self, result: str) -> None:
        (self._gated if result == GATED else self._skipped.labels(result)).inc()

    def audited(self, finding: Audited) -> None:
        self._audited.labels(finding.result, finding.evidence).inc()

    def failed(self, reason: str) -> None:
        self._failed.labels(reason).inc()
