"""What sidecars tell each other. The annotations bound and clean whatever a peer sends.

Times are seconds on the sender's clock, counted from its start. An answer's `age` says when that
was, so a report stays the same while time passes and no two clocks need agree.
"""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from sidecar.core.causes import Cause
from sidecar.text import plain

# Adding a field with a default keeps the number; anything else changes it.
PROTOCOL = 1

Text = Annotated[str, AfterValidator(lambda text: plain(text, 260))]
Token = Annotated[str, Field(pattern=r"^[0-9a-f]{0,32}$")]
Address = Annotated[str, Field(pattern=r"^[0-9a-f:.]{0,45}$")]
Count = Annotated[int, Field(ge=0, le=1 << 20)]
Seconds = Annotated[float, Field(ge=-1e9, le=1e9)]


@dataclass(frozen=True, slots=True)
class Identity:
    group: Token  # from the leader's name
    roster: Token  # from every name and port
    namespace: Text  # empty where unknown, or where the roster's names already say it
    run: Text
    size: Count
    rank: Count


@dataclass(frozen=True, slots=True)
class Blocker:
    """Something on the pod itself that it waits for."""

    cause: Cause
    subject: Text = ""
    detail: Text = ""


@dataclass(frozen=True, slots=True)
class Link:
    """A neighbour that has not answered as itself."""

    rank: Count
    cause: Cause


@dataclass(frozen=True, slots=True)
class Finding:
    cause: Cause
    what: Text
    hint: Text
    since: Seconds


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


@dataclass(frozen=True, slots=True)
class Report:
    identity: Identity
    incarnation: Token
    node: Text = ""
    opened: bool = False
    leaving: bool = False
    # From a member to the leader:
    blockers: Annotated[tuple[Blocker, ...], Field(max_length=32)] = ()
    links: Annotated[tuple[Link, ...], Field(max_length=32)] = ()
    leader: Token = ""  # the incarnation that it has verified
    leader_address: Address = ""
    # From the leader:
    leader_first: bool = False
    progress: Progress | None = None


@dataclass(frozen=True, slots=True)
class Launch:
    """What trainers need to find each other."""

    digest: Token
    addresses: Annotated[str, Field(pattern=r"^[0-9a-f:.,]*$")]  # in rank order
    master_port: Annotated[int, Field(ge=1, le=65535)]


@dataclass(frozen=True, slots=True)
class Answer:
    """A report, with what is meant for the one who asked."""

    report: Report
    protocol: int = PROTOCOL
    edition: Token = ""  # ask with this to be held until the report changes
    age: Seconds = 0.0
    admitted: Token = ""  # the incarnation admitted at the asker's rank
    # Hints: the asker's neighbours that the leader has found, and those that have only called.
    nearby: Annotated[tuple[Count, ...], Field(max_length=32)] = ()
    expected: Annotated[tuple[Count, ...], Field(max_length=32)] = ()
    launch: Launch | None = None  # left out if the asker has it


@dataclass(frozen=True, slots=True)
class Standing:
    """One rank, as `/peers` shows it."""

    cause: Cause | None  # None: it is ready
    address: Address = ""
    detail: Text = ""
    node: Text = ""
    since: Seconds = 0.0
    arrived: Seconds | None = None


@dataclass(frozen=True, slots=True)
class Roll:
    """The leader's standing of every rank."""

    incarnation: Token
    standings: tuple[Standing, ...]
