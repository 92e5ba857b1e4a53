"""What a pod knows, for those that explain it. They only read it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from sidecar.messages.pod_options import PodOptions
from sidecar.messages.stalls import Stall, Waiting
from sidecar.messages.states import Cause, Phase
from sidecar.messages.stored import PodState
from sidecar.messages.wire import Blocker, History, Lost, Report

GOODBYE = "goodbye"


@dataclass(frozen=True, slots=True)
class Onsets:
    """When each thing that is now true of a rank was first seen, so that each has its own age."""

    unready_since: float  # When it was last ready, whatever has been wrong since.
    is_ready: bool = False
    began: Mapping[Hashable, float] = field(default_factory=dict)

    def of(self, thing: Hashable) -> float:
        return self.began.get(self.key(thing), self.unready_since)

    @staticmethod
    def key(thing: Hashable) -> Hashable:
        """A check that fails in a new way has still not passed, so the detail does not count."""
        return (thing.cause, thing.subject) if isinstance(thing, Blocker) else thing


@dataclass(slots=True)
class Peer:
    """What a pod knows of one rank that it watches. Only the core changes it."""

    since: float  # When its cause last changed, or another pod took its place.
    onsets: Onsets
    cause: Cause | None = Cause.UNKNOWN
    address: str = ""
    detail: str = ""
    calling: bool = False
    twin_since: float | None = None  # A second pod has claimed its rank since then.
    skew: int = 0
    report: Report | None = None  # The last one, even if the peer has gone since.
    started: float = 0.0  # Its time 0, on our clock.
    heard: float = 0.0
    lost_at: float | None = None  # When it stopped answering. It is None while it answers.
    arrived: float | None = None
    port_is_open: bool | None = None  # It is None until its spare port has been tried.

    @property
    def answers(self) -> bool:
        return self.report is not None and self.lost_at is None

    @property
    def said_goodbye(self) -> bool:
        return self.report is not None and self.report.leaving


@dataclass(frozen=True, slots=True)
class Leading:
    """What only the leader knows."""

    holds_members: bool  # Under --leader-first, its trainer does not listen yet.
    disputes: Mapping[str, list[list[int]]]  # For each --agree, the ranks with each output.
    uncompared: Mapping[str, list[int]]  # Two --agree commands that no rank has both of.
    odd_clocks: Mapping[int, int]  # The seconds by which a rank differs from the others.
    is_held_by_warning: bool


@dataclass(frozen=True, slots=True)
class Facts:
    options: PodOptions
    state: PodState
    phase: Phase
    peers: Mapping[int, Peer]  # The core's own table, and not a copy.
    onsets: Onsets
    resumed_at: float  # It is above 0 if the sidecar has restarted.
    leaving: bool
    cut_short: bool  # It is leaving, and has certainly not finished.
    whole: bool
    blockers: tuple[Blocker, ...]
    not_listening: tuple[Blocker, ...]
    closed_links: tuple[int, ...]
    giving_up: str  # Why the group has given up or is about to, if so.
    stall: Stall | None
    stall_count: int
    waiting: Waiting | None
    leader: Report | None  # It is None while the leader is missing, and if this pod is no member.
    is_counted: bool  # The leader counts no other pod at this rank.
    leading: Leading | None = None

    @property
    def rank(self) -> int:
        return self.options.identity.rank

    @property
    def size(self) -> int:
        return self.options.identity.size

    @property
    def is_member(self) -> bool:
        return self.rank > 0 and not self.options.bare_peers

    @property
    def history(self) -> History:
        return self.state.history

    @property
    def released(self) -> bool:
        return self.state.is_open

    @property
    def supervised(self) -> bool:
        return self.options.restarts is not None

    def lost(self, now: float, stalled_for: float) -> Lost:
        """The time that the group has lost so far. Before the release, it is this pod's wait."""
        if not self.history.round:
            return Lost(start=(self.state.released_at or now) - self.state.waiting_since)
        return self.history.lost_by(self.options.epoch + now, self.supervised, stalled_for)
