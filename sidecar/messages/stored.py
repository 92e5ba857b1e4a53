"""What a pod remembers through a restart of its sidecar, and the migrations of earlier formats.

A renamed or removed field, here or in a type that is named here, needs a new format and a
migration. `tests/promises/states/` has a state directory of every release.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from sidecar.messages.fields import Count, Seconds, Text, Token
from sidecar.messages.states import Phase
from sidecar.messages.wire import Evidence, Flaw, History, Launch

FORMAT = 2


class End(StrEnum):
    """Why a pod's command is no longer running."""

    EXITED = "exited"
    UNSEEN = "unseen"
    SUPERVISOR_DIED = "supervisor_died"
    CONTAINER_RESTARTED = "container_restarted"
    STATE_LOST = "state_lost"
    TERMINATED = "terminated"
    POD_SHUT_DOWN = "pod_shut_down"


@dataclass(frozen=True)
class Down:
    end: End
    how: Text  # This is only ever shown.


@dataclass(frozen=True)
class PodState:
    incarnation: Token
    launch: Launch | None = None  # It is set when the gate first opens.
    admitted: tuple[Token, ...] = ()  # The leader's admissions, by rank.
    master_seen: bool = False
    phase: Phase = Phase.WAITING
    round: int = 0  # The last one that this pod was released in.
    leader: Token = ""  # The incarnation that admitted it.
    history: History = field(default_factory=History)
    evidence: tuple[Evidence, ...] = ()  # What this pod has seen of that round's end.
    retries_after: Count = 0  # Our waiter is the workload's own retry of this round.
    # This pod's clock carries on through a restart.
    born: float | None = None  # The system's monotonic clock at our time 0.
    arrived: Seconds | None = None
    waiting_since: Seconds = 0.0
    released_at: Seconds | None = None
    # Its command.
    runner: str = ""  # The supervisor that was told to start it, until it has ended.
    down: Down | None = None  # How it ended, while no other has started.
    started_anyway: bool = False  # It started without a release, by --on-timeout start.
    unwrapped: bool = False  # The latest waiter had no command, as in an init container.
    flaws: tuple[Flaw, ...] = ()
    digests: tuple[tuple[Text, Token], ...] = ()

    @property
    def is_open(self) -> bool:
        """Whether the gate is open."""
        return self.phase in (Phase.RELEASED, Phase.FINISHED)

    def waited(self, now: float) -> float:
        return (self.released_at or 0.0 if self.is_open else now) - self.waiting_since

    def outdates(self, stored: "PodState") -> bool:
        """Whether a sidecar that went by `stored` could start its rank alone."""
        return (stored.round, stored.runner) != (self.round, self.runner)


def migrated(document: dict[str, Any]) -> Any:
    """The pod's state in today's format, from the whole content of a `state.json`."""
    if document["format"] == 1:
        return _from_format_1(document["latch"])
    if document["format"] != FORMAT:
        raise ValueError(f"format {document['format']!r:.20}, and this release reads {FORMAT}")
    return document["state"]


def _from_format_1(old: Any) -> dict[str, Any]:
    """Format 1 had only words for a command's end, and at first it had no phase."""
    ends = {"its exit was not seen": End.UNSEEN, "it was told to shut down": End.TERMINATED}
    state = {"phase": Phase.RELEASED if old["launch"] else Phase.WAITING, **old}
    how, started_anyway = state.get("down"), state.pop("went_on", False)
    down = {"end": ends.get(how, End.EXITED), "how": how} if how else None
    return state | {"down": down, "started_anyway": started_anyway}
