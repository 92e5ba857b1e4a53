"""What a waiter says of its command, and what it is told. Each is a whole state, never a change,
so either side can restart and say it again.
"""

import signal
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sidecar.core.fields import Token
from sidecar.core.messages import Blocker

OTHERS_EXIT_CODE = 125


@dataclass(frozen=True)
class Command:
    waiter: str  # new with each process
    has_command: bool = True
    supervises: bool = False
    live: bool = False
    saw_shut: bool = False  # it was waiting before the release
    went_on: bool = False
    round: int = 0  # the last that it started, or was told to stop
    running: bool = False  # some process of the command is alive
    status: int | None = None  # how the command ended: its exit code, or minus a signal
    ended_at: float = 0.0
    stopped: bool = False  # it ended after we had asked it to
    terminated: bool = False  # someone else has asked the waiter to end
    unmet: tuple[Blocker, ...] = ()  # each --check and --agree that has not succeeded
    digests: tuple[tuple[str, Token], ...] = ()

    @property
    def idle(self) -> bool:
        return not self.running and self.status is None


class Order(NamedTuple):
    action: Literal["wait", "start", "stop", "exit"]
    round: int = 0
    exit_code: int = 0


def exit_code(status: int) -> int:
    """As a shell gives it."""
    return status if status >= 0 else 128 - status


def describe(status: int) -> str:
    if status >= 0:
        return f"exit {status}"
    return signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
