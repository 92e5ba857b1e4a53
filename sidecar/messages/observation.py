"""The result of one look at a peer, and whether the pod that answered is the one we looked for."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum

from sidecar.messages.states import Cause
from sidecar.messages.wire import Answer, Identity
from sidecar.roster import Roster, is_address
from sidecar.text import plain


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


def digest(text: str) -> str:
    return hashlib.blake2s(text.encode(), digest_size=8).hexdigest()


def identify(roster: Roster, rank: int, run: str, namespace: str) -> Identity:
    names = [f"{host.rstrip('.')}:{port}" for host, port in roster]
    # `job-0.svc` is a different pod in each namespace. Longer names may span namespaces on purpose.
    relative = all(host.count(".") <= 1 and not is_address(host) for host, _ in roster)
    # So may `service.namespace`. If so, this pod's own entry has that form.
    relative = relative and roster[rank % len(roster)].host.partition(".")[2] != namespace
    return Identity(
        group=digest(names[0]),
        roster=digest(",".join(names)),
        namespace=namespace if relative else "",
        run=run,
        size=len(roster),
        rank=rank,
    )


def mismatch(ours: Identity, rank: int, theirs: Identity) -> tuple[Cause, str] | None:
    """None if `theirs` is that rank of our group and run; else the cause, and what it is."""
    if theirs.group != ours.group:
        return Cause.STALE_ADDRESS, "a pod of another group is there"
    if ours.namespace and theirs.namespace and theirs.namespace != ours.namespace:
        return Cause.STALE_ADDRESS, f"a pod in namespace {plain(theirs.namespace, 63)} is there"
    if theirs.size != ours.size:
        return Cause.OTHER_SIZE, f"size {theirs.size}, not {ours.size}"
    if theirs.run != ours.run:
        return Cause.OTHER_RUN, f"run '{plain(theirs.run, 40)}'" if theirs.run else "no run id"
    if theirs.roster != ours.roster:
        return Cause.OTHER_ROSTER, "a different peer list"
    if theirs.rank != rank:
        return Cause.STALE_ADDRESS, f"rank {theirs.rank} is there"
    return None
