"""The life cycle of the trainer's command, as one table and one function with no I/O.

`supervisor.py` and the simulator both tell `decide` what has happened, and do what it returns.
The first row of the current stage whose event and condition match is followed, if there is one.
After each event, the sidecar's latest order and the clock are applied too, until the stage stays.
"""

import signal
from enum import Enum
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple

from sidecar.messages.order import Order, shell_code

TIMED_OUT = 124
# How long the end of a command waits to be heard: under --restarts, and otherwise.
_PATIENTLY, _BRIEFLY = 10.0, 2.0
_TO_EXIT = 3.0  # A worker that is still there this long after its exception is stuck in its exit.


class Stage(Enum):
    HELD = "The command has not been released yet, or the group is between two attempts."
    RUNNING = "The command runs."
    STOPPING = "The attempt is over, and its processes have --stop-grace to end."
    KILLING = "The grace has run out, and some process is still there."
    SHUTTING_DOWN = "Someone else has told the container to end, and some process is still there."
    ENDED = "The exit code is settled, and the sidecar is given a moment to hear it."
    EXITED = "The waiter exits."


class Event(Enum):
    WAIT, START, STOP, EXIT = "wait", "start", "stop", "exit"  # The sidecar's orders.
    SIGNAL = "A signal came."
    DELETION = "That signal was SIGTERM, or it came while the pod was marked as leaving."
    INTERRUPT = "That signal was SIGINT, SIGHUP or SIGQUIT."
    COMMAND_ENDED = "The command's own process ended."
    ALL_ENDED = "No process that the command started is left."
    TICK = "Time passed."


class Action(Enum):
    START = "Start the command."
    START_ANYWAY = "Start the command without a release."
    JOIN = "Count a command that started anyway as part of this attempt."
    GIVE_UP_ATTEMPT = "Count this attempt as stopped by the group."
    START_CLOCK = "Count the grace and the deadline from now."
    CHECK = "Run the next --check or --agree that is due."
    PASS_SIGNAL = "Give the signal to the command."
    NOTE_INTERRUPT = "Remember the time, in case the command ends because of the signal."
    END_DELETED = "Report that the pod is being deleted. Under --restarts, exit 143."
    END_BY_SIGNAL = "Report that the container was told to end, and exit as that signal does."
    END_AS_COMMAND = "Report that the container was told to end, and exit as the command did."
    ASK_COMMAND = "Send SIGTERM to the command alone."
    ASK_LEFTOVERS = "Send SIGTERM to each process whose parent has ended."
    KILL = "Send SIGKILL to every process, and name those that stay."
    TIME_OUT = "Say why the deadline passed."


class State(NamedTuple):
    timeout: float
    may_start_anyway: bool
    since: float  # When the grace, the deadline or the wait to be heard began.
    after_init: bool = False  # An init container of this pod has passed the gate.
    heard_by: float = float("inf")  # It starts anyway if the sidecar has said nothing by then.
    stage: Stage = Stage.HELD
    order: Order = Order()
    round: int = 0  # The last one that the command ran in, or was told to stop.
    status: Optional[int] = None  # How the command ended: its exit code, or minus a signal.
    stopped: bool = False  # The group ended this attempt before the command did.
    asked: bool = False  # The command has had SIGTERM from us in this attempt.
    terminated: bool = False  # Someone else told the container to end.
    without_release: bool = False  # The command started without a release.
    timed_out: bool = False
    last_signal: int = 0
    ending_signal: int = 0
    interrupted_at: float = float("-inf")
    # How things were at the latest event.
    now: float = 0.0
    connected: bool = False
    leaving: bool = False
    busy: bool = False  # The command is in the middle of a write or a build.
    unheeded: bool = False  # As a container's first process, it would not have got the last signal.
    raised: Optional[Tuple[float, bool]] = None  # When a worker raised, and whether it still lives.


def _always(_: State) -> bool:
    return True


def _is_attempt(state: State) -> bool:
    return state.order.policy.restarts and state.round > 0


def _is_new(state: State) -> bool:
    return not state.order.policy.restarts or state.order.round > state.round


def _has_finished(state: State) -> bool:
    return state.status == 0 and not (state.stopped or state.terminated or _has_raised(state))


