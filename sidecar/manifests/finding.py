"""Something in a manifest that would hang or hurt the job."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sidecar.manifests.field import Field
from sidecar.manifests.yaml import spelling


class Reason(StrEnum):
    """Why a workload is not gated. The values are stable, so they can label a metric."""

    INVALID = "invalid"  # bad input, or an option that cannot work
    OPTED_OUT = "opted_out"
    UNSUPPORTED = "unsupported"
    OWNED = "owned"
    NOT_A_GROUP = "not_a_group"
    NO_EVIDENCE = "no_evidence"
    NOT_INDEXED = "not_indexed"
    NEVER_WHOLE = "never_whole"
    UNKNOWN_SIZE = "unknown_size"
    ORDERED = "ordered"
    WAITS_FOR_PEER = "waits_for_peer"
    NO_NAMES = "no_names"
    CANNOT_WRAP = "cannot_wrap"
    NETWORK = "network"
    NO_ROOM = "no_room"
    CONFLICT = "conflict"


@dataclass(frozen=True)
class Finding:
    where: Field
    problem: str
    fix: str = ""
    reason: Reason = Reason.INVALID
    repair: Callable[[], None] | None = None
    repaired: str = ""  # what to say once that is done
    # Whether the job could never start. The others are warnings.
    fatal: bool = True
    # Whether it is part of adding Muster, and so no fault in a workload that does not have it yet.
    is_routine: bool = False

    def __str__(self) -> str:
        return f"{self.where.place}: {self.problem}" + (f"; {self.fix}" if self.fix else "")


class NotGated(Exception):
    """Ends the work on one workload."""

    def __init__(self, where: Field, reason: Reason, problem: str, fix: str = "") -> None:
        self.finding = Finding(where, problem, fix, reason)


def wrong_value(where: Field, problem: str, value: Any, done: str = "") -> Finding:
    """A finding that one new value repairs. `done` says what that does, if the value does not."""
    if value is None:
        return Finding(where, problem, "remove it", repair=where.remove, repaired=done or "removed")
    spelled = spelling.flow(value)
    fix, done = f"set it to {spelled}", done or f"set to {spelled}"
    return Finding(where, problem, fix, repair=lambda: where.set(value), repaired=done)


def raised_limit(where: Field, default: int, least: int) -> list[Finding]:
    """A limit on failures that is too low for `--restarts`, under which pods fail together."""
    problem = "every pod of the group counts against this limit, so the job would end too early"
    least = min(least, 2**31 - 1)
    return [wrong_value(where, problem, least)] if where.number(default) < least else []
