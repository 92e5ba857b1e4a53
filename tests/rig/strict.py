"""In tests, an event that cannot happen raises an error. In the product it changes nothing.

An event that matches no row of its table may come late or twice if it is listed here.
"""

from sidecar.core import participant, pod_state
from sidecar.core.pod_state import PhaseEvent
from sidecar.messages.states import Phase
from sidecar.wait_client import lifecycle
from sidecar.wait_client.lifecycle import Event, Stage

IGNORED_IN_PHASE = {
    Phase.WAITING: [PhaseEvent.CHANGED, PhaseEvent.RETURNED],
    Phase.RELEASED: [PhaseEvent.CHANGED, PhaseEvent.RETURNED, PhaseEvent.ADMITTED],
    Phase.STOPPING: [PhaseEvent.CHANGED, PhaseEvent.RETURNED, PhaseEvent.SUCCEEDED],
    Phase.FINISHED: [PhaseEvent.CHANGED, PhaseEvent.ADMITTED, PhaseEvent.SUCCEEDED],
    Phase.GIVEN_UP: [PhaseEvent.CHANGED],
}
_ANY_TIME = [Event.WAIT, Event.START, Event.STOP, Event.EXIT, Event.SIGNAL, Event.TICK]
IGNORED_IN_STAGE = {
    Stage.HELD: _ANY_TIME,
    Stage.RUNNING: _ANY_TIME,
    Stage.STOPPING: [*_ANY_TIME, Event.COMMAND_ENDED],
    Stage.KILLING: [*_ANY_TIME, Event.COMMAND_ENDED],
    Stage.SHUTTING_DOWN: [*_ANY_TIME, Event.COMMAND_ENDED, Event.INTERRUPT],
    Stage.ENDED: [*_ANY_TIME, Event.ALL_ENDED],
    Stage.EXITED: list(Event),
}
_follow = lifecycle._follow


def forbid_impossible_events():
    participant.apply, lifecycle._follow = _strict_apply, _strict_follow


def _strict_apply(state, event, now):
    if isinstance(event, PhaseEvent) and event not in IGNORED_IN_PHASE[state.phase]:
        _require_row(pod_state.TRANSITIONS, state.phase, event, state)
    return pod_state.apply(state, event, now)


def _strict_follow(state, event, taken):
    if event not in IGNORED_IN_STAGE[state.stage]:
        _require_row(lifecycle.TABLE, state.stage, event, state)
    return _follow(state, event, taken)


def _require_row(table, place, event, state):
    has_row = any(wanted is event and condition(state) for wanted, condition, *_ in table[place])
    assert has_row, f"{event.name} cannot happen in {place.name}"