def _has_raised(state: State) -> bool:
    """A script may deal with a worker's exception, by starting another worker within the grace."""
    if not state.raised or state.stopped:
        return False
    (at, is_alive), grace = state.raised, state.order.policy.stop_grace
    return _has_ended(state) or state.now >= at + (min(_TO_EXIT, grace) if is_alive else grace)


def _only_watches(state: State) -> bool:
    """Nobody asked for a supervisor, so the command must not be able to tell that it has one."""
    return state.after_init and not state.order.policy.restarts


def _ends_with_command(state: State) -> bool:
    return _only_watches(state) and _has_ended(state)


def _has_ended(state: State) -> bool:
    return state.status is not None


def _started_anyway(state: State) -> bool:
    return state.without_release and not state.round


def _finished_too_late(state: State) -> bool:
    return _is_attempt(state) and _has_finished(state)


def _was_interrupted(state: State) -> bool:
    return state.now < state.interrupted_at + state.order.policy.stop_grace


def _reaches_command(state: State) -> bool:
    if state.last_signal == signal.SIGTERM and state.stopped and state.asked:
        return False
    return not (state.unheeded and (_only_watches(state) or state.last_signal == signal.SIGTERM))


def _may_be_asked(state: State) -> bool:
    """A write or a build may end first. The grace for SIGTERM then begins anew."""
    is_due = not state.busy or _is_past_grace(state)
    return is_due and not state.asked and not _has_ended(state)


def _was_spared_long_enough(state: State) -> bool:
    """It would have ignored the kubelet's SIGTERM, so it gets that only between two writes."""
    return _is_owed_sigterm(state) and not (state.asked or state.busy)


def _is_owed_sigterm(state: State) -> bool:
    return state.unheeded and state.last_signal == signal.SIGTERM and not _only_watches(state)


def _is_past_grace(state: State) -> bool:
    return state.now >= state.since + state.order.policy.stop_grace


def _is_ours_to_kill(state: State) -> bool:
    """On a pod that is being deleted, only the kubelet sends SIGKILL."""
    is_ours = state.ending_signal != signal.SIGTERM or state.order.policy.kills_when_cancelled
    return is_ours and _is_past_grace(state)


def _is_past_deadline(state: State) -> bool:
    return state.now >= deadline(state)


def _may_start_anyway(state: State) -> bool:
    return state.may_start_anyway and not state.round and _is_past_deadline(state)


def _has_passed_gate(state: State) -> bool:
    """Behind an init container, only a restart holds the command."""
    if not state.after_init or state.round:
        return False
    if state.order == Order():
        return state.now >= state.heard_by
    return not state.order.policy.restarts or state.order.gate_gave_way


def _has_waited_enough(state: State) -> bool:
    is_patient = _is_attempt(state) or (state.order.awaits_cause and state.connected)
    patience = _PATIENTLY if is_patient else _BRIEFLY * state.connected
    is_heard = state.order.action == "exit"
    return state.now >= state.since + (state.order.delay if is_heard else patience)


Row = Tuple[Event, Callable[[State], bool], Stage, List[Action]]
_STOP = [Action.GIVE_UP_ATTEMPT, Action.START_CLOCK]

