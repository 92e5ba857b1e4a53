"""What sidecars tell each other about stalls and errors. Add a field only with a default.

Only types, function names and places are here. An exception's message stays in its own pod.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from sidecar.messages.fields import Count, RankBits, Ranks, Seconds, Text
from sidecar.text import duration

MOST_FRAMES, MOST_WORKERS, MOST_GROUPS, MOST_STACKS = 16, 4, 6, 32

# The innermost frame is first. Each reads like `read_batch (train.py:12)`.
Stack = Annotated[tuple[Text, ...], Field(max_length=MOST_FRAMES)]


class Origin(StrEnum):
    """Whether a rank's error is its own, or how else a failure came to be recorded."""

    OWN = "own"
    BARE = "bare"  # an exit code with no exception, which is its own unless the group had stalled
    DOUBTFUL = "doubtful"  # such an error is often an echo, but not always
    LOST = "lost"  # an echo: the connection to another rank broke
    TIMEOUT = "timeout"  # an echo: it gave up waiting for another rank
    INFERRED = "inferred"  # the rank was named by a look, and may not have failed itself
    BLIND = "blind"  # it exited first, and whether that was an echo cannot be seen
    NOBODY = "nobody"  # no one rank is named, and the rank is only the first that is involved

    @classmethod
    def _missing_(cls, value: object) -> "Origin":
        return cls.DOUBTFUL  # a later release may know more

    @property
    def is_echo(self) -> bool:
        return self in (Origin.LOST, Origin.TIMEOUT)

    @property
    def names_a_rank(self) -> bool:
        return self not in (Origin.BLIND, Origin.NOBODY)

    @property
    def is_firm(self) -> bool:
        """Whether the rank failed by itself, as far as anyone can tell."""
        return self in (Origin.OWN, Origin.BARE)


class Activity(StrEnum):
    """What a worker was doing in every sample of a look."""

    WAITING = "waiting"  # in a collective call
    EXCHANGING = "exchanging"  # in a send or a receive, where ranks differ by design
    BUSY = "busy"  # anywhere else
    MIXED = "mixed"  # waiting in some samples only
    STOPPED = "stopped"  # by a signal or a debugger
    BLOCKED = "blocked"  # in the kernel, where no signal reaches it
    ENDED = "ended"  # while its pod's command goes on
    FAILED = "failed"  # it has raised an error of its own
    ECHOED = "echoed"  # it has raised an error that echoes another rank's
    UNKNOWN = "unknown"  # it gave no stack

    @classmethod
    def _missing_(cls, value: object) -> "Activity":
        return cls.UNKNOWN


@dataclass(frozen=True, slots=True)
class Worker:
    """One training process of a pod, or several that are alike."""

    activity: Activity
    place: Text = ""  # a frame of its stack, or the type and place of its error
    stack: Stack = ()
    count: Count = 1
    number: Count | None = None  # its RANK, if a launcher gave it one and `count` is 1


@dataclass(frozen=True, slots=True)
class Look:
    """A pod's answer to the leader's question."""

    question: Count
    workers: Annotated[tuple[Worker, ...], Field(max_length=MOST_WORKERS)] = ()
    cut: Ranks = ()  # its trainer sends to these ranks, and nothing is acknowledged
    lost_child: bool = False  # a process of its command has ended lately


@dataclass(frozen=True, slots=True)
class Watch:
    """What a member tells the leader about its running command."""

    is_watched: bool = False  # its progress can be seen
    quiet_since: Seconds | None = None  # None until it has been quiet for --stall-after
    cut: bool = False  # a connection of its trainer has been dead for as long
    look: Look | None = None


@dataclass(frozen=True, slots=True)
class LookRequest:
    """The leader's request for a look."""

    number: Count
    after_failure: bool = False  # then pods that are not quiet look too


class StallCause(StrEnum):
    STOPPED = "stopped"
    BLOCKED = "blocked"
    RAISED = "raised"
    LEFT_EARLY = "left_early"
    BEHIND = "behind"  # it has not entered the collective in which others wait
    MISMATCH = "mismatch"  # ranks have entered different collectives
    ODD_STACK = "odd_stack"  # one rank is somewhere else, which is no proof, so nobody is named
    CUT_LINK = "cut_link"
    UNKNOWN = "unknown"  # the evidence names nobody

    @classmethod
    def _missing_(cls, value: object) -> "StallCause":
        return cls.UNKNOWN


@dataclass(frozen=True, slots=True)
class StackGroup:
    """The ranks that have a worker at one place. A rank with several workers can be in several."""

    ranks: RankBits
    workers: Count
    what: Text  # like `in all_reduce`, `stopped` or `no stack`
    stack: Stack = ()
    odd: bool = False  # it is the evidence against the rank that is named


@dataclass(frozen=True, slots=True)
class Stall:
    """The leader's finding."""

    since: Seconds  # the last progress of any rank, on the leader's clock
    missing: Text  # `no output`, or `no change to the progress file`
    cause: StallCause
    what: Text  # who is named and why, or that nobody is
    ranks: Ranks = ()  # those that are named; for a cut link, its two ends
    node: Text = ""  # of those ranks, if they share one
    groups: Annotated[tuple[StackGroup, ...], Field(max_length=MOST_GROUPS)] = ()  # odd ones first
    more_groups: Count = 0  # that were left out
    detail: Text = ""  # `what`, without the rank and node, for the record of a failure


class WaitingKind(StrEnum):
    FROZEN = "frozen"  # Ranks have been in one collective or rendezvous for a long time.
    SLOW = "slow"  # The job runs, but the others spend most of their time waiting for `ranks`.
    ALONE = "alone"  # No pod has a trainer that works with another pod's.


@dataclass(frozen=True, slots=True)
class Waiting:
    """Who waits for whom. It is a measurement, and comes with or without a stall."""

    kind: WaitingKind
    since: Seconds  # on the leader's clock
    head: Text  # like `7 ranks have waited`
    tail: Text = ""  # like ` in all_reduce for rank 1, which is idle in read (train.py:2)`
    ranks: Ranks = ()  # those that are waited for; empty if the evidence names nobody
    node: Text = ""  # of those ranks, if they share one
    detail: Text = ""  # what those ranks do, like `is idle in read (a.py:2)`

    def age(self, now: float) -> str:
        """What goes between `head` and `tail`."""
        return f" {duration(now - self.since)}" if self.kind is WaitingKind.FROZEN else ""

    def text(self, now: float) -> str:
        return self.head + self.age(now) + self.tail


@dataclass(frozen=True, slots=True)
class Stacks:
    """Where every rank was when the leader last asked."""

    at: Seconds  # when it asked, on its own clock
    groups: Annotated[tuple[StackGroup, ...], Field(max_length=MOST_STACKS)] = ()
    more_groups: Count = 0  # that were left out
