"""The result of one look at a peer."""

from dataclasses import dataclass
from enum import StrEnum

from sidecar.messages.causes import Cause
from sidecar.messages.identity import mismatch
from sidecar.messages.wire import Answer, Identity


class Symptom(StrEnum):
    """The details of a look that a decision depends on. The values are only ever shown."""

    SILENT = "accepts, then stays silent"
    CLOSED = "closes the connection"
    TIMED_OUT = "timed out"


@dataclass(frozen=True, slots=True)
class Observation:
    """It has an `answer` only if the peer answered as itself."""

    cause: Cause | None
    address: str = ""
    detail: Symptom | str = ""
    answer: Answer | None = None
    calling: bool = False  # A pod that claims this rank is polling us. Only hints use this.
    twin: bool = False  # A second pod that claims this rank is polling us. Only hints use this.
    heard: float | None = None  # When the answer came, if that was not just now.
    skew: int = 0  # Its wall clock is at least this many seconds ahead of ours.
    runs: bool = False  # It is released and of this run, though perhaps with another size.


def verified(ours: Identity, rank: int, address: str, answer: Answer) -> Observation:
    """What it means that `answer` came from the address at which we look for `rank`."""
    report = answer.report
    runs = report.opened and not report.leaving and report.identity.run == ours.run
    if wrong := mismatch(ours, rank, report.identity):
        return Observation(wrong[0], address, wrong[1], runs=runs and wrong[0] is Cause.OTHER_SIZE)
    return Observation(None, address, answer=answer, runs=runs)