TABLE: Dict[Stage, List[Row]] = {
    Stage.HELD: [
        (Event.START, _is_new, Stage.RUNNING, [Action.START]),
        (Event.STOP, _is_new, Stage.HELD, _STOP),
        (Event.EXIT, _always, Stage.ENDED, [Action.START_CLOCK]),
        (Event.DELETION, _always, Stage.EXITED, [Action.END_DELETED]),
        (Event.INTERRUPT, _always, Stage.EXITED, [Action.END_BY_SIGNAL]),
        (Event.TICK, _has_passed_gate, Stage.RUNNING, [Action.START_ANYWAY]),
        (Event.TICK, _may_start_anyway, Stage.RUNNING, [Action.START_ANYWAY]),
        (Event.TICK, _is_past_deadline, Stage.EXITED, [Action.TIME_OUT]),
        (Event.TICK, _always, Stage.HELD, [Action.CHECK]),
    ],
    Stage.RUNNING: [
        (Event.START, _started_anyway, Stage.RUNNING, [Action.JOIN]),
        (Event.STOP, _always, Stage.STOPPING, _STOP),
        (Event.DELETION, _always, Stage.SHUTTING_DOWN, [Action.END_DELETED, Action.START_CLOCK]),
        (Event.INTERRUPT, _always, Stage.RUNNING, [Action.NOTE_INTERRUPT]),
        (Event.SIGNAL, _reaches_command, Stage.RUNNING, [Action.PASS_SIGNAL]),
        (Event.COMMAND_ENDED, _was_interrupted, Stage.SHUTTING_DOWN, [Action.END_AS_COMMAND]),
        (Event.COMMAND_ENDED, _is_attempt, Stage.STOPPING, [Action.START_CLOCK]),
        (Event.COMMAND_ENDED, _always, Stage.ENDED, [Action.START_CLOCK]),
    ],
    Stage.STOPPING: [
        (Event.DELETION, _has_finished, Stage.EXITED, [Action.KILL]),
        (Event.DELETION, _always, Stage.SHUTTING_DOWN, [Action.END_DELETED]),
        (Event.INTERRUPT, _always, Stage.SHUTTING_DOWN, [Action.END_BY_SIGNAL]),
        (Event.SIGNAL, _always, Stage.STOPPING, [Action.PASS_SIGNAL]),
        (Event.ALL_ENDED, _has_finished, Stage.ENDED, []),
        (Event.ALL_ENDED, _always, Stage.HELD, []),
        (Event.TICK, _may_be_asked, Stage.STOPPING, [Action.ASK_COMMAND, Action.START_CLOCK]),
        (Event.TICK, _is_past_grace, Stage.KILLING, []),
        (Event.TICK, _has_ended, Stage.STOPPING, [Action.ASK_LEFTOVERS]),
    ],
    Stage.KILLING: [
        (Event.DELETION, _has_finished, Stage.EXITED, []),
        (Event.DELETION, _always, Stage.EXITED, [Action.END_DELETED]),
        (Event.INTERRUPT, _always, Stage.EXITED, [Action.END_BY_SIGNAL]),
        (Event.ALL_ENDED, _has_finished, Stage.ENDED, [Action.START_CLOCK]),
        (Event.ALL_ENDED, _always, Stage.HELD, []),
        (Event.TICK, _is_past_deadline, Stage.EXITED, [Action.TIME_OUT]),
        (Event.TICK, _always, Stage.KILLING, [Action.KILL]),
    ],
    Stage.SHUTTING_DOWN: [
        (Event.DELETION, _always, Stage.SHUTTING_DOWN, [Action.END_DELETED]),
        (Event.SIGNAL, _reaches_command, Stage.SHUTTING_DOWN, [Action.PASS_SIGNAL]),
        (Event.ALL_ENDED, _always, Stage.EXITED, []),
        (Event.TICK, _ends_with_command, Stage.EXITED, []),
        (Event.TICK, _is_ours_to_kill, Stage.EXITED, [Action.KILL]),
        (Event.TICK, _has_ended, Stage.SHUTTING_DOWN, [Action.ASK_LEFTOVERS]),
        (Event.TICK, _was_spared_long_enough, Stage.SHUTTING_DOWN, [Action.ASK_COMMAND]),
    ],
    Stage.ENDED: [
        (Event.WAIT, _finished_too_late, Stage.HELD, _STOP),
        (Event.STOP, _finished_too_late, Stage.HELD, _STOP),
        (Event.DELETION, _has_finished, Stage.EXITED, []),
        (Event.DELETION, _always, Stage.EXITED, [Action.END_DELETED]),
        (Event.INTERRUPT, _always, Stage.EXITED, []),
        (Event.TICK, _has_waited_enough, Stage.EXITED, []),
    ],
    Stage.EXITED: [],
}

