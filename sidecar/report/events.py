"""The lines that become this pod's Kubernetes Events.

The kubelet sends only 25 Events for a pod in a burst, and about 12 of those are its own. So each
kind of line has a share of the rest, and a long wait or many stalls cannot crowd out a failure.
The leader lists every failure, and a member only those for which it is named.
"""

from collections.abc import Hashable
from typing import NamedTuple

from sidecar.messages.facts import Facts
from sidecar.report import history_text
from sidecar.report.view import Snapshot
from sidecar.text import duration

# For each kind: so many lines at most, within so many seconds.
_SHARES = {"wait": (3, 7200), "stall": (2, 3600), "failure": (7, 3000), "give-up": (3, 7200)}
_MOST_KEPT = 32


class Line(NamedTuple):
    kind: str
    text: str
    written: float


class Events:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, Hashable], Line] = {}
        self._waits: set[Hashable] = set()

    def since(self, when: float) -> list[Line]:
        return [line for line in self._lines.values() if line.written > when]

    def note_failures(self, pod: Facts, now: float) -> None:
        history, stall = pod.history, pod.stall
        leads, number = pod.rank == history.lowest_running, history.failure_count
        if stall and leads and not pod.options.restarts_on_stall:
            key = "stall", (pod.stall_count, stall.ranks)
            if key not in self._lines:
                quiet = f"{stall.missing} for {duration(now - stall.since)}"
                self._write(key, f"Stall {pod.stall_count}: {quiet}; {stall.what}", now)
        for failure in history.failures[-1:]:
            if leads or (failure.named and failure.rank == pod.rank):
                what = history_text.failure(failure) + history_text.repeat(history)
                self._write(("failure", number), f"Failure {number}: {what}", now)
                if history.given_up:
                    reason = f"Gave up after failure {number}: {history.given_up}"
                    self._write(("give-up", number), f"{reason}; {what}", now)
            else:  # Earlier evidence may have cleared this rank.
                self._lines.pop(("failure", number), None)

    def note_wait(self, seen: Snapshot, now: float) -> None:
        """A wait is told once for each of its causes, however the count of pods changes."""
        causes = frozenset((seen.pod.history.round, each.cause) for each in seen.explained)
        if not causes <= self._waits:
            self._waits |= causes
            self._write(("wait", causes), seen.timeless_summary, now)

    def _write(self, key: tuple[str, Hashable], text: str, now: float) -> None:
        """A line that is already there is corrected, which does not count against its share."""
        kind, known = key[0], self._lines.get(key)
        most, seconds = _SHARES[kind]
        has_room = sum(line.kind == kind for line in self.since(now - seconds)) < most
        if (known.text != text) if known else has_room:
            self._lines[key] = Line(kind, text, now)
        if len(self._lines) > _MOST_KEPT:
            del self._lines[next(iter(self._lines))]
