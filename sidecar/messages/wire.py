"""What sidecars tell each other. The annotations bound and clean whatever a peer sends.

Times are seconds on the sender's clock, counted from its start. An answer's `age` says when that
was, so a report stays the same while time passes and no two clocks need agree.
"""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from sidecar.messages.fields import (
    Address,
    Count,
    ExitCode,
    Port,
    RankBits,
    Ranks,
    Seconds,
    Text,
    Timestamp,
    Token,
)
from sidecar.messages.stalls import LookRequest, Origin, Stall, Watch
from sidecar.messages.states import Cause, FailureCause, Phase
from sidecar.messages.status import Arrival, GroupStatus

# Only sidecars with the same number work together. Raise it in a release that changes a message.
PROTOCOL = 2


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
class BrokenLink:
    """A neighbour that has not answered as itself."""

    rank: Count
    cause: Cause
    detail: Text = ""
    lost: bool = False  # it had answered before


@dataclass(frozen=True, slots=True)
class Flaw:
    """What a built-in check found on one pod."""

    check: Text
    what: Text
    hint: Text


@dataclass(frozen=True, slots=True)
class Evidence:
    """Something seen that ends a round."""

    round: Count
    rank: Count
    node: Text
    how: Text
    at: Seconds
    exit_code: ExitCode | None = None
    fatal: bool = False
    disruption: bool = False  # The pod was evicted, deleted or lost, and its command did not fail.
    origin: Origin = Origin.OWN
    cause: FailureCause = FailureCause.UNKNOWN


@dataclass(frozen=True, slots=True)
class Failure:
    """The earliest evidence of a round."""

    attempt: Count
    rank: Count
    node: Text
    how: Text
    exit_code: ExitCode | None
    when: Timestamp
    ran: Seconds
    ties: Ranks = ()  # failed at almost the same time
    silent: Ranks = ()  # had stopped answering before
    origin: Origin = Origin.OWN
    cause: FailureCause = FailureCause.UNKNOWN

    @property
    def named(self) -> bool:
        """False if the evidence names no one rank as the cause."""
        return self.origin.names_a_rank

    def is_own_failure_of(self, rank: int) -> bool:
        return self.rank == rank and self.origin.is_firm


@dataclass(frozen=True, slots=True)
class Replacement:
    """A pod that was released among others that were running."""

    rank: Count
    node: Text
    when: Timestamp
    after_finishing: bool = False


@dataclass(frozen=True, slots=True)
class Goodbyes:
    """The ranks that have said that they are leaving in this round."""

    finished: RankBits = "0"
    ended: RankBits = "0"  # may have finished: nobody saw the exit code
    cut_short: RankBits = "0"


@dataclass(frozen=True, slots=True)
class Lost:
    """Seconds in which the group held its pods and did not train, by cause."""

    start: Seconds = 0.0
    restart: Seconds = 0.0
    stall: Seconds = 0.0


