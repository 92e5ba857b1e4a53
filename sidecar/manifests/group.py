"""What every workload kind comes down to: pods that should start together."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Repair
from sidecar.roster import MAX_SIZE
from sidecar.text import plain

GROUP_LABEL = "muster/group"
OPT_OUT = 'annotate it with muster/inject: "false"'


@dataclass(frozen=True)
class Role:
    """One pod template. Text here and in Group may use the variables of `downward`."""

    template: Field
    leads: bool
    rank: str = ""
    # Where no label holds the rank, the sidecar looks this name up in the roster.
    hostname: str = "$(POD_NAME)"


@dataclass(frozen=True)
class Group:
    workload: Field
    roles: list[Role]
    size: int
    size_field: Field
    # Empty where only the running pod can know; `size` is then a guess, for resources.
    peers: str
    run_id: str = ""
    # The longest value that each variable in `peers` can take.
    examples: Mapping[str, str] = field(default_factory=dict)
    # Where the user names the headless Service; None if an operator makes it.
    subdomain: Field | None = None
    controller_labels: Mapping[str, str] = field(default_factory=dict)
    trainer_name: str = ""
    named_only_when_ready: bool = False
    # Whether another object can replace the trainer's image and command.
    overridable: bool = False
    findings: list[Finding] = field(default_factory=list)
    # Faults that matter only once a gate keeps pods from being Ready.
    gated_findings: list[Finding] = field(default_factory=list)
    # What the workload needs besides the sidecar.
    additions: list[tuple[Field, Repair]] = field(default_factory=list)

    @property
    def label(self) -> str:
        return label_for(self.workload)


def name_of(workload: Field, variable: str = "") -> tuple[str, str]:
    """The name as a roster spells it, and an example; they differ under generateName."""
    metadata = workload["metadata"]
    if variable and not metadata["name"] and metadata["generateName"]:
        return f"$({variable})", dns_name(metadata["generateName"].required())[:58] + "xxxxx"
    name = dns_name(metadata["name"].required())
    return name, name


def dns_name(name: Field) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name.text()):
        raise name.error(
            f"{plain(name.text(), 80)!r} cannot be part of a host name; "
            "use lower-case letters, digits and '-'"
        )
    return name.text()


def label_for(workload: Field) -> str:
    metadata = workload["metadata"]
    return (metadata["name"].text() or metadata["generateName"].text())[:63].rstrip("-.")


def subdomain_for(workload: Field, subdomain: Field) -> str:
    return dns_name(subdomain) if subdomain.text() else default_subdomain(workload)


def default_subdomain(workload: Field) -> str:
    """The prefix keeps a new Service from replacing one that is named after the workload."""
    return f"muster-{label_for(workload)}"[:63].rstrip("-")


def checked_size(size: int, where: Field) -> int:
    if not 1 <= size <= MAX_SIZE:
        raise where.error(
            f"makes {size:,} pods, and a group has 1 to {MAX_SIZE:,}; change it, or {OPT_OUT}"
        )
    return size


def span(first: int, count: int) -> str:
    return str(first) if count == 1 else f"{{{first}..{first + count - 1}}}"


def switched_off(owner: Field, feature: str) -> bool:
    """Whether `owner` is annotated `muster/FEATURE: "false"`."""
    annotation = owner["metadata"]["annotations"][f"muster/{feature}"]
    if annotation.text("true") not in ("true", "false"):
        raise annotation.error('must be "true" or "false"')
    return annotation.text() == "false"
