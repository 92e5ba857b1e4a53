"""The words for a pod's phase, for why a rank does not count, and for why a round has failed."""

from enum import StrEnum


class Phase(StrEnum):
    """`core/__init__.py` has the theory behind these."""

    WAITING = "waiting"
    RELEASED = "released"
    STOPPING = "stopping"
    FINISHED = "finished"
    GIVEN_UP = "given_up"
    GONE = "gone"


class AbsenceReason(StrEnum):
    """Scripts rely on these. A `Cause` is more exact, and may change."""

    NO_DNS_RECORD = "no_dns_record"
    DNS_FAILURE = "dns_failure"
    REFUSED = "refused"
    UNREACHABLE = "unreachable"
    NOT_MUSTER = "not_muster"
    WRONG_IDENTITY = "wrong_identity"
    SIZE_MISMATCH = "size_mismatch"
    BLOCKED = "blocked"
    LEAVING = "leaving"
    UNKNOWN = "unknown"


class Cause(StrEnum):
    # What one look at a peer can find.
    MISSING = "missing"
    DNS_FAILURE = "dns_failure"
    REFUSED = "refused"
    UNREACHABLE = "unreachable"
    NOT_MUSTER = "not_muster"
    STALE_ADDRESS = "stale_address"
    OTHER_RUN = "other_run"
    OTHER_SIZE = "other_size"
    OTHER_ROSTER = "other_roster"
    OTHER_RELEASE = "other_release"
    MTU = "mtu"
    LEAVING = "leaving"
    UNKNOWN = "unknown"
    # What a pod that is up says of itself.
    REQUIREMENT = "requirement"
    WAITER = "waiter"
    SETTINGS = "settings"
    FINISHED = "finished"
    COMMAND = "command"
    STOPPING = "stopping"
    CHECK = "check"
    PREFLIGHT = "preflight"
    NOT_LISTENING = "not_listening"
    # What only the whole picture shows.
    LINK = "link"
    NOBODY_RESOLVES = "nobody_resolves"
    CUT_OFF = "cut_off"
    LEADER_FIRST = "leader_first"
    HELD_TWICE = "held_twice"
    DISAGREE = "disagree"
    STALL = "stall"

    @property
    def reason(self) -> AbsenceReason:
        return _REASONS.get(self, AbsenceReason.BLOCKED)


_REASONS = {
    Cause.MISSING: AbsenceReason.NO_DNS_RECORD,
    Cause.DNS_FAILURE: AbsenceReason.DNS_FAILURE,
    Cause.REFUSED: AbsenceReason.REFUSED,
    Cause.UNREACHABLE: AbsenceReason.UNREACHABLE,
    Cause.NOT_MUSTER: AbsenceReason.NOT_MUSTER,
    Cause.STALE_ADDRESS: AbsenceReason.WRONG_IDENTITY,
    Cause.OTHER_RUN: AbsenceReason.WRONG_IDENTITY,
    Cause.OTHER_ROSTER: AbsenceReason.WRONG_IDENTITY,
    Cause.OTHER_RELEASE: AbsenceReason.WRONG_IDENTITY,
    Cause.OTHER_SIZE: AbsenceReason.SIZE_MISMATCH,
    Cause.LEAVING: AbsenceReason.LEAVING,
    Cause.FINISHED: AbsenceReason.LEAVING,
    Cause.MTU: AbsenceReason.UNREACHABLE,
    Cause.UNKNOWN: AbsenceReason.UNKNOWN,
}


class FailureCause(StrEnum):
    """What kind of thing ended a round. It is a label of the metrics, so the list stays short."""

    EXCEPTION = "exception"
    EXIT = "exit"  # An exit code, with no exception seen.
    SIGNAL = "signal"
    MEMORY = "memory"
    STALL = "stall"
    EVICTION = "eviction"  # The pod was evicted, deleted or lost.
    UNKNOWN = "unknown"
