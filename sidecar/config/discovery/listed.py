"""What a platform can add to a roster that the user wrote: its size, and this pod's place."""

from sidecar.config.discovery.facts import PlatformFacts, Stated
from sidecar.roster import Roster

_SIZES = ("LWS_GROUP_SIZE", "PET_NNODES", "NNODES")
_RANKS = ("LWS_WORKER_INDEX", "PET_NODE_RANK", "NODE_RANK", "SLURM_NODEID", "TPU_WORKER_ID")


def platform_size(facts: PlatformFacts) -> Stated | None:
    return facts.stated_size(*_SIZES)


def platform_rank(facts: PlatformFacts, roster: Roster) -> Stated | None:
    """For a pod whose hostname is its node's, as under hostNetwork."""
    if facts.pod.cluster_name:  # it has a name of its own, so the roster should list it
        return None
    if rank := facts.number(*_RANKS):
        return rank
    index = facts.number("JOB_COMPLETION_INDEX")
    if not index:
        return None
    # The index counts within one Job, and a JobSet's roster may span several.
    suffix = f"-{index.value}"
    alike = [rank for rank, (host, _) in enumerate(roster) if host.split(".")[0].endswith(suffix)]
    return index if alike in ([], [index.value]) else None
