"""How each group of a workload is to be gated. `inject` carries it out, and `lint` judges by it."""

from collections.abc import Iterator
from dataclasses import dataclass

from sidecar.config.options import INJECT_OPTIONS
from sidecar.manifests import checks
from sidecar.manifests.choices import Choices, Request, chosen_gate
from sidecar.manifests.finding import Finding, Reason
from sidecar.manifests.patch import containers, deadline
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.pod import Gate

# These mean nothing without an option that needs the exec gate.
_DEPENDENT = ("fatal-exit-codes", "stop-grace", "on-stall")


@dataclass(frozen=True)
class Plan:
    image: str
    gate: Gate
    is_chosen: bool  # whether the gate is the user's choice, or already in the manifest
    choices: Choices  # less those that this group cannot have
    waiter_flags: list[str]
    option_env: list[dict[str, str]]
    has_restarts: bool
    has_condition: bool
    reports_failures: bool
    # About the options: what conflicts, what was dropped, and the workload's own retry policy.
    findings: list[Finding]

    def check(self, neighbours: Neighbours, group: Group) -> list[Finding]:
        """What stands in the way of this gate, in the group as it is now."""
        return checks.of_workload(neighbours, group, self.gate, self.is_chosen)


def make_plan(group: Group, request: Request, choices: Choices) -> Plan:
    choices, found = _possible(group, choices)
    needing = group.needing_exec(choices)
    gate = chosen_gate(choices) or ("exec" if needing else group.gate or group.default_gate)
    if needing and gate != "exec":
        found.append(Finding(group.workload.manifest, f"{needing} needs the exec gate, not {gate}"))
    if group.cannot_wrap and gate == "exec":
        found.append(group.cannot_wrap)
    return Plan(
        image=request.image,
        gate=gate,
        is_chosen="gate" in choices or gate == group.gate,
        choices=choices,
        waiter_flags=deadline.waiter_flags(group, choices, request.default_on_timeout),
        option_env=containers.option_env(group, choices),
        has_restarts=group.has_any(["restarts"], choices),
        has_condition=group.has_condition(choices),
        reports_failures=containers.reports_failures(group, choices),
        findings=[*found, *checks.restarts.check(group, choices)],
    )


def _possible(group: Group, choices: Choices) -> tuple[Choices, list[Finding]]:
    """A trainer that the exec gate cannot wrap gets the plain gate, unless that skips a check."""
    needing = group.needing_exec(choices)
    is_settled = "gate" in choices or group.gate == "exec" or group.default_gate == "exec"
    if not needing or is_settled or group.is_launcher or group.has_any(("check", "agree"), choices):
        return choices, []
    if not (obstacle := next(_obstacles_to_exec(group), None)):
        return choices, []
    dropped = {*_DEPENDENT, *(option.name for option in INJECT_OPTIONS if option.needs_exec_gate)}
    problem = f"{obstacle.problem}, so it gets the plain gate without {needing}"
    warning = Finding(obstacle.where, problem, obstacle.fix, fatal=False)
    return {name: value for name, value in choices.items() if name not in dropped}, [warning]


def _obstacles_to_exec(group: Group) -> Iterator[Finding]:
    found = [group.cannot_wrap, *checks.wrapping.check(group, "exec", is_chosen=False)]
    return (each for each in found if each and each.reason is Reason.CANNOT_WRAP)
