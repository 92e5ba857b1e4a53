"""The messages that describe the group to people. No release or restart depends on them."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from sidecar.messages.fields import Address, Count, Seconds, Text, Token
from sidecar.messages.stalls import StackGroup, Stall, Waiting
from sidecar.messages.states import Cause, Phase

MOST_WARNINGS = 8
MOST_CHECKS = 12
MOST_IN_TABLE = 24


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that is wrong with one or more ranks. A preflight warning has the same form."""

    cause: Cause
    what: Text
    hint: Text
    since: Seconds
    unready_since: Seconds | None = None  # set if those ranks had another problem before
    at_least: bool = False  # it may be older than the sidecar that saw it
    settles: bool | None = None  # whether it usually passes in a moment; None: go by its cause
    later_hint: Text = ""  # replaces `hint` from the time `later`
    later: Seconds = 0.0
    check: Text = ""  # the check that gave a warning
    newest_since: Seconds | None = None  # set if some of its ranks got it much later than others


@dataclass(frozen=True, slots=True)
class Arrival:
    rank: Count
    lag: Seconds  # after the rank before it
    node: Text


@dataclass(frozen=True, slots=True)
class GroupStatus:
    """The group's state, in a size that does not grow with the group."""

    present: Count
    whole: bool
    absent: Annotated[dict[Text, Count], Field(max_length=32)]  # reason -> number of ranks
    findings: Annotated[tuple[Problem, ...], Field(max_length=8)]
    lost: Count = 0
    last_arrival: Arrival | None = None
    more: Count = 0  # the number of problems that were left out
    warnings: Annotated[tuple[Problem, ...], Field(max_length=MOST_WARNINGS)] = ()
    finished: Count = 0
    gone: Count = 0  # ranks that were shut down before they had finished
    not_listening: Count = 0
    more_warnings: Count = 0
    # The warnings that were left out, as (check, number).
    more_by_check: Annotated[tuple[tuple[Text, Count], ...], Field(max_length=MOST_CHECKS)] = ()
    warnings_hold: bool = False  # --preflight strict is holding the release
    stall: Stall | None = None  # without its stacks, which are in the `RankTable`
    stalls: Count = 0  # how many the leader has seen
    waiting: Waiting | None = None


@dataclass(frozen=True, slots=True)
class RankStatus:
    """One rank, as `/peers` shows it."""

    cause: Cause | None  # None: it counts as present
    address: Address = ""
    detail: Text = ""
    node: Text = ""
    since: Seconds = 0.0  # when the cause began, or else the mark
    arrived: Seconds | None = None
    phase: Phase | None = None
    mark: Cause | None = None  # something wrong that does not keep it from counting as present
    note: Text = ""  # the mark, in words


@dataclass(frozen=True, slots=True)
class RankTable:
    """Every rank as one pod sees it. A member fetches the leader's when someone asks for it."""

    incarnation: Token
    ranks: tuple[RankStatus, ...]
    group: GroupStatus  # of the same moment
    stacks: Annotated[tuple[StackGroup, ...], Field(max_length=32)] = ()
    # Those that `group` has no room for.
    more_problems: Annotated[tuple[Problem, ...], Field(max_length=MOST_IN_TABLE)] = ()
    more_warnings: Annotated[tuple[Problem, ...], Field(max_length=MOST_IN_TABLE)] = ()
