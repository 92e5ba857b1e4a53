"""The ranks that the others wait for while the job runs. Hearing one costs the same at any size.

Each pod measures the share of its time that it waits. A slow rank hardly waits, and nearly all the
others mostly do. Pods measure over different periods, so that must outlast two of those.
"""

from collections.abc import Mapping

from sidecar.messages.stalls import Waiting, WaitingKind
from sidecar.stalls.wording import MOST_NAMED
from sidecar.text import subject

_HARDLY, _MOSTLY, _NEARLY_ALL = 20, 60, 0.9  # Two percentages, and a share of the other ranks.


class Slowness:
    def __init__(self, patience: float) -> None:
        self._lasting = min(180.0, 4.5 * patience)
        self._hardly: set[int] = set()
        self._mostly: dict[int, int] = {}
        self._since: float | None = None
        self._found: Waiting | None = None
        self.due: float | None = None

    def hear(self, rank: int, waits: int | None) -> None:
        before = rank in self._hardly, self._mostly.pop(rank, None)
        self._hardly.discard(rank)
        if waits is not None and waits <= _HARDLY:
            self._hardly.add(rank)
        elif waits is not None and waits >= _MOSTLY:
            self._mostly[rank] = waits
        if before[0] != (rank in self._hardly):
            self._since = self._found = None

    def find(self, running: int, nodes: Mapping[int, str], now: float) -> Waiting | None:
        slow, self.due = self._hardly, None
        is_few = 0 < len(slow) <= max(1, running // 4)
        if not is_few or len(self._mostly) < max(1, _NEARLY_ALL * (running - len(slow))):
            self._since = self._found = None
            return None
        self._since = now if self._since is None else self._since
        if now < self._since + self._lasting:
            self.due = self._since + self._lasting
        elif not self._found:
            share = round(sum(self._mostly.values()) / len(self._mostly), -1)
            verb, them = ("is", "it") if len(slow) == 1 else ("are", "them")
            detail = f"{verb} slow: the others wait for {them} {share:.0f}% of the time"
            what, named = f"{subject(slow, nodes)} {detail}", tuple(sorted(slow)[:MOST_NAMED])
            self._found = Waiting(WaitingKind.SLOW, self._since, what, "", named, detail)
        return self._found