@dataclass(frozen=True, slots=True)
class History:
    """What the group remembers. `history.py` has its rules."""

    round: Count = 0
    attempt: Count = 0
    began: Timestamp = 0.0
    # The pod that recorded this round's failure. It is empty if the round has not failed.
    judge: Token = ""
    revisions: Count = 0
    fatal: ExitCode | None = None
    given_up: Text = ""  # Why the group gave up, if it has.
    failures: Annotated[tuple[Failure, ...], Field(max_length=10)] = ()
    failure_count: Count = 0
    recovery: Seconds | None = None  # from the last failure to the release after it
    goodbyes: Goodbyes = Goodbyes()
    last_arrival: Arrival | None = None
    replacement: Replacement | None = None
    disrupted: bool = False  # A pod was disrupted in this round, so the next restart is free.
    free: Count = 0  # How many of the attempts do not count against the budget.
    began_for_free: bool = False  # The restart that began this attempt spent none of the budget.
    false_starts: Count = 0  # How many attempts in a row failed early, just before this one.
    run_began: Timestamp = 0.0  # When the first pod came. It is 0 if that is not known.
    lost: Lost = Lost()  # Only the delays that are over are counted here.
    stall_ended: Timestamp = 0.0  # When the last stall that is counted there ended.

    @property
    def has_failed(self) -> bool:
        return bool(self.judge and self.failures)

    @property
    def any_finished(self) -> bool:
        return self.goodbyes.finished != "0"

    @property
    def restarts_used(self) -> int:
        return self.attempt - self.free

    @property
    def lowest_running(self) -> int:
        """The lowest rank that has not finished. It takes a finished leader's place."""
        finished = int(self.goodbyes.finished, 16)
        return (~finished & (finished + 1)).bit_length() - 1

    def lost_by(self, now: float, is_restarting: bool, stalled_for: float) -> Lost:
        """With the delay that is going on at `now`, which is on the wall clock."""
        lost = self.lost
        if is_restarting and self.has_failed:
            return replace(lost, restart=lost.restart + max(0.0, now - self.failures[-1].when))
        uncounted = min(stalled_for, now - self.stall_ended)
        return replace(lost, stall=lost.stall + max(0.0, uncounted))

    def has_finished(self, rank: int) -> bool:
        return bool(int(self.goodbyes.finished, 16) >> rank & 1)


@dataclass(frozen=True, slots=True)
class Report:
    identity: Identity
    incarnation: Token
    node: Text = ""
    opened: bool = False
    leaving: bool = False
    phase: Phase = Phase.WAITING
    round: Count = 0  # the last that it was released in
    cut_short: bool = False  # it is leaving, and has certainly not finished
    busy: bool = False  # under --restarts, processes of its command may be alive
    spare_port: Port = 0
    master_port: Port = 0  # It is set at the release.
    history: History | None = None  # from a member, only what the leader may lack
    blockers: Annotated[tuple[Blocker, ...], Field(max_length=64)] = ()
    # From a member. Neighbours get only `evidence`, `flaws` and `not_listening`.
    links: Annotated[tuple[BrokenLink, ...], Field(max_length=32)] = ()
    leader: Token = ""  # the incarnation that it has verified
    leader_address: Address = ""
    second_leader: bool = False  # another pod calls it as rank 0
    arrived: Seconds | None = None
    ready_for: Count = 0  # The round that it is ready to start.
    retries_after: Count = 0  # Its waiter is the workload's own retry of this round.
    evidence: Annotated[tuple[Evidence, ...], Field(max_length=4)] = ()
    flaws: Annotated[tuple[Flaw, ...], Field(max_length=16)] = ()
    closed_links: Ranks = ()  # peers whose spare port it cannot reach
    digests: Annotated[tuple[tuple[Text, Token], ...], Field(max_length=16)] = ()  # by --agree
    not_listening: Annotated[tuple[Blocker, ...], Field(max_length=16)] = ()
    # From the leader:
    leader_first: bool = False
    restarts: Count | None = None
    gathered: bool = False  # Every rank is unblocked.
    whole: bool = False  # They are also in an attempt, and listen on each --expect-port.
    status: GroupStatus | None = None  # This is only ever shown.
    # Between the leader and its members, or between members once the leader has finished:
    watch: Watch | None = None
    question: LookRequest | None = None
    stall: Stall | None = None  # only from a member; the leader's is in `status`

    @property
    def faults(self) -> tuple[Blocker, ...]:
        return self.blockers + self.not_listening if self.opened else self.blockers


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
    tag: Token = ""  # A poll that gives the report's tag is held until there is news.
    age: Seconds = 0.0
    admitted: Token = ""  # the incarnation admitted at the asker's rank
    # Hints: the asker's neighbours that the leader has found, and those that have only called.
    nearby: Ranks = ()
    expected: Ranks = ()
    launch: Launch | None = None  # left out if the asker has it
    counted: Token = ""  # the incarnation that the leader now counts at the asker's rank
    clock: Timestamp = 0.0
    held: Seconds = 0.0  # how long the question waited for this answer
