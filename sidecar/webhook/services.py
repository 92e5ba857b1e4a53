"""The headless Services that the injector creates.

A workload has no UID at admission, so it cannot own a Service, and one for each would pile up.
Instead, a namespace's workloads share a fixed few.
"""

import zlib

from sidecar.manifests.checks.service import service_for
from sidecar.manifests.read.pod import SERVICE_LABEL
from sidecar.webhook.verdict import Manifest

# No dash, since `inject` and the chart name their Services `muster-<workload>`.
SHARED = ["muster", *(f"muster{number}" for number in range(1, 17))]

_SMALL_GROUP = 16


def shared_name(size: int, workload: str) -> str:
    """Large groups are spread out, since some DNS servers know only 1,000 pods of a Service."""
    if size <= _SMALL_GROUP:
        return SHARED[0]
    return SHARED[1 + zlib.crc32(workload.encode()) % (len(SHARED) - 1)]


def shared_service(name: str) -> Manifest:
    labels = {"app.kubernetes.io/managed-by": "muster-injector"}
    return service_for({SERVICE_LABEL: name}, {"name": name, "labels": labels})
