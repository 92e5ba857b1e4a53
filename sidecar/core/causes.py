"""Why a rank does not count: the `Cause` that we diagnose, and the `Reason` users script on."""

from enum import StrEnum


class Reason(StrEnum):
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

    @classmethod
    def _missing_(cls, value: object) -> "Cause":
        return cls.UNKNOWN  # a later release may name causes that this one does not know

    @property
    def reason(self) -> Reason:
        return _REASONS.get(self, Reason.BLOCKED)


_REASONS = {
    Cause.MISSING: Reason.NO_DNS_RECORD,
    Cause.DNS_FAILURE: Reason.DNS_FAILURE,
    Cause.REFUSED: Reason.REFUSED,
    Cause.UNREACHABLE: Reason.UNREACHABLE,
    Cause.NOT_MUSTER: Reason.NOT_MUSTER,
    Cause.STALE_ADDRESS: Reason.WRONG_IDENTITY,
    Cause.OTHER_RUN: Reason.WRONG_IDENTITY,
    Cause.OTHER_ROSTER: Reason.WRONG_IDENTITY,
    Cause.OTHER_SIZE: Reason.SIZE_MISMATCH,
    Cause.LEAVING: Reason.LEAVING,
    Cause.FINISHED: Reason.LEAVING,
    Cause.MTU: Reason.UNREACHABLE,
    Cause.UNKNOWN: Reason.UNKNOWN,
}