_FRESH: Dict[str, Any] = dict.fromkeys(["stopped", "asked", "without_release"], False)
_CHANGES: Dict[Action, Callable[[State], State]] = {
    Action.START: lambda s: s._replace(round=s.order.round, status=None, raised=None, **_FRESH),
    Action.START_ANYWAY: lambda s: s._replace(without_release=True),
    Action.JOIN: lambda s: s._replace(round=s.order.round),
    Action.GIVE_UP_ATTEMPT: lambda s: s._replace(round=max(s.round, s.order.round), stopped=True),
    Action.START_CLOCK: lambda s: s._replace(since=s.now),
    Action.ASK_COMMAND: lambda s: s._replace(asked=True),
    Action.NOTE_INTERRUPT: lambda s: s._replace(interrupted_at=s.now),
    Action.END_DELETED: lambda s: s._replace(terminated=True, ending_signal=signal.SIGTERM),
    Action.END_BY_SIGNAL: lambda s: s._replace(terminated=True, ending_signal=s.last_signal),
    Action.END_AS_COMMAND: lambda s: s._replace(terminated=True, since=s.now),
    Action.TIME_OUT: lambda s: s._replace(timed_out=True),
}


def decide(state: State, event: Event, **facts: Any) -> Tuple[State, List[Action]]:
    """`facts` are the fields of the state that were seen, such as `now`, `order` or `status`."""
    if state.order.action == "exit":  # That order is final.
        facts.pop("order", None)
    state = state._replace(**facts)
    actions: List[Action] = []
    for each in _events_in(state, event):
        state = _follow(state, each, actions)
    while True:
        stage = state.stage
        for each in (Event(state.order.action), Event.TICK):
            state = _follow(state, each, actions)
        if state.stage is stage:
            return state, list(dict.fromkeys(actions))


def deadline(state: State) -> float:
    """Between attempts, it does not count the time that the other ranks may take to stop."""
    grace = 2 * state.order.policy.stop_grace if state.round else 0
    return state.since + state.timeout + max(grace, state.order.delay)


def next_tick(state: State) -> float:
    """When time alone can next change something, or a process may need another look."""
    if state.stage is Stage.HELD:
        return min(state.now + 0.25, deadline(state))
    if state.stage is Stage.RUNNING:
        return state.now + (0.25 if state.raised else 60.0)
    return state.now + 0.05


def is_running(state: State) -> bool:
    """Whether some process of the command may be alive."""
    return state.stage not in (Stage.HELD, Stage.ENDED, Stage.EXITED)


def may_be_spared(state: State, order: Order) -> bool:
    """Whether `busy` matters now. It is costly to find out."""
    if state.asked or _has_ended(state) or not is_running(state):
        return False
    return order.action == "stop" or state.stopped or _is_owed_sigterm(state)


def exit_code(state: State) -> int:
    """A deleted rank must be replaced, but a Job takes 0 for done, and Kubeflow 1 for fatal."""
    if _has_finished(state):
        return 0
    if state.order.policy.restarts and state.leaving:
        return 128 + signal.SIGTERM
    if state.timed_out:
        return TIMED_OUT
    if state.ending_signal and (state.status is None or state.order.policy.restarts):
        return 128 + state.ending_signal
    return state.order.exit_code if state.order.action == "exit" else shell_code(state.status or 0)


def words(state: State) -> Dict[str, Any]:
    """What the sidecar is told, under the names of `messages.waiter.Command`."""
    told = {name: getattr(state, name) for name in ("round", "status", "stopped")}
    told["terminated"] = state.terminated or state.timed_out  # Either way it no longer counts.
    told.update(without_release=state.without_release, after_init=state.after_init)
    return dict(told, running=is_running(state), raised=_has_raised(state))


def _events_in(state: State, event: Event) -> List[Event]:
    """A signal may also be a deletion or an interrupt. A tick is left until after the order."""
    number = state.last_signal if event is Event.SIGNAL else 0
    if number == signal.SIGTERM or (state.leaving and (number or event is Event.COMMAND_ENDED)):
        return [Event.DELETION, event]
    if number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        return [Event.INTERRUPT, event]
    return [] if event is Event.TICK else [event]


def _follow(state: State, event: Event, taken: List[Action]) -> State:
    for wanted, condition, stage, actions in TABLE[state.stage]:
        if wanted is event and condition(state):
            for action in filter(_CHANGES.__contains__, actions):
                state = _CHANGES[action](state)
            taken += actions
            return state._replace(stage=stage)
    return state
