"""The life cycle of a pod, and the theory behind it.

Release
-------
A member is *clear* when the leader and its neighbours have answered as themselves and nothing on
the pod blocks it. The group is *whole* when the leader holds a clear report from every rank and is
clear itself. The leader then *admits* the incarnations that it sees, which starts a new *round*. A
member is released on fetching its own incarnation from the leader as admitted, whatever has
happened since.

So the decision is made once, in one place, and no pod that was counted is left behind. A
replacement has a new incarnation, so it is released only when the group is whole again.

Restart
-------
Without `--restarts`, a released pod stays released. With it, each round is an *attempt*. A pod
that has *evidence* of a failure, or hears of one, stops its command. Once no process of it is
left, the pod reports the round that it is ready for, and from then on refuses any earlier one. The
leader admits a round only when every rank is ready for it, so two attempts never overlap.

Evidence is always something seen. A peer that falls silent changes no phase.

Memory
------
A pod's phase is in its *latch*, which is stored before anyone is told, so a sidecar that restarts
carries on. What the group must remember is its *history*. Every pod keeps a copy, and copies
merge, so it survives the loss of any pod.

    WAITING --released--> RELEASED --succeeded--> FINISHED
       ^                     | failed
       +------stopped---- STOPPING             any phase but FINISHED --left--> GONE
       |
       +------gave up---> GIVEN_UP
"""

from enum import Enum, StrEnum, auto


class Phase(StrEnum):
    WAITING = "waiting"
    RELEASED = "released"
    STOPPING = "stopping"
    FINISHED = "finished"
    GIVEN_UP = "given_up"
    GONE = "gone"

    @classmethod
    def _missing_(cls, value: object) -> "Phase":
        return cls.WAITING  # a later release may have more phases


class Event(Enum):
    RELEASED = auto()  # the leader admitted this pod
    SUCCEEDED = auto()  # its command exited with 0, unasked
    FAILED = auto()  # under --restarts: this attempt is over, here or elsewhere
    STOPPED = auto()  # no process of its command is left
    GAVE_UP = auto()  # the group will not start again
    RETURNED = auto()  # a new waiter came after the command had finished
    LEFT = auto()  # the pod is shutting down; never stored, as the sidecar alone may be restarting


TRANSITIONS: dict[Phase, dict[Event, Phase]] = {
    Phase.WAITING: {
        Event.RELEASED: Phase.RELEASED,
        Event.GAVE_UP: Phase.GIVEN_UP,
        Event.LEFT: Phase.GONE,
    },
    Phase.RELEASED: {
        Event.SUCCEEDED: Phase.FINISHED,
        Event.FAILED: Phase.STOPPING,
        Event.LEFT: Phase.GONE,
    },
    Phase.STOPPING: {
        Event.STOPPED: Phase.WAITING,
        Event.LEFT: Phase.GONE,
    },
    Phase.FINISHED: {
        Event.RETURNED: Phase.WAITING,
    },
    Phase.GIVEN_UP: {
        Event.LEFT: Phase.GONE,
    },
    Phase.GONE: {},
}


def advance(phase: Phase, event: Event) -> Phase:
    """News comes late and more than once, so an event that does not apply changes nothing."""
    return TRANSITIONS[phase].get(event, phase)
