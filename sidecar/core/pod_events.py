"""Everything that can happen to a pod's state. `pod_state.py` applies these."""

from dataclasses import dataclass
from enum import Enum

from sidecar.messages.stored import Down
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
    """This pod's waiter came after the group had given up on this round. 0 means that it is not
    such a retry.
    """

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
