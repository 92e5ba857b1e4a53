"""Volcano's `svc` plugin lists each task's hosts in a variable, and in a file."""

import os
import re
from pathlib import Path

from sidecar.config.discovery.facts import Found, PlatformFacts, Stated
from sidecar.config.hostfile import read_hostfile
from sidecar.errors import ConfigError

_HOST_FILES = Path("/etc/volcano")


def volcano(facts: PlatformFacts, directory: Path = _HOST_FILES) -> Found | None:
    """Pods are not told the order of tasks, so ours is `master`, then the rest by name."""
    tasks, source = _from_variables(facts), "VC_<TASK>_HOSTS"
    if not tasks:  # large jobs switch the variables off
        tasks, source = _from_files(directory), f"{directory}/*.host"
    if not tasks:
        return None
    order = sorted(tasks, key=lambda task: (task != "MASTER", task))
    # The index counts within a task, so it is the rank only where there is one task.
    rank: Stated | None = facts.stated_rank("VC_TASK_INDEX") if len(tasks) == 1 else None
    return Found("Volcano", source, [host for task in order for host in tasks[task]], rank)


def _from_variables(facts: PlatformFacts) -> dict[str, list[str]]:
    tasks = {}
    for variable in facts.environ:
        if task := re.fullmatch(r"VC_(\w+)_HOSTS", variable):
            hosts = facts.text(variable).replace(",", " ").split()
            count = facts.number(f"VC_{task[1]}_NUM")
            if count and count.value != len(hosts):
                raise ConfigError(
                    f"{variable} names {len(hosts)} pods, but {count.source} is {count.value}; "
                    "correct one, or set --peers"
                )
            if hosts:
                tasks[task[1]] = hosts
    return tasks


def _from_files(directory: Path) -> dict[str, list[str]]:
    """A task with no replicas has an empty file."""
    return {
        path.stem.upper().replace("-", "_"): read_hostfile(str(path), str(path))
        for path in directory.glob("*.host")
        if not os.path.isfile(path) or path.stat().st_size
    }
