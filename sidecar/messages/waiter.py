"""What a waiter says of its command. It is a whole state, so either side can restart."""

import hashlib
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sidecar.messages.causes import Cause
from sidecar.messages.fields import Text, Token
from sidecar.messages.order import check_label
from sidecar.messages.watched import Watched
from sidecar.messages.wire import Blocker
from sidecar.text import plain

OTHERS_EXIT_CODE = 125

# For each `--check CMD` and `--agree CMD`: why it has not succeeded, or else its output's digest.
Results = Mapping[str, tuple[str, str]]
_NOT_RUN = ("not run yet", "")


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
