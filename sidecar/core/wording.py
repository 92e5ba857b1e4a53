"""The words for each cause, and the one line that they add up to."""

from collections.abc import Sequence
from typing import NamedTuple

from sidecar.core.causes import Cause
from sidecar.core.messages import Finding, Progress
from sidecar.text import duration, plain, who

LONGEST_LINE = 299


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
}


def state(cause: Cause, many: bool, subject: str = "", detail: str = "", port: str = "") -> str:
    """What is the matter with some ranks, to follow their names."""
    what = _choose(_WORDS.get(cause, _WORDS[Cause.UNKNOWN]).what, many)
    detail = plain(detail, 80)
    return what.format(subject=plain(subject, 120), detail=detail, why=f"[{detail}]", port=port)


def hint(cause: Cause, many: bool) -> str:
    return _choose(_WORDS.get(cause, _WORDS[Cause.UNKNOWN]).hint, many)


def name(ranks: Sequence[int], address: str, node: str) -> str:
    at = f" ({address})" if address and len(ranks) == 1 else ""
    return who(ranks) + at + (f" on node {plain(node, 63)}" if node else "")


def summary(progress: Progress, size: int, now: float, opened: bool, leaderless: bool) -> str:
    """`now` is on the clock of the pod that made `progress`."""
    parts = [f"{progress.present}/{size} present"]
    if opened:
        parts.append("released")
    last = progress.last_arrival
    if last and progress.whole and not progress.findings:
        node = f" on node {plain(last.node, 63)}" if last.node else ""
        lag = f"{last.lag:.1f}s" if last.lag < 120 else duration(last.lag)
        parts.append(f"rank {last.rank}{node} arrived last, by {lag}")
    tail = ["without the leader, only neighbours are known"] if leaderless else []
    settled = [finding for finding in progress.findings if not _is_passing(finding, size, now)]
    if len(settled) < len(progress.findings):
        tail.insert(0, "some pods are still connecting")
    sentences = [_sentence(finding, now) for finding in settled]
    room = LONGEST_LINE - len("; ".join([*parts, "", *tail]))
    return "; ".join([*parts, *_fit(sentences, room), *tail])


def _is_passing(finding: Finding, size: int, now: float) -> bool:
    """Right after a pod arrives, reports still show the looks that came before it."""
    young = now - finding.since < 2 + size / 200  # larger groups report less often
    return young and finding.cause in (Cause.LINK, Cause.UNKNOWN)


def _sentence(finding: Finding, now: float) -> tuple[str, str, str]:
    word = "after" if finding.cause in (Cause.MISSING, Cause.NOBODY_RESOLVES) else "for"
    return finding.what, f" {word} {duration(now - finding.since)}", f" ({finding.hint})"


def _fit(sentences: list[tuple[str, str, str]], room: int) -> list[str]:
    """Give up later hints, then later findings, then the end of the first finding's subject."""
    for shown in range(len(sentences), 0, -1):
        rest = ["more in /peers"] if shown < len(sentences) else []
        for hinted in range(shown, 0, -1):
            texts = ["".join(s if i < hinted else s[:2]) for i, s in enumerate(sentences[:shown])]
            if len("; ".join(texts + rest)) <= room:
                return texts + rest
    if not sentences:
        return []
    what, waited, advice = sentences[0]
    ending = waited + plain(advice, 120)
    return [plain(what, room - len(ending)) + ending]


def _choose(text: str, many: bool) -> str:
    before, bracket, rest = text.partition("[")
    choices, _, after = rest.partition("]")
    return before + choices.split("|")[many] + after if bracket else text
