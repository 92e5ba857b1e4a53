"""What a pod must remember through a restart of its sidecar, and the table of its phases.

`barrier.py` has the theory. The state is stored, so add a field only with a default.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from sidecar.core import history as rules
from sidecar.messages.fields import Count, Seconds, Text, Token
from sidecar.messages.phase import Phase
from sidecar.messages.wire import Evidence, Flaw, History, Launch
from sidecar.wait_client import lifecycle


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
    retries_after: Count = 0  # A round that the group had given up on before our waiter came.
    # This pod's clock carries on through a restart.
    born: float | None = None  # The system's monotonic clock at our time 0.
    arrived: Seconds | None = None
    waiting_since: Seconds = 0.0
    released_at: Seconds | None = None
    # Its command.
    runner: str = ""  # The supervisor that was told to start it, until it has ended.
    down: Text = ""  # How it ended, while no other has started.
    went_on: bool = False  # It started without a release, by --on-timeout start.
    flaws: tuple[Flaw, ...] = ()
    digests: tuple[tuple[Text, Token], ...] = ()

    @property
    def is_open(self) -> bool:
        """Whether the gate is open."""
        return self.phase in (Phase.RELEASED, Phase.FINISHED)

    def outdates(self, stored: "PodState") -> bool:
        """Whether a sidecar that went by `stored` could start its rank alone."""
        return (stored.round, stored.runner) != (self.round, self.runner)


class PhaseEvent(Enum):
    ADMITTED = "The leader admitted this pod."
    SUCCEEDED = "Its command exited with 0, and nobody had asked it to stop."
    RAN_AGAIN = "Without --restarts, a new waiter came after the command had finished."
    RETURNED = "A new waiter came, and no command of this pod is running."
    CHANGED = "Under --restarts, something changed, such as the group's history."


class Noted(dict[str, Any]):
    """New values for some of the fields that do not decide the phase."""


PodEvent = PhaseEvent | Evidence | Noted


def _always(_: PodState) -> bool:
    return True


def _attempt_is_over(state: PodState) -> bool:
    return bool(state.evidence) or rules.has_ended(state.history, state.round)


def _nothing_runs(state: PodState) -> bool:
    return not state.runner


def _must_give_up(state: PodState) -> bool:
    """A waiter that came afterwards is the workload's own retry, and gets a new budget."""
    history = state.history
    is_retry = state.retries_after == history.round and history.fatal is None
    return bool(history.given_up) and not is_retry


Row = tuple[PhaseEvent, Callable[[PodState], bool], Phase]

TRANSITIONS: dict[Phase, list[Row]] = {
    Phase.WAITING: [
        (PhaseEvent.ADMITTED, _always, Phase.RELEASED),
        (PhaseEvent.CHANGED, _must_give_up, Phase.GIVEN_UP),
    ],
    Phase.RELEASED: [
        (PhaseEvent.SUCCEEDED, _always, Phase.FINISHED),
        (PhaseEvent.CHANGED, _attempt_is_over, Phase.STOPPING),
    ],
    Phase.STOPPING: [(PhaseEvent.CHANGED, _nothing_runs, Phase.WAITING)],
    Phase.FINISHED: [
        (PhaseEvent.RAN_AGAIN, _always, Phase.RELEASED),
        (PhaseEvent.RETURNED, _always, Phase.WAITING),
    ],
    Phase.GIVEN_UP: [(PhaseEvent.RETURNED, _always, Phase.WAITING)],
}

# An event that matches no row may come late or twice if it is listed here. Any other cannot happen.
IGNORED: dict[Phase, list[PhaseEvent]] = {
    Phase.WAITING: [PhaseEvent.CHANGED, PhaseEvent.RETURNED],
    Phase.RELEASED: [PhaseEvent.CHANGED, PhaseEvent.RETURNED, PhaseEvent.ADMITTED],
    Phase.STOPPING: [PhaseEvent.CHANGED, PhaseEvent.RETURNED, PhaseEvent.SUCCEEDED],
    Phase.FINISHED: [PhaseEvent.CHANGED, PhaseEvent.ADMITTED, PhaseEvent.SUCCEEDED],
    Phase.GIVEN_UP: [PhaseEvent.CHANGED],
}


def apply(state: PodState, event: PodEvent, now: float) -> PodState:
    """The state is replaced only if it differs, so that `is` tells whether to store it."""
    if isinstance(event, Noted):
        is_same = all(getattr(state, name) == value for name, value in event.items())
        return state if is_same else replace(state, **event)
    if isinstance(event, Evidence):
        is_known = any(known.rank == event.rank for known in state.evidence)
        return state if is_known else replace(state, evidence=(*state.evidence, event))
    for wanted, condition, phase in TRANSITIONS[state.phase]:
        if wanted is event and condition(state):
            moved = _enter(state, event, phase, now)
            return apply(moved, event, now) if event is PhaseEvent.CHANGED else moved
    if lifecycle.is_strict and event not in IGNORED[state.phase]:
        raise AssertionError(f"{event.name} cannot happen in {state.phase.name}")
    return state


def _enter(state: PodState, event: PhaseEvent, phase: Phase, now: float) -> PodState:
    if event is PhaseEvent.ADMITTED:
        return replace(state, phase=phase, released_at=now, down="")
    if event is PhaseEvent.RETURNED:
        retries_after = state.history.round if state.history.given_up else 0
        return replace(state, phase=phase, waiting_since=now, retries_after=retries_after)
    since = now if phase is Phase.STOPPING else state.waiting_since
    return replace(state, phase=phase, waiting_since=since)
