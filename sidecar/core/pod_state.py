"""The table of a pod's phases, every event that can happen to its state, and what each does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import assert_never

from sidecar.core import history as rules
from sidecar.messages.states import Phase
from sidecar.messages.stored import Down, PodState
from sidecar.messages.wire import Evidence, Flaw, History, Launch


class PhaseEvent(Enum):
    ADMITTED = "The leader admitted this pod."
    SUCCEEDED = "Its command exited with 0, and nobody had asked it to stop."
    RAN_AGAIN = "Without --restarts, a new waiter came after the command had finished."
    RETURNED = "A new waiter came, and no command of this pod is running."
    CHANGED = "Under --restarts, something changed, such as the group's history."


class Fact(Enum):
    ARRIVED = "Nothing on this pod itself keeps it from starting."
    STARTED_ANYWAY = "Its command started without a release."
    UNWRAPPED = "A waiter with no command speaks for the pod."
    WRAPPED = "A waiter with a command speaks for the pod."
    RUNNER_ENDED = "No process of its command is left."
    MASTER_LISTENS = "The leader's trainer listens on the master port."
    MASTER_AWAITED = "In a new attempt, the leader's trainer has to listen again."


@dataclass(frozen=True)
class Learned:
    history: History


@dataclass(frozen=True)
class Admitted:
    """The leader has admitted these incarnations, by rank."""

    incarnations: tuple[str, ...]


@dataclass(frozen=True)
class Launched:
    """This pod takes part in the group's current round."""

    launch: Launch
    leader: str


@dataclass(frozen=True)
class Retries:
    """This pod's waiter is the workload's own retry of this round. 0 means that it is not."""

    after: int


@dataclass(frozen=True)
class Checked:
    flaws: tuple[Flaw, ...]


@dataclass(frozen=True)
class Compared:
    """The digests of the outputs of --agree."""

    digests: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class RunnerChosen:
    waiter: str


Change = (
    Fact
    | Learned
    | Admitted
    | Launched
    | Retries
    | Checked
    | Compared
    | RunnerChosen
    | Down
    | Evidence
)
PodEvent = PhaseEvent | Change


def _always(_: PodState) -> bool:
    return True


def _attempt_is_over(state: PodState) -> bool:
    return bool(state.evidence) or rules.has_ended(state.history, state.round)


def _nothing_runs(state: PodState) -> bool:
    return not state.runner


def _must_give_up(state: PodState) -> bool:
    """A waiter that is the workload's own retry stays, and gets a new budget."""
    history = state.history
    is_retry = state.retries_after == history.round and history.fatal is None
    return bool(history.given_up) and not is_retry


Row = tuple[PhaseEvent, Callable[[PodState], bool], Phase]

# An event that matches no row changes nothing.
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


def apply(state: PodState, event: PodEvent, now: float) -> PodState:
    """The state is replaced only if it differs, so that `is` tells whether to store it."""
    if not isinstance(event, PhaseEvent):
        changed = _after(state, event, now)
        return state if changed == state else changed
    for wanted, condition, phase in TRANSITIONS[state.phase]:
        if wanted is event and condition(state):
            moved = _enter(state, event, phase, now)
            return apply(moved, event, now) if event is PhaseEvent.CHANGED else moved
    return state


def _after(state: PodState, event: Change, now: float) -> PodState:
    match event:
        case Learned(history):
            return replace(state, history=history)
        case Admitted(incarnations):
            return replace(state, admitted=incarnations)
        case Launched(launch, leader):
            number = state.history.round
            evidence = state.evidence if number == state.round else ()
            return replace(state, launch=launch, leader=leader, round=number, evidence=evidence)
        case Retries(after):
            return replace(state, retries_after=after)
        case Checked(flaws):
            return replace(state, flaws=flaws)
        case Compared(digests):
            return replace(state, digests=digests)
        case RunnerChosen(waiter):
            return replace(state, runner=waiter, down=None)
        case Down():
            return replace(state, down=event)
        case Evidence(rank=rank):
            is_known = any(known.rank == rank for known in state.evidence)
            return state if is_known else replace(state, evidence=(*state.evidence, event))
        case Fact.ARRIVED:
            return replace(state, arrived=now)
        case Fact.STARTED_ANYWAY:
            return replace(state, started_anyway=True)
        case Fact.UNWRAPPED | Fact.WRAPPED:
            return replace(state, unwrapped=event is Fact.UNWRAPPED)
        case Fact.RUNNER_ENDED:
            return replace(state, runner="")
        case Fact.MASTER_LISTENS | Fact.MASTER_AWAITED:
            return replace(state, master_seen=event is Fact.MASTER_LISTENS)
    assert_never(event)


def _enter(state: PodState, event: PhaseEvent, phase: Phase, now: float) -> PodState:
    if event is PhaseEvent.ADMITTED:
        return replace(state, phase=phase, released_at=now, down=None)
    if event is PhaseEvent.RETURNED:
        # The workload has run this rank again, even if the group gives up only a moment later.
        is_retry = state.history.given_up or state.phase is Phase.FINISHED
        retries_after = state.history.round if is_retry else 0
        return replace(state, phase=phase, waiting_since=now, retries_after=retries_after)
    since = now if phase is Phase.STOPPING else state.waiting_since
    return replace(state, phase=phase, waiting_since=since)
