"""The hosts of one TPU slice."""

from sidecar.config.discovery.facts import Found, PlatformFacts
from sidecar.errors import ConfigError


def tpu(facts: PlatformFacts) -> Found | None:
    hosts = facts.text("TPU_WORKER_HOSTNAMES").replace(",", " ").split()
    if not hosts:
        return None
    slices = facts.number("MEGASCALE_NUM_SLICES")
    if slices and slices.value > 1:
        raise ConfigError(
            f"TPU_WORKER_HOSTNAMES names one slice, but MEGASCALE_NUM_SLICES is {slices.value}; "
            "set --peers to the pods that start together"
        )
    return Found("TPU slice", "TPU_WORKER_HOSTNAMES", hosts, facts.stated_rank("TPU_WORKER_ID"))
