"""Every interval of the watching loop, and how each stretches with the size of the group."""

import random
from collections.abc import Callable
from dataclasses import dataclass

CALL_LINGERS = 2.0  # a peer is looked for eagerly this long after its poll should have ended
HINT_LASTS = 10.0
OLD_POD_PATIENCE = 1.0  # for the other addresses of a name, once a pod has answered at one
PACKET_PATIENCE = 0.5  # for a peer that has just answered a small question
CHECK_PATIENCE = 1.0
PEERS_POLL = 0.02
LOCAL_POLL = 0.05
GOODBYE_POLL = 0.005
TABLE_PATIENCE = 2.0
REQUIREMENT_AUDIT = 15.0
HOOK_TO_SIGTERM = 5.0


@dataclass(frozen=True)
class Intervals:
    """The intervals between this pod, `rank`, and a `peer`, in seconds."""

    rank: int
    size: int
    scale: float = 1.0  # below 1, retries come faster: a soak run lives a day in a minute
    flapping: float = 1.0  # a peer that is lost this soon after it was found
    over_budget: float = 0.1
    not_held: float = 1.0  # after a poll that the peer had no room to hold

    def retry(self, peer: int, failures: int, absent: int) -> float:
        """Between looks that nothing prompted. Latecomers knock, so these can be slow."""
        if self.rank == 0:
            first, longest = max(0.25, absent / 150), max(2.0, absent / 100)
        elif peer == 0:
            first, longest = max(0.25, self.size / 1000), max(2.0, self.size / 200)
        else:
            first, longest = max(4.0, self.size / 100), max(10.0, self.size / 50)
        return self._jitter(min(first * 2 ** min(failures, 20), longest))

    def retry_bare(self, absent: int) -> float:
        """Where peers have no sidecar: about a thousand looks a second from the whole group."""
        return self._jitter(max(0.4, absent * self.size / 1000))

    def eager(self, tries: int) -> float:
        """Between looks at a peer that is known to be up: its DNS record is about to appear."""
        return self._jitter(min(0.05 * 1.5 ** min(tries, 20), self._longest_eager))

    def fading(self, since_sign: float) -> float:
        """Between looks at a peer that gave a sign of life, once hurrying has not helped.

        The waits double, so a passing fault delays the start by about its own length.
        """
        return self._jitter(max(since_sign, self._longest_eager))

    def first_look(self, peer: int) -> float:
        if self.rank == 0:
            return max(0, peer - 64) / 2000  # a sweep must leave the loop free to answer
        # The leader's first answer says which neighbours are worth looking at sooner.
        return 0.0 if peer == 0 else self._jitter(max(0.3, self.size / 100))

    def heartbeat(self, released: bool) -> float:
        """How long a poll is held. The leader handles under 100 of these a second."""
        return self._jitter(max(5.0, self.size / 40) * (2 if released else 1))

    def patience(self) -> float:
        """For an answer, beyond the time it was to be held. A starting peer may take a while."""
        return 4.0 + self.size / 200

    def audit(self, watched: int) -> float:
        """Between lookups of a peer that is already being followed."""
        return self._jitter(max(10.0, self.size / 5, watched * 4.0 if self.rank else 0))

    def between_strikes(self) -> float:
        """Strikes in quick succession would all come from the same bad moment."""
        return 0.3 * self.scale

    def port_retry(self, failures: int) -> float:
        return self._jitter(0.2 if failures < 2 else 5.0)

    def socket_table(self, all_listen: bool) -> float:
        return 2.0 if all_listen else 0.25

    def state_dir(self, released: bool) -> float:
        return 0.5 if released else 0.1

    def inform_waiter(self, is_idle: bool) -> float:
        return 0.2 + self.size / 1000 if is_idle else 2.0

    def own_name(self, last: float) -> float:
        return min(last * 1.5, 30 + self.size / 50)

    def audit_bare(self) -> float:
        return self._jitter(max(30.0, self.size * 4.0))

    def requirement(self, seconds: float) -> float:
        """Every pod may be asking the same server."""
        return self._jitter(seconds * max(1.0, self.size / 200))

    def coalesce(self) -> float:
        """Before a report of mere progress. A release often follows, and should not wait for it."""
        return max(0.25, self.size / 400)

    def aftermath(self) -> float:
        """After release, before a member talks to the leader again: trainers start first."""
        return 0.1 + self.stampede()

    def stampede(self) -> float:
        """Before doing what every member has just been given a reason to do."""
        return random.uniform(0, self.size / 1000)

    def linger(self) -> float:
        """How long a pod that must exit waits for its goodbye to be heard."""
        return min(5.0 + self.size / 400, 20.0)

    @property
    def _longest_eager(self) -> float:
        return max(1.0, self.size / 400) if self.rank else 1.0

    def _jitter(self, seconds: float) -> float:
        return seconds * self.scale * random.uniform(0.8, 1.0)


class Budget:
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
