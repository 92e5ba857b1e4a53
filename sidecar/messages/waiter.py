"""What a waiter says of its command. It is a whole state, so either side can restart.

What its watcher reports stays in the pod, and has times on the system's monotonic clock.
"""

import hashlib
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from sidecar.messages.fields import Text, Token
from sidecar.messages.order import check_label
from sidecar.messages.states import Cause
from sidecar.messages.wire import Blocker
from sidecar.text import plain

OTHERS_EXIT_CODE = 125

# For each `--check CMD` and `--agree CMD`: why it has not succeeded, or else its output's digest.
Results = Mapping[str, tuple[str, str]]
_NOT_RUN = ("not run yet", "")


class Frame(NamedTuple):
    function: str
    file: str
    line: int  # It is 0 if it differs between samples.
    is_own: bool = True  # This is the trainer's code, and not a library's.

    def __str__(self) -> str:
        line = f":{self.line}" if self.line else ""
        return f"{plain(self.function, 60)} ({plain(self.file, 80)}{line})"


@dataclass(frozen=True)
class Error:
    # It was uncaught, or caught by code that called sys.exit, or is a fatal signal. Or else a look
    # found it in a handler that will raise it again, or in one that will not.
    event: Literal["raised", "exiting", "crashed", "handling", "caught"]
    type: str
    at: float
    frame: Frame | None = None
    texts: tuple[str, ...] = ()  # Its type and message, and those of its causes.
    heard_at: float = 0.0  # A watcher that lacks a core hears of errors and ends equally late.


@dataclass(frozen=True)
class Process:
    pid: int
    # An `earlier` worker has been followed by another, and an `other` process has no hook.
    role: Literal["launcher", "worker", "earlier", "loader", "child", "helper", "other"]
    parent: int = 0
    joined: tuple[int, int] | None = None  # Its rank in its process group, and that group's size.
    has_framework: bool = False
    in_background: bool = False
    node_flag: str = ""  # Of a launcher, like `--node_rank 0`.
    states: str = ""  # A letter of /proc for each sample.
    stack: tuple[Frame, ...] = ()  # The innermost frame is first.
    # For each group: its name, a number, and the call if that is pending and not just its last.
    collectives: tuple[tuple[str, int, str | None], ...] = ()
    is_waiting: bool = False
    waited: float = 0.0
    is_idle: bool = False
    error: Error | None = None
    left_at: float | None = None  # When it began to exit, which may be long before its end.
    ended_at: float | None = None
    has_said_goodbye: bool = False  # Python shut down in the usual way.
    status: int | None = None
    exit_call: int = 0  # The code that it gave to sys.exit.

    @property
    def place(self) -> str:
        """The innermost frame of the trainer's own code."""
        own = [frame for frame in self.stack if frame.is_own]
        return str((own or self.stack)[0]) if self.stack else ""


@dataclass(frozen=True)
class Watched:
    """The first fields are those of a `Watch`. The rest come with a look or a failure."""

    is_watched: bool = False
    quiet_since: float | None = None
    waiting_since: float | None = None
    cut: tuple[str, ...] = ()  # Those of `dead` that have been so for a long time.
    waits: int | None = None
    is_alone: bool = False
    question: int = 0
    processes: tuple[Process, ...] | None = None
    dead: tuple[str, ...] = ()  # Addresses that acknowledge nothing that the command sends.
    is_frozen: bool = False
    unhooked: str = ""  # Why the trainer does not load the hook.
    oom_killed: bool = False  # The kernel killed a process of this container during the run.
    # The waiter vanished just as the kernel killed some process on the node. Its sidecar says this.
    vanished_in_oom: bool = False


@dataclass(frozen=True)
class Command:
    waiter: str  # It is new with each process.
    has_command: bool = True
    supervises: bool = False
    live: bool = False
    after_init: bool = False  # An init container of this pod has passed the gate.
    saw_shut: bool = False  # It was waiting before the release.
    without_release: bool = False  # It started the command without a release.
    round: int = 0  # The last one that it started, or was told to stop.
    running: bool = False  # Some process of the command is alive.
    status: int | None = None  # How the command ended: its exit code, or minus a signal.
    ended_at: float = 0.0
    raised: bool = False  # A worker's exception stands, however the command goes on or ends.
    stopped: bool = False  # It ended after we had asked it to.
    terminated: bool = False  # The waiter is ending, because of a signal or its deadline.
    unkillable: Text = ""  # Which process has outlived SIGKILL.
    unmet: tuple[Blocker, ...] = ()  # Each --check and --agree that has not succeeded.
    digests: tuple[tuple[str, Token], ...] = ()
    watched: Watched | None = None

    @property
    def idle(self) -> bool:
        return not self.running and self.status is None

    @property
    def started_anyway(self) -> bool:
        """Whether the command has yet to become part of an attempt."""
        return self.without_release and not self.round

    def with_results(self, checks: Sequence[str], results: Results) -> "Command":
        unmet: list[Blocker] = []
        digests: dict[str, str] = {}
        for check in checks if self.has_command else ():
            label, (why, digest) = check_label(checks, check), results.get(check, _NOT_RUN)
            if why:
                unmet.append(Blocker(Cause.CHECK, label, plain(why, 80)))
            if check.startswith("--agree"):  # The tag tells which ranks have the same command.
                digests[f"{label} #{hashlib.sha256(check.encode()).hexdigest()[:5]}"] = digest
        return replace(self, unmet=tuple(unmet), digests=tuple(digests.items()))


def describe(status: int) -> str:
    if status >= 0:
        return f"exit {status}"
    return signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
