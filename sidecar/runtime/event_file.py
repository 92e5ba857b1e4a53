"""The failures, stalls and give-ups that `wait_client/events.py` turns into this pod's Events.

The leader lists them all, and a member only those for which it is named, so that a large group
does not flood the API server.
"""

from sidecar.core.participant import Participant
from sidecar.report import history_text
from sidecar.runtime.state_dir import StateDir
from sidecar.text import duration
from sidecar.wait_client.events import EVENTS_NAME

_MOST_KEPT = 24


class EventFile:
    def __init__(self, pod: Participant, state_dir: StateDir) -> None:
        self._pod, self._state_dir = pod, state_dir
        self._lines: dict[tuple[str, object], str] = {}
        self._seen: tuple[object, object] = (None, None)

    def update(self, now: float) -> None:
        pod, before = self._pod, self._lines
        history, stall, lines = pod.history, pod.stall, dict(self._lines)
        if history is self._seen[0] and stall is self._seen[1]:
            return
        self._seen = history, stall
        if stall and pod.inquiry.stall and not pod.role.restarts_on_stall:
            quiet = f"{stall.missing} for {duration(now - stall.since)}"
            key = "stall", (pod.inquiry.stall_count, stall.ranks)
            lines.setdefault(key, f"Stall {pod.inquiry.stall_count}: {quiet}; {stall.what}")
        if history.failures:
            failure, number = history.failures[-1], history.failure_count
            lines.pop(("failure", number), None)  # Earlier evidence may have corrected it.
            if history.lowest_running == pod.rank or (failure.named and failure.rank == pod.rank):
                lines["failure", number] = f"Failure {number}: {history_text.failure(failure)}"
                if history.given_up:
                    reason = f"Gave up after failure {number}: {history.given_up}"
                    lines.pop(("give-up", number), None)
                    lines["give-up", number] = f"{reason}; {history_text.failure(failure)}"
        self._lines = dict(list(lines.items())[-_MOST_KEPT:])
        if self._lines != before:
            text = "".join(f"{line}\n" for line in self._lines.values())
            self._state_dir.write(EVENTS_NAME, text.encode(), "no Event will record this")
