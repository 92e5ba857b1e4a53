"""The intervals of the watching loops, and how each stretches with the size of the group."""

import random
from collections.abc import Callable
from dataclasses import dataclass

PACKET_PATIENCE = 0.5  # A peer that has just answered a small request gets this long.
CHECK_PATIENCE = 1.0
PEERS_POLL = 0.02
LOCAL_POLL = 0.05
TABLE_PATIENCE = 2.0
REQUIREMENT_AUDIT = 15.0


@dataclass(frozen=True)
class Intervals:
    """The intervals between this pod, `rank`, and a `peer`, in seconds."""

    rank: int
    size: int

    def retry(self, peer: int, failures: int, absent: int) -> float:
        """Between looks at an absent peer. These can be slow, because a new pod calls us."""
        if self.rank == 0:
            first, longest = max(0.25, absent / 150), max(2.0, absent / 100)
        elif peer == 0:
            first, longest = max(0.25, self.size / 1000), max(2.0, self.size / 200)
        else:
            first, longest = max(4.0, self.size / 100), max(10.0, self.size / 50)
        return jitter(min(first * 2 ** min(failures, 20), longest))

    def retry_bare(self, absent: int) -> float:
        """Between looks at peers with no sidecar. The group makes about 1,000 a second."""
        return jitter(max(0.4, absent * self.size / 1000))

    def eager(self, tries: int) -> float:
        """Between looks at a peer that is known to be up: its DNS record is about to appear."""
        return jitter(min(0.05 * 1.5 ** min(tries, 20), self._longest_eager))

    def after_sign(self, since_sign: float) -> float:
        """Between looks at a peer that gave a sign of life, when eager looks did not find it.

        The waits double, so a passing fault delays the start by about its own length.
        """
        return jitter(max(since_sign, self._longest_eager))

    def first_look(self, peer: int) -> float:
        if self.rank == 0:
            return max(0, peer - 64) / 2000  # Spread out, so that the leader can still answer.
        # The leader's first answer says which neighbours are worth looking at sooner.
        return 0.0 if peer == 0 else jitter(max(0.3, self.size / 100))

    def heartbeat(self, released: bool) -> float:
        """How long a poll is held. The leader handles under 100 of these a second."""
        return jitter(max(5.0, self.size / 40) * (2 if released else 1))

    def patience(self) -> float:
        """How long to wait for an answer after the poll's own time is up.

        A peer that is starting may be slow.
        """
        return 4.0 + self.size / 200

    def audit(self, watched: int) -> float:
        """Between lookups of a peer that is already being followed."""
        return jitter(max(10.0, self.size / 5, watched * 4.0 if self.rank else 0))

    def inform_waiter(self, is_idle: bool) -> float:
        return 0.2 + self.size / 1000 if is_idle else 2.0

    def own_name(self, last: float) -> float:
        return min(last * 1.5, 30 + self.size / 50)

    def audit_bare(self) -> float:
        return jitter(max(30.0, self.size * 4.0))

    def requirement(self, seconds: float) -> float:
        """Between checks. It grows with the group, since every pod may ask the same server."""
        return jitter(seconds * max(1.0, self.size / 200))

    def coalesce(self) -> float:
        """Before a progress update. A release often follows soon, and replaces the update."""
        return max(0.25, self.size / 400)

    def after_release(self) -> float:
        """Before a released member polls the leader again, so that trainers get the CPU first."""
        return 0.1 + self.spread()

    def spread(self) -> float:
        """A random delay, so that the members do not all call the leader at the same moment."""
        return random.uniform(0, self.size / 1000)

    def linger(self) -> float:
        """How long a pod that must exit waits for its peers to learn of that."""
        return min(5.0 + self.size / 400, 20.0)

    @property
    def _longest_eager(self) -> float:
        return max(1.0, self.size / 400) if self.rank else 1.0


def jitter(seconds: float) -> float:
    return seconds * random.uniform(0.8, 1.0)


class RateLimit:
    """Allows `burst` at once, and `rate` a second in the long run."""

    __slots__ = ("_burst", "_checked", "_left", "_now", "_rate")

    def __init__(self, rate: float, burst: float, now: Callable[[], float]) -> None:
        self._rate, self._burst, self._now = rate, burst, now
        self._left, self._checked = burst, now()

    def take(self) -> bool:
        now = self._now()
        self._left = min(self._burst, self._left + (now - self._checked) * self._rate)
        self._checked = now
        if self._left < 1:
            return False
        self._left -= 1
        return True
