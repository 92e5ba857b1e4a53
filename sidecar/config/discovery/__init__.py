"""The group, from what the platform tells its pods.

Each platform has one function. It returns None where there is no sign of that platform, and raises
ConfigError, naming what to set, where the signs are partial or contradict each other.
"""

from sidecar.config.discovery.facts import Found, PlatformFacts
from sidecar.config.discovery.kubeflow import pytorch_job, tf_config, train_job
from sidecar.config.discovery.kubernetes import leader_worker_set, numbered_pods
from sidecar.config.discovery.slurm import slurm
from sidecar.config.discovery.tpu import tpu
from sidecar.config.discovery.volcano import volcano
from sidecar.errors import ConfigError

# Only the platform sets these variables, so where two are present they must name the same pods.
_PLATFORMS = (leader_worker_set, tf_config, volcano, slurm)
# People set torchrun's variables on any platform, and every pod has a name. These come last.
_FALLBACKS = (pytorch_job, train_job, numbered_pods)
_HINTS = ("PET_MASTER_ADDR", "MASTER_ADDR", "PET_NNODES", "NNODES", "WORLD_SIZE")


def discover(facts: PlatformFacts) -> Found:
    if findings := [found for platform in _PLATFORMS if (found := platform(facts))]:
        for other in findings[1:]:
            _check_agreement(findings[0], other)
        return findings[0]
    if found := _workload_or_slice(facts):
        return found
    hints = " and ".join(name for name in _HINTS if facts.text(name))
    why = f" (their names do not follow from {hints})" if hints else ""
    raise ConfigError(
        f"no peers given or discovered{why}; "
        "set --peers (or MUSTER_PEERS), or use '--peers none' for this pod alone"
    )


def _workload_or_slice(facts: PlatformFacts) -> Found | None:
    """A TPU's variables describe the hardware, which may be only a part of the workload."""
    hardware = tpu(facts)
    try:
        workload = next(filter(None, (platform(facts) for platform in _FALLBACKS)), None)
    except ConfigError:
        # Every pod on a one-host TPU is told `localhost`, however many the workload has.
        if hardware and len(hardware.hosts) > 1:
            return hardware
        raise
    if workload and hardware and _short_names(workload) == _short_names(hardware):
        return hardware
    return workload or hardware


def _check_agreement(one: Found, other: Found) -> None:
    if _short_names(one) != _short_names(other):
        raise ConfigError(
            f"{one.platform} ({one.source}) and {other.platform} ({other.source}) name different "
            "pods; set --peers to those that start together"
        )


def _short_names(found: Found) -> list[str]:
    """Platforms spell out more or less of the domain, and order their roles differently."""
    return sorted(host.lower().partition(".")[0] for host in found.hosts)
