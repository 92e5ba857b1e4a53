"""The words for each cause, and the one line that they add up to."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from sidecar.core.causes import Cause
from sidecar.core.presence import SILENT
from sidecar.core.progress import Finding, Progress
from sidecar.text import duration, plain, shorten, who

LONGEST_LINE = 299
LEADERLESS = "without the leader, only neighbours are known"
NEVER_RELEASED = "so this pod can never be released; start the whole job again"


class _Words(NamedTuple):
    """`[one|many]` picks by the number of ranks."""

    what: str
    hint: str


_WORDS = {
    Cause.MISSING: _Words("[has|have] no DNS record", "[is that pod|are those pods] scheduled?"),
    Cause.DNS_FAILURE: _Words(
        "cannot be looked up because DNS fails {why}", "is cluster DNS up, and allowed by policy?"
    ),
    Cause.REFUSED: _Words(
        "[refuses|refuse] {port}",
        "[is it still in its init containers, or is its sidecar down|"
        "are they still in their init containers, or are their sidecars down]?",
    ),
    Cause.UNREACHABLE: _Words(
        "[does|do] not answer on {port}", "a dead node, a NetworkPolicy or a stale address?"
    ),
    Cause.NOT_MUSTER: _Words(
        "[answers|answer] on {port}, but not as Muster {why}",
        "a mesh proxy, another program, or a sidecar starved of CPU?",
    ),
    Cause.STALE_ADDRESS: _Words(
        "[has a stale address|have stale addresses] {why}",
        "cached DNS records expire, usually within 30s",
    ),
    Cause.OTHER_RUN: _Words(
        "[is|are] of another attempt, with {detail}", "is an earlier attempt still running?"
    ),
    Cause.OTHER_SIZE: _Words(
        "[has|have] {detail}", "the settings disagree; give every pod the same --size"
    ),
    Cause.OTHER_ROSTER: _Words(
        "[has|have] {detail}", "the settings disagree; give every pod the same --peers and image"
    ),
    Cause.SETTINGS: _Words(
        "[has|have] {subject}", "the settings disagree; give every pod the same options"
    ),
    Cause.LEAVING: _Words("[is|are] leaving or gone", "finished, evicted or deleted?"),
    Cause.UNKNOWN: _Words(
        "[has|have] not been looked up yet", "is DNS slow, or this sidecar short of CPU?"
    ),
    Cause.REQUIREMENT: _Words(
        "[waits|wait] on {subject} {why}", "a --require is unmet; is it up, and reachable?"
    ),
    Cause.WAITER: _Words(
        "[has|have] no `muster wait` running", "still pulling an image, or timed out?"
    ),
    Cause.FINISHED: _Words("[has|have] finished", ""),
    Cause.COMMAND: _Words(
        "[has|have] no command running {why}", "the others may hang; is the container restarting?"
    ),
    Cause.STOPPING: _Words("[is|are] still stopping", "SIGKILL follows after --stop-grace"),
    Cause.CHECK: _Words("[has|have] not passed {subject} {why}", "its output is in that pod's log"),
    Cause.PREFLIGHT: _Words("[is|are] held by --preflight strict", "mend the warning"),
    Cause.NOT_LISTENING: _Words(
        "[does|do] not listen on port {subject}", "is the server still loading, or has it hung?"
    ),
    Cause.HELD_TWICE: _Words(
        "[is|are] held twice: a second pod claims [it|them]", "a wrong --rank, or a leftover pod?"
    ),
    Cause.DISAGREE: _Words("[differs|differ] on {subject}", "each output is in its pod's log"),
    Cause.MTU: _Words("[gets|get] only small packets {why}", "an MTU mismatch?"),
}
# Where a cause comes in a form that needs other words, by its subject or detail.
_FORMS = {
    (Cause.REFUSED, "lost"): _Words(
        "[refuses|refuse] {port}", "[is its sidecar|are their sidecars] running?"
    ),
    (Cause.UNREACHABLE, "left"): _Words(
        "[does|do] not answer on {port}", "a cached DNS record of the pod that left?"
    ),
    (Cause.UNREACHABLE, SILENT): _Words(
        "[does|do] not answer on {port}", "hung or short of CPU, or on a dead node?"
    ),
    (Cause.LEAVING, "cut short"): _Words(
        "[was|were] shut down, and [has|have] had no replacement", "is it Pending?"
    ),
    (Cause.WAITER, "unconnected"): _Words(
        "[has|have] a waiter that has not connected, to supervise or run checks",
        "that takes this release's `muster wait --state-dir DIR -- CMD`, on an emptyDir",
    ),
    (Cause.NOT_LISTENING, "loopback"): _Words(
        "[listens|listen] on port {subject} only on loopback", "bind it to 0.0.0.0"
    ),
}


def state(cause: Cause, many: bool, subject: str = "", detail: str = "", port: str = "") -> str:
    """What is the matter with some ranks, to follow their names."""
    what = _choose(_words(cause, subject, detail).what, many)
    detail = plain(detail, 80)
    return what.format(subject=shorten(subject, 120), detail=detail, why=f"[{detail}]", port=port)


def hint(cause: Cause, many: bool, subject: str = "", detail: str = "") -> str:
    return _choose(_words(cause, subject, detail).hint, many)


def name(ranks: Sequence[int], address: str, node: str) -> str:
    at = f" ({address})" if address and len(ranks) == 1 else ""
    return who(ranks) + at + (f" on node {plain(node, 63)}" if node else "")


def dated(age: float, stale: bool) -> str:
    return f"as of {duration(age)} ago" + (", and the leader does not answer" if stale else "")


def current_hint(finding: Finding, now: float) -> str:
    return finding.later_hint if finding.later_hint and now >= finding.later else finding.hint


def summary(
    progress: Progress, size: int, now: float, released: bool, story: str, tail: list[str]
) -> str:
    """`now` is on the clock of the pod that made `progress`."""
    parts = [f"{progress.present}/{size} present", *["released"] * released]
    settled = [finding for finding in progress.findings if not _is_passing(finding, size, now)]
    if len(settled) < len(progress.findings):
        tail = ["some pods are still connecting", *tail]
    sentences = [(story, "", "")] if story else []
    sentences += [_sentence(finding, now) for finding in settled]
    sentences += [(f"warning: {w.what}", "", f" ({w.hint})") for w in progress.warnings]
    room = LONGEST_LINE - len("; ".join([*parts, "", *tail]))
    return "; ".join([*parts, *_fit(sentences, progress.more, room), *tail])


def _is_passing(finding: Finding, size: int, now: float) -> bool:
    """Right after a pod arrives, reports still show the looks that came before it."""
    young = now - finding.since < 2 + size / 200  # larger groups report less often
    by_cause = finding.cause in (Cause.LINK, Cause.UNKNOWN)
    return young and (by_cause if finding.settles is None else finding.settles)


def _sentence(finding: Finding, now: float) -> tuple[str, str, str]:
    if finding.cause is Cause.FINISHED:
        return finding.what, "", ""
    word = "after" if finding.cause in (Cause.MISSING, Cause.NOBODY_RESOLVES) else "for"
    lasted = f" {word} {'at least ' * finding.at_least}{duration(now - finding.since)}"
    if finding.unready_since is not None:
        lasted += f", not ready for {duration(now - finding.unready_since)}"
    return finding.what, lasted, f" ({current_hint(finding, now)})"


def _fit(sentences: list[tuple[str, str, str]], more: int, room: int) -> list[str]:
    """Give up later hints, then later findings, then the middle of the first one's subject."""
    rest: list[str] = []
    for shown in range(len(sentences), 0, -1):
        left_out = more + len(sentences) - shown
        rest = [f"and {left_out} more"] if left_out else []
        for hinted in range(shown, 0, -1):
            texts = ["".join(s if i < hinted else s[:2]) for i, s in enumerate(sentences[:shown])]
            if len("; ".join(texts + rest)) <= room:
                return texts + rest
    if not sentences:
        return []
    what, lasted, advice = sentences[0]
    room -= len("; ".join(["", *rest]))
    ending = lasted + (advice if len(lasted + advice) < room - 60 else "")
    return [shorten(what, room - len(ending)) + ending, *rest]


def _words(cause: Cause, subject: str, detail: str) -> _Words:
    form = _FORMS.get((cause, subject)) or _FORMS.get((cause, detail))
    return form or _WORDS.get(cause, _WORDS[Cause.UNKNOWN])


@cache
def _choose(text: str, many: bool) -> str:
    return re.sub(r"\[([^|]*)\|([^\]]*)\]", r"\2" if many else r"\1", text)
