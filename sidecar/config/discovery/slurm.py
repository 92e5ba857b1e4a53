"""Slurm: one member on each node of the step, or of the job outside a step."""

import itertools
import math
import re

from sidecar.config.discovery.facts import Found, PlatformFacts
from sidecar.errors import ConfigError
from sidecar.roster import check_length, check_size
from sidecar.text import plain

_NAME = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])++")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def slurm(facts: PlatformFacts) -> Found | None:
    scope = "SLURM_STEP" if facts.text("SLURM_STEP_NODELIST") else "SLURM_JOB"
    variable = f"{scope}_NODELIST"
    if not facts.text(variable):
        return None
    hosts = parse_node_list(facts.text(variable), variable)
    for counter, fix in (
        (f"{scope}_NUM_NODES", "correct one, or set --peers"),
        ("SLURM_STEP_NUM_TASKS", "start one on each node, with srun --ntasks-per-node=1"),
    ):
        count = facts.number(counter)
        if count and count.value != len(hosts):
            raise ConfigError(
                f"{variable} names {len(hosts)} nodes, but {counter} is {count.value}; {fix}"
            )
    return Found("Slurm", variable, hosts, facts.stated_rank("SLURM_NODEID"))


def parse_node_list(text: str, source: str) -> list[str]:
    """`gpu[08-10,12],login` is gpu08, gpu09, gpu10, gpu12 and login.

    Several brackets in one name give every combination.
    """
    malformed = ConfigError(
        f"{source}: {plain(text, 80)!r} is not a node list such as gpu[01-04,07]; "
        "correct it, or set --peers"
    )
    if _NAME.sub("", text).replace(",", "").strip():
        raise malformed
    hosts: list[str] = []
    for name in _NAME.findall(text):
        check_length(_BRACKETS.sub("0", name), source)
        choices = []
        for position, part in enumerate(_BRACKETS.split(name)):
            choices.append(_numbers(part, source) if position % 2 else [part])
            if not choices[-1]:
                raise malformed
            check_size(len(hosts) + math.prod(map(len, choices)), source)
        hosts += map("".join, itertools.product(*choices))
    return hosts


def _numbers(spans: str, source: str) -> list[str]:
    """Padded to the width of each span's start. Empty if malformed."""
    numbers: list[str] = []
    for span in spans.split(","):
        bounds = _SPAN.fullmatch(span.strip())
        if not bounds or not (values := range(int(bounds[1]), int(bounds[2] or bounds[1]) + 1)):
            return []
        check_size(len(numbers) + len(values), source)
        numbers += (f"{value:0{len(bounds[1])}}" for value in values)
    return numbers
