"""Workloads whose pods are numbered names under one headless Service."""

import re

from sidecar.config.discovery.facts import Found, PlatformFacts, Stated
from sidecar.errors import ConfigError
from sidecar.roster import check_length, is_address
from sidecar.text import plain


def leader_worker_set(facts: PlatformFacts) -> Found | None:
    """The leader is `<set>-<group>.<domain>`, and worker w is `<set>-<group>-<w>.<domain>`."""
    leader = facts.host("LWS_LEADER_ADDRESS")
    if not leader:
        for variable in ("LWS_GROUP_SIZE", "LWS_WORKER_INDEX"):
            if facts.text(variable):
                raise ConfigError(
                    f"{variable} is set, but LWS_LEADER_ADDRESS is not; set it, or --peers"
                )
        return None
    name, _, domain = leader.partition(".")
    if not domain or is_address(leader):
        raise ConfigError(
            f"LWS_LEADER_ADDRESS: {plain(leader, 80)!r} is not <leader>.<service>.<namespace>, "
            "so the workers' names are unknown; set --peers"
        )
    size = facts.stated_size("LWS_GROUP_SIZE")
    if not size:
        raise ConfigError("LWS_LEADER_ADDRESS is set, but LWS_GROUP_SIZE is not; set it, or --size")
    return Found(
        "LeaderWorkerSet",
        f"LWS_LEADER_ADDRESS and {size.source}",
        [leader, *(f"{name}-{worker}.{domain}" for worker in range(1, size.value))],
        facts.stated_rank("LWS_WORKER_INDEX"),
    )


def numbered_pods(facts: PlatformFacts) -> Found | None:
    """Indexed Job, JobSet and StatefulSet: the peers' names are ours, with other numbers."""
    full_name = facts.pod.cluster_name
    parts = re.fullmatch(r"([^.]+)-([0-9]{1,9})\.(.+)", full_name)
    is_job = bool(facts.text("JOB_COMPLETION_INDEX"))
    if not parts:
        if is_job or (facts.size and facts.pod.in_kubernetes):
            raise ConfigError(
                f"no peers given, and this pod ({plain(facts.pod.hostname, 80)!r}) has no "
                "numbered name under a Service to derive them from; set the pod's subdomain "
                "(a StatefulSet's serviceName), or --peers, which hostNetwork always needs"
            )
        return None
    check_length(full_name, "this pod's name")
    stem, number, domain = parts[1], int(parts[2]), parts[3]
    size = facts.stated_size("PET_NNODES", "NNODES")
    if not size:
        raise ConfigError(
            f"no peers given, and Kubernetes does not tell {plain(stem, 80)}-{number} how many "
            "it has; set --size (or MUSTER_SIZE) to the number of pods, or --peers"
        )
    if is_job:
        platform, first = _kind_of_job(stem, domain), 0
    else:
        platform, first = "StatefulSet", _first_ordinal(stem, number, size.value, facts.rank)
    return Found(
        platform,
        f"this pod's name and {size.source}",
        [f"{stem}-{first + rank}.{domain}" for rank in range(size.value)],
        facts.stated_rank("JOB_COMPLETION_INDEX") or Stated(number - first, "its ordinal"),
    )


def _kind_of_job(job: str, domain: str) -> str:
    """A JobSet's Jobs are `<set>-<replicated job>-<n>`, by default under the Service `<set>`."""
    service = domain.partition(".")[0]
    parts = re.fullmatch(rf"({re.escape(service)}-.+)-([0-9]{{1,9}})", job)
    if parts and int(parts[2]):
        raise ConfigError(
            f"no peers given, and {plain(job, 80)!r} is named like one of a JobSet's several Jobs, "
            f"whose sizes are unknown; set --peers like '{parts[1]}-{{0..1}}-{{0..3}}.{service}'"
        )
    return "JobSet" if parts else "Indexed Job"


def _first_ordinal(stem: str, ordinal: int, size: int, rank: int | None) -> int:
    """Pods are not told `ordinals.start`, but it follows from `--rank`."""
    first = 0 if rank is None else ordinal - rank
    if first < 0 or (rank is None and ordinal >= size):
        raise ConfigError(
            f"this pod ({plain(stem, 80)}-{ordinal}) cannot be rank "
            f"{ordinal if rank is None else rank} of {size}; check --size, or with ordinals.start "
            f"set --peers '{stem}-{{FIRST..LAST}}.SERVICE'"
        )
    return first
