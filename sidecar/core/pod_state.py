"""What must outlive a restart of the sidecar. It is stored, so add fields only with a default."""

from dataclasses import dataclass, field

from sidecar.core.barrier import Phase
from sidecar.core.fields import Seconds, Text, Token
from sidecar.core.messages import Evidence, Flaw, History, Launch


@dataclass(frozen=True)
class PodState:
    incarnation: Token
    launch: Launch | None = None  # set at the first release
    admitted: tuple[Token, ...] = ()  # the leader's, by rank
    master_seen: bool = False
    phase: Phase = Phase.WAITING
    round: int = 0  # the last that this pod was released in
    leader: Token = ""  # the incarnation that admitted it
    history: History = field(default_factory=History)
    evidence: tuple[Evidence, ...] = ()  # what this pod has seen of that round's end
    # This pod's clock carries on through a restart.
    born: float | None = None  # the system's monotonic clock at our time 0
    arrived: Seconds | None = None
    waiting_since: Seconds = 0.0
    released_at: Seconds | None = None
    # Its command.
    runner: str = ""  # the supervisor that was told to start it, until it has ended
    down: Text = ""  # how it ended, while no other has started
    went_on: bool = False  # it started without a release, by --on-timeout start
    flaws: tuple[Flaw, ...] = ()
    digests: tuple[tuple[Text, Token], ...] = ()
