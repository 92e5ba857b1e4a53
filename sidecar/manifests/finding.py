"""Something in a manifest that would hang or hurt the job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sidecar.manifests.field import Field
from sidecar.manifests.yaml import scalars


@dataclass(frozen=True)
class Repair:
    told: str
    apply: Callable[[], None]


@dataclass(frozen=True)
class Finding:
    where: Field
    problem: str
    fix: str
    repair: Repair | None = None
    # Whether the job can never start. `inject` refuses those, and only warns of the others.
    fatal: bool = True

    def __str__(self) -> str:
        return f"{self.where.place}: {self.problem}; {self.fix}"


def wrong_value(where: Field, problem: str, value: Any) -> Finding:
    """A finding that one new value repairs."""
    spelled = scalars.write(value)
    repair = Repair(f"set to {spelled} ({problem})", lambda: where.set(value))
    return Finding(where, problem, f"set it to {spelled}", repair)
