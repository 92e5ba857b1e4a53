"""The words for each cause."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from sidecar.messages.observation import Symptom
from sidecar.messages.states import Cause
from sidecar.text import plain, shorten

# Forms of a cause that need other words. Each is passed as the subject or the detail.
CUT_SHORT = "cut short"
NEVER_STARTED = "never started"
EXITED = "exited"
WAS_RELEASED = "was released"
CALLS_US = "calls us"
LOST = "lost"
LEFT = "left"


class Wording(NamedTuple):
    """`[one|many]` picks by the number of ranks."""

    what: str
    hint: str


_NO_RECORD = "[has|have] no DNS record"
_NO_ANSWER = "[does|do] not answer on {port}"
_NO_WAITER = "[has|have] no `muster wait` running"

_BY_CAUSE = {
    Cause.MISSING: Wording(_NO_RECORD, "[is that pod|are those pods] scheduled?"),
    Cause.DNS_FAILURE: Wording(
        "cannot be looked up because DNS fails {why}", "is cluster DNS up, and allowed by policy?"
    ),
    Cause.REFUSED: Wording(
        "[refuses|refuse] {port}",
        "[is it still in its init containers, or is its sidecar down|"
        "are they still in their init containers, or are their sidecars down]?",
    ),
    Cause.UNREACHABLE: Wording(_NO_ANSWER, "a dead node, a NetworkPolicy or a stale address?"),
    Cause.NOT_MUSTER: Wording(
        "[answers|answer] on {port}, but not as Muster {why}",
        "a mesh proxy, another program, or a sidecar starved of CPU?",
    ),
    Cause.STALE_ADDRESS: Wording(
        "[has a stale address|have stale addresses] {why}",
        "cached DNS records expire, usually within 30s",
    ),
    Cause.OTHER_RUN: Wording(
        "[belongs|belong] to another run {why}", "is an earlier run of this job still up?"
    ),
    Cause.OTHER_SIZE: Wording(
        "[has|have] {detail}", "the settings disagree; give every pod the same --size"
    ),
    Cause.OTHER_ROSTER: Wording(
        "[has|have] {detail}", "the settings disagree; give every pod the same --peers"
    ),
    Cause.OTHER_RELEASE: Wording(
        "[runs|run] another release of Muster",
        "give every pod the same image, and recreate them all",
    ),
    Cause.SETTINGS: Wording(
        "[has|have] {subject}", "the settings disagree; give every pod the same options"
    ),
    Cause.LEAVING: Wording("[has|have] ended", ""),  # Nobody saw the exit code.
    Cause.UNKNOWN: Wording(
        "[has|have] not been looked up yet", "is DNS slow, or this sidecar short of CPU?"
    ),
    Cause.REQUIREMENT: Wording(
        "[waits|wait] on {subject} {why}", "a --require is unmet; is it up, and reachable?"
    ),
    Cause.WAITER: Wording(_NO_WAITER, "still pulling an image, or timed out?"),
    Cause.FINISHED: Wording("[has|have] finished", ""),
    Cause.COMMAND: Wording(
        "[has|have] no command running {why}", "the others may hang; is the container restarting?"
    ),
    Cause.STOPPING: Wording("[is|are] still stopping", "SIGKILL follows after --stop-grace"),
    Cause.CHECK: Wording(
        "[has|have] not passed {subject} {why}", "its output is in that pod's log"
    ),
    Cause.PREFLIGHT: Wording("[is|are] held by --preflight strict", "fix the warning"),
    Cause.NOT_LISTENING: Wording(
        "[does|do] not listen on port {subject}", "is the server still loading, or has it hung?"
    ),
    Cause.HELD_TWICE: Wording(
        "[is|are] held twice: a second pod claims [it|them]", "a wrong --rank, or a leftover pod?"
    ),
    Cause.DISAGREE: Wording("[differs|differ] on {subject}", "each output is in its pod's log"),
    Cause.MTU: Wording("[gets|get] only small packets {why}", "an MTU mismatch?"),
}
_BY_FORM = {
    (Cause.MISSING, WAS_RELEASED): Wording(
        _NO_RECORD, "[it was up earlier; has its pod|they were up earlier; have their pods] ended?"
    ),
    (Cause.MISSING, CALLS_US): Wording(
        _NO_RECORD,
        "running, but not in DNS: is there a headless Service with publishNotReadyAddresses: true?",
    ),
    (Cause.REFUSED, LOST): Wording(
        "[refuses|refuse] {port}", "[is its sidecar|are their sidecars] running?"
    ),
    (Cause.UNREACHABLE, LEFT): Wording(_NO_ANSWER, "a cached DNS record of the pod that left?"),
    (Cause.UNREACHABLE, Symptom.SILENT): Wording(
        _NO_ANSWER, "hung or short of CPU, or on a dead node?"
    ),
    (Cause.LEAVING, CUT_SHORT): Wording(
        "[was|were] shut down, and [has|have] had no replacement", "is it Pending?"
    ),
    (Cause.LEAVING, NEVER_STARTED): Wording(
        "[is|are] leaving or gone", "timed out, evicted or deleted?"
    ),
    (Cause.LEAVING, EXITED): Wording("[has|have] exited", ""),
    (Cause.WAITER, EXITED): Wording("[has|have] exited", ""),
    (Cause.WAITER, WAS_RELEASED): Wording(_NO_WAITER, "has the container exited, or timed out?"),
    (Cause.WAITER, "unconnected"): Wording(
        "[has|have] a waiter that has not connected, to supervise or run checks",
        "that takes this version's `muster wait --state-dir DIR -- CMD`, on an emptyDir",
    ),
    (Cause.STOPPING, "unkillable"): Wording(
        "[is|are] still stopping {why}", "is it frozen, or stuck in a driver or on a disk?"
    ),
    (Cause.NOT_LISTENING, "loopback"): Wording(
        "[listens|listen] on port {subject} only on loopback", "bind it to 0.0.0.0"
    ),
}


@lru_cache(maxsize=256)
def describe(
    cause: Cause, many: bool, subject: str = "", detail: str = "", port: str = ""
) -> Wording:
    """What is wrong with some ranks, to follow their names, and what to check."""
    form = _BY_FORM.get((cause, subject)) or _BY_FORM.get((cause, detail))
    what, hint = form or _BY_CAUSE.get(cause, _BY_CAUSE[Cause.UNKNOWN])
    detail = plain(detail, 80)
    what = _choose(what, many).format(
        subject=shorten(subject, 120), detail=detail, why=f"[{detail}]" if detail else "", port=port
    )
    return Wording(what.rstrip(), _choose(hint, many))


@cache
def _choose(text: str, many: bool) -> str:
    return re.sub(r"\[([^|]*)\|([^\]]*)\]", r"\2" if many else r"\1", text)
