"""The messages that describe the group to people. No verdict depends on them.

They cross the network, so add a field only with a default.
"""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from sidecar.core.barrier import Phase
from sidecar.core.causes import Cause
from sidecar.core.fields import (
    Address,
    Count,
    Seconds,
    Text,
    Token,
)


@dataclass(frozen=True, slots=True)
class Finding:
    cause: Cause
    what: Text
    hint: Text
    since: Seconds
    unready_since: Seconds | None = None  # if those ranks had another trouble before
    at_least: bool = False  # it may be older than the sidecar that saw it
    settles: bool | None = None  # whether it usually passes in a moment; None: by its cause
    later_hint: Text = ""  # replaces `hint` from `later`, when DNS caches have expired
    later: Seconds = 0.0
    check: Text = ""  # of a warning


@dataclass(frozen=True, slots=True)
class Arrival:
    rank: Count
    lag: Seconds  # after the rank before it
    node: Text


@dataclass(frozen=True, slots=True)
class Progress:
    """The group's state, in a size that does not grow with it."""

    present: Count
    whole: bool
    absent: Annotated[dict[Text, Count], Field(max_length=32)]  # reason -> ranks
    findings: Annotated[tuple[Finding, ...], Field(max_length=8)]
    lost: Count = 0
    last_arrival: Arrival | None = None
    more: Count = 0  # findings that were left out
    warnings: Annotated[tuple[Finding, ...], Field(max_length=8)] = ()
    finished: Count = 0
    gone: Count = 0  # said goodbye without having finished
    not_listening: Count = 0
    gathered: bool = False  # whole, but for --expect-port


@dataclass(frozen=True, slots=True)
class RankStatus:
    """One rank, as `/peers` shows it."""

    cause: Cause | None  # None: it is ready
    address: Address = ""
    detail: Text = ""
    node: Text = ""
    since: Seconds = 0.0
    arrived: Seconds | None = None
    phase: Phase | None = None


@dataclass(frozen=True, slots=True)
class RankTable:
    """The leader's standing of every rank."""

    incarnation: Token
    standings: tuple[RankStatus, ...]
    progress: Progress | None = None  # of the same moment
