"""How each group of a workload is to be gated. `inject` carries it out, and `lint` judges by it.

No option costs a group its gate. One that the group cannot have is dropped, with one warning.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from sidecar.manifests import deadline
from sidecar.manifests.checks import init_containers, names, network, restarts, wiring, wrapping
from sidecar.manifests.choices import Choices, Request, is_set
from sidecar.manifests.finding import Finding
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.pod import Gate, port_in

# Below the node ports, the ports that the kernel picks, and torch's own.
_HOST_PORTS = range(24000, 29000)
_RESTARTS = ("restarts", "fatal-exit-codes", "stop-grace", "on-stall")
_WATCHING = ("diagnose", "stall-after", "progress-file")
_CHECKS = ("check", "agree")


@dataclass(frozen=True)
class Plan:
    group: Group
    image: str
    gate: Gate
    wraps: bool  # whether the waiter wraps the trainer's command
    has_disk: bool  # whether the pods have room for Muster's Python
    choices: Choices  # less those that this group cannot have
    waiter_flags: list[str]
    # About the options: what was dropped, and the workload's own retry policy.
    findings: list[Finding]

    @property
    def port(self) -> int:
        return port_in(self.choices.get("listen", ""))

    @property
    def has_launch_env(self) -> bool:
        """Watching that nobody asked for leaves the trainer's environment as it is."""
        return _asks_for_wrapper(self.choices) or self.choices.get("master-port") == "auto"

    def obstacles(self) -> Iterator[Finding]:
        """What stands in the way of this gate, whether or not the pods have Muster yet."""
        group = self.group
        yield from group.findings
        yield from group.gated_findings if self.gate != "none" else ()
        yield from names.check_service(group, is_gated=self.gate != "none")
        yield from names.check_dns(group)
        yield from wiring.check_definition(group)
        yield from wrapping.check(group, self.gate)
        if self.gate != "none":
            yield from init_containers.check(group)
            yield from network.check(group, self.gate, self.port)


def make_plan(group: Group, request: Request, given: Choices) -> Plan:
    choices, found = {**group.options, **_host_port(group), **given}, []
    no_wrapper = wrapping.obstacle(group)
    for options, why in _limits(group, choices, no_wrapper):
        if why and (lost := [name for name in options if is_set(choices, name)]):
            found.append(_without(why, ", ".join(f"--{name}" for name in lost)))
            choices = {name: value for name, value in choices.items() if name not in lost}
    gate, why = _gate(group, choices, no_wrapper)
    if why and not found and choices.get("gate", gate) != gate:
        found.append(_without(why, f"--gate {choices['gate']}"))

    wraps = gate == "exec" or _asks_for_wrapper(choices)
    may_watch = gate == "init" and not group.is_launcher and choices.get("diagnose") != "false"
    if may_watch and not wraps:
        why = no_wrapper or wrapping.too_small(group, "memory")
        wraps = not why
        found += [_without(why, "watching the trainer")] if why and not found else []
    found += restarts.check(group, choices)
    flags = deadline.waiter_flags(group, choices, request.default_on_timeout)
    has_disk = not wrapping.too_small(group, "ephemeral-storage")
    return Plan(group, request.image, gate, wraps, has_disk, choices, flags, found)


def _limits(
    group: Group, choices: Choices, no_wrapper: Finding | None
) -> Iterator[tuple[tuple[str, ...], Finding | None]]:
    """Sets of options, each with the reason why the group cannot have them, if there is one."""
    manifest, gate = group.workload.manifest, choices.get("gate")
    yield (*_RESTARTS, *_WATCHING, *_CHECKS), no_wrapper
    if gate == "none" or (gate == "probe" and not group.named_only_when_ready):
        problem = f"the {gate} gate leaves the trainer's command alone"
        yield (*_RESTARTS, *_WATCHING, *_CHECKS), Finding(manifest, problem, "use the init gate")
    if group.is_launcher:
        problem = "MPI ranks are started over ssh, and have no sidecar"
        is_auto = choices.get("master-port") == "auto"
        need_peers = ("agree", "leader-first", *["master-port"] * is_auto)
        yield (*_RESTARTS, *_WATCHING, *need_peers), Finding(manifest, problem)
    yield _CHECKS, wrapping.ready_too_early(group)
    if "restarts" in choices:
        yield _RESTARTS, restarts.obstacle(group)


def _gate(
    group: Group, choices: Choices, no_wrapper: Finding | None
) -> tuple[Gate, Finding | None]:
    """The gate, and the reason if that may not be the chosen one."""
    manifest, is_wrapped = group.workload.manifest, _asks_for_wrapper(choices)
    earlier = "init" if is_wrapped and group.gate != "exec" else group.gate or "init"
    gate = cast(Gate, choices.get("gate", earlier))
    if group.named_only_when_ready and gate != "none":
        return "exec", Finding(manifest, f"{wrapping.NAMELESS}, which needs the exec gate")
    if is_set(choices, *_CHECKS):
        return "exec", Finding(manifest, "checks need the exec gate")
    # A mesh's proxy may not run beside an init container, and preflight must see the trainer's.
    port, is_strict = port_in(choices.get("listen", "")), choices.get("preflight") == "strict"
    has_mesh = any(any(network.check_mesh(pod, port)) for pod in group.pods)
    if is_wrapped and "gate" not in choices and (is_strict or has_mesh):
        gate = "exec"
    if gate == "exec" and (why := no_wrapper or wrapping.ready_too_early(group)):
        return "init", why
    return gate, None


def _asks_for_wrapper(choices: Choices) -> bool:
    return is_set(choices, "restarts", *_WATCHING, *_CHECKS)


def _without(why: Finding, lost: str) -> Finding:
    return Finding(why.where, f"{why.problem}, so Muster runs without {lost}", why.fix, fatal=False)


def _host_port(group: Group) -> Choices:
    """Under hostNetwork the sidecar's port is the node's, so each workload gets one of its own."""
    workload = group.workload
    offset = zlib.adler32(f"{workload.namespace}/{workload.label}".encode(errors="replace"))
    is_shared = any(pod.spec["hostNetwork"].flag() for pod in group.pods)
    return {"listen": f":{_HOST_PORTS[offset % len(_HOST_PORTS)]}"} if is_shared else {}
