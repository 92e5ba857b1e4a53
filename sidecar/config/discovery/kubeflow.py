"""Kubeflow's PyTorchJob, TrainJob and TFJob."""

import json
import re

from sidecar.config.discovery.facts import Found, PlatformFacts, Stated
from sidecar.errors import ConfigError
from sidecar.roster import parse_endpoint, same_host
from sidecar.text import plain

# TensorFlow's own order: the chief leads, or else worker 0. An evaluator is no part of the cluster.
_TF_ROLES = ("chief", "master", "worker", "ps")


def pytorch_job(facts: PlatformFacts) -> Found | None:
    """`<job>-master-0`, then `<job>-worker-<i>`. An elastic job may have workers alone."""
    variable = "PET_MASTER_ADDR" if facts.text("PET_MASTER_ADDR") else "MASTER_ADDR"
    if job := re.fullmatch(r"([^.]+)-master-0", facts.host(variable)):
        masters = [job[0]]
    elif job := re.fullmatch(r"([^.]{1,63})-worker-0:[0-9]+", facts.text("PET_RDZV_ENDPOINT")):
        masters, variable = [], "PET_RDZV_ENDPOINT"
    else:
        return None
    size = _pytorch_pods(facts, variable)
    return Found(
        "PyTorchJob",
        f"{variable} and {size.source}",
        masters + [f"{job[1]}-worker-{index}" for index in range(size.value - len(masters))],
        facts.stated_rank("PET_NODE_RANK", "RANK"),
    )


def _pytorch_pods(facts: PlatformFacts, seen: str) -> Stated:
    """WORLD_SIZE counts processes. It is used to check the number of pods, but never to find it."""
    size = facts.stated_size("PET_NNODES")
    if not size:
        raise ConfigError(
            f"{seen} names a PyTorchJob, but PET_NNODES is not set, and WORLD_SIZE may count "
            "processes; set --size to the number of pods"
        )
    world = facts.number("WORLD_SIZE") if facts.size is None else None
    if world and world.value % size.value:
        raise ConfigError(
            f"WORLD_SIZE is {world.value}, which is no multiple of PET_NNODES ({size.value}); "
            "correct one, or set --size to the number of pods"
        )
    return size


def train_job(facts: PlatformFacts) -> Found | None:
    """Pod i is `<job>-node-0-<i>.<job>`, and pod 0 is the master."""
    master = re.fullmatch(r"([^.]+)-0\.(.+)", facts.host("PET_MASTER_ADDR"))
    if not master:
        return None
    size = facts.stated_size("PET_NNODES")
    if not size:
        raise ConfigError("PET_MASTER_ADDR is set, but PET_NNODES is not; set it, or --size")
    hosts = [f"{master[1]}-{rank}.{master[2]}" for rank in range(size.value)]
    own_name = facts.pod.cluster_name
    if own_name and not any(same_host(own_name, host.lower()) for host in hosts):
        raise ConfigError(
            f"this pod ({plain(own_name, 80)!r}) is not among the {size.value} that are named like "
            f"PET_MASTER_ADDR ({plain(master[0], 80)!r}); set --peers"
        )
    rank = facts.stated_rank("PET_NODE_RANK", "JOB_COMPLETION_INDEX")
    return Found("TrainJob", f"PET_MASTER_ADDR and {size.source}", hosts, rank)


def tf_config(facts: PlatformFacts) -> Found | None:
    """The ports in it are TensorFlow's, so only the hosts are taken."""
    if facts.text("TF_CONFIG") in ("", "{}"):
        return None
    cluster, task = _parse_tf_config(facts.text("TF_CONFIG"))
    roles = [role for role in _TF_ROLES if role in cluster]
    roles += sorted(cluster.keys() - {*_TF_ROLES, "evaluator"})
    tasks = [(role, index) for role in roles for index in range(len(cluster[role]))]
    if task not in tasks:
        raise ConfigError(
            f"TF_CONFIG: this task ({plain(task[0], 40)} {task[1]}) is not in the training "
            "cluster; set --peers, or for an evaluator '--peers none'"
        )
    hosts = [parse_endpoint(cluster[role][index], 0, "TF_CONFIG").host for role, index in tasks]
    return Found("TensorFlow", "TF_CONFIG", hosts, Stated(tasks.index(task), "its task"))


def _parse_tf_config(text: str) -> tuple[dict[str, list[str]], tuple[str, int]]:
    try:
        config = json.loads(text)
    except (ValueError, RecursionError):
        raise ConfigError("TF_CONFIG: is not JSON; correct it, or set --peers") from None
    match config:
        case {"cluster": dict(cluster), "task": {"type": str(role), "index": int(index)}} if all(
            isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)
            for entries in cluster.values()
        ):
            return cluster, (role, index)
    raise ConfigError(
        "TF_CONFIG: needs a 'cluster' with every host listed, and a 'task' with its type and "
        "index; correct it, or set --peers"
    )
