"""How each group of a workload is to be gated. `inject` carries it out, and `lint` judges by it."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from sidecar.config.options import INJECT_OPTIONS
from sidecar.manifests import deadline
from sidecar.manifests.checks import (
    dns,
    init_containers,
    network,
    restarts,
    service,
    wiring,
    wrapping,
)
from sidecar.manifests.choices import Choices, Request, is_set
from sidecar.manifests.finding import Finding, Reason
from sidecar.manifests.read.call import port_in
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.pod import Gate

# Below the node ports, the ports that the kernel picks, and torch's own.
_HOST_PORTS = range(24000, 29000)
_NEED_EXEC = [option.name for option in INJECT_OPTIONS if option.needs_exec_gate]
# These mean nothing without an option that needs the exec gate.
_DEPENDENT = ("fatal-exit-codes", "stop-grace", "on-stall")


@dataclass(frozen=True)
class Plan:
    group: Group
    image: str
    gate: Gate
    is_chosen: bool  # whether the gate is the user's choice, or already in the manifest
    choices: Choices  # less those that this group cannot have
    waiter_flags: list[str]
    # About the options: what conflicts, what was dropped, and the workload's own retry policy.
    findings: list[Finding]

    @property
    def port(self) -> int:
        return port_in(self.choices.get("listen", ""))

    def obstacles(self, neighbours: Neighbours) -> Iterator[Finding]:
        """What stands in the way of this gate, whether or not the pods have Muster yet."""
        group = self.group
        yield from group.findings
        yield from group.gated_findings if self.gate != "none" else ()
        yield from service.check(neighbours, group, is_gated=self.gate != "none")
        yield from dns.check(group)
        yield from wiring.check_definition(neighbours, group)
        yield from wrapping.check(group, self.gate, self.is_chosen)
        if self.gate != "none":
            yield from init_containers.check(neighbours, group)
            yield from network.check(neighbours, group, self.gate, self.port)


def make_plan(neighbours: Neighbours, group: Group, request: Request, choices: Choices) -> Plan:
    choices, found = _possible(neighbours, group, {**group.options, **_host_port(group), **choices})
    needing = _needing_exec(choices)
    usual = "exec" if needing else group.gate or ("exec" if group.named_only_when_ready else "init")
    gate = cast(Gate, choices.get("gate", usual))
    if needing and gate != "exec":
        found.append(Finding(group.workload.manifest, f"{needing} needs the exec gate, not {gate}"))
    if group.cannot_wrap and gate == "exec":
        found.append(group.cannot_wrap)
    found += restarts.check(group, choices)
    flags = deadline.waiter_flags(group, choices, request.default_on_timeout)
    is_chosen = "gate" in choices or gate == group.gate
    return Plan(group, request.image, gate, is_chosen, choices, flags, found)


def _host_port(group: Group) -> Choices:
    """Under hostNetwork the sidecar's port is the node's, so each workload gets one of its own."""
    workload = group.workload
    offset = zlib.adler32(f"{workload.namespace}/{workload.label}".encode(errors="replace"))
    is_shared = any(pod.spec["hostNetwork"].flag() for pod in group.pods)
    return {"listen": f":{_HOST_PORTS[offset % len(_HOST_PORTS)]}"} if is_shared else {}


def _needing_exec(choices: Choices) -> str:
    return next((f"--{name}" for name in _NEED_EXEC if is_set(choices, name)), "")


def _possible(
    neighbours: Neighbours, group: Group, choices: Choices
) -> tuple[Choices, list[Finding]]:
    """A trainer that the exec gate cannot wrap gets the plain gate, unless that skips a check."""
    if "restarts" in choices and (why := restarts.obstacle(neighbours, group)):
        kept = {k: v for k, v in choices.items() if k not in ("restarts", *_DEPENDENT)}
        problem = f"{why.problem}, so it is gated without --restarts"
        return kept, [Finding(why.where, problem, why.fix, fatal=False)]
    needing = _needing_exec(choices)
    is_settled = "gate" in choices or group.gate == "exec" or group.named_only_when_ready
    if not needing or is_settled or group.is_launcher or is_set(choices, "check", "agree"):
        return choices, []
    for obstacle in (group.cannot_wrap, *wrapping.check(group, "exec", is_chosen=False)):
        if obstacle and obstacle.reason is Reason.CANNOT_WRAP:
            problem = f"{obstacle.problem}, so it gets the plain gate without {needing}"
            kept = {k: v for k, v in choices.items() if k not in (*_NEED_EXEC, *_DEPENDENT)}
            return kept, [Finding(obstacle.where, problem, obstacle.fix, fatal=False)]
    return choices, []
