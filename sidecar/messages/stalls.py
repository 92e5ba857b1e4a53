"""What sidecars tell each other about stalls and errors.

Only types, function names and places are here. An exception's message stays in its own pod.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from sidecar.messages.fields import Count, RankBits, Ranks, Seconds, Text
from sidecar.messages.states import FailureCause
from sidecar.text import duration

MOST_FRAMES, MOST_WORKERS, MOST_GROUPS, MOST_STACKS, MOST_COLLECTIVES = 16, 8, 6, 32, 48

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
    """What a worker was doing in a look."""

    WAITING = "waiting"  # for other ranks
    BUSY = "busy"  # anywhere else
    STOPPED = "stopped"  # by a signal or a debugger
    BLOCKED = "blocked"  # in the kernel, with no stack to show
    ENDED = "ended"  # while its pod's command goes on
    FAILED = "failed"  # with an error of its own
    ECHOED = "echoed"  # with an error that echoes another rank's
    UNKNOWN = "unknown"  # it gave no stack


@dataclass(frozen=True, slots=True)
class Collective:
    group: Text
    number: Annotated[int, Field(ge=0)]  # The members of a group count its collectives alike.
    call: Text = ""  # like `barrier`, if that is known
    count: Count = 1  # how many of the pod's workers are in it


Collectives = Annotated[tuple[Collective, ...], Field(max_length=MOST_COLLECTIVES)]


@dataclass(frozen=True, slots=True)
class Worker:
    """One training process of a pod, or several that are alike."""

    activity: Activity
    place: Text = ""  # a frame of its stack, its error, or why it gave no stack
    stack: Stack = ()
    is_idle: bool = False
    entered: Collectives = ()  # the last of each of its groups, unless it waits
    count: Count = 1
    number: Count | None = None  # its rank in its process group, if its pod has other workers
    cause: FailureCause = FailureCause.STALL  # of a failure that is blamed on it

    @property
    def waits(self) -> bool:
        return self.activity in (Activity.WAITING, Activity.ECHOED)


@dataclass(frozen=True, slots=True)
class Look:
    """A pod's answer to the leader's question."""

    question: Count
    workers: Annotated[tuple[Worker, ...], Field(max_length=MOST_WORKERS)] = ()
    cut: Ranks = ()  # its trainer sends to these ranks, and nothing is acknowledged
    pending: Collectives = ()
    aside: Collectives = ()  # the last that its waiting workers entered in their other groups
    is_frozen: bool = False  # no counter of this pod has moved for a long time
    joined: Count = 0  # how many of its workers are in a process group
    world: Annotated[int, Field(ge=0)] = 0  # the size of that group
    node_flag: Text = ""  # of a launcher that waits at the rendezvous, like `--node_rank 0`


@dataclass(frozen=True, slots=True)
class Watch:
    """What a member tells the leader about its running command."""

    is_watched: bool = False  # --stall-after can see its progress
    quiet_since: Seconds | None = None  # None until it has been quiet for --stall-after
    waiting_since: Seconds | None = None  # None until a worker has waited that long, or 60 s
    cut: bool = False  # a connection of its trainer has been dead for as long
    waits: Count | None = None  # the percentage of its time that it waits, while it trains
    is_alone: bool = False  # its workers are a whole world
    look: Look | None = None


@dataclass(frozen=True, slots=True)
class LookRequest:
    """The leader's request for a look."""

    number: Count
    compare: bool = False  # name the pending collectives even under NCCL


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
    missing: Text  # `no progress`, `no output`, or `no change to the progress file`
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
