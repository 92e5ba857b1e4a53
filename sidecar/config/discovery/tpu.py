"""The hosts of one TPU slice."""

from sidecar.config.discovery.evidence import Evidence, Found
from sidecar.errors import ConfigError


def tpu(evidence: Evidence) -> Found | None:
    hosts = evidence.text("TPU_WORKER_HOSTNAMES").replace(",", " ").split()
    if not hosts:
        return None
    slices = evidence.number("MEGASCALE_NUM_SLICES")
    if slices and slices.value > 1:
        raise ConfigError(
            f"TPU_WORKER_HOSTNAMES names one slice, but MEGASCALE_NUM_SLICES is {slices.value}; "
            "set --peers to the pods that start together"
        )
    return Found("TPU slice", "TPU_WORKER_HOSTNAMES", hosts, evidence.stated_rank("TPU_WORKER_ID"))
