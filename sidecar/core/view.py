"""The group as one pod can tell it: in the leader's words if it has them, else in its own."""

from dataclasses import replace

from sidecar.core import wording
from sidecar.core.barrier import Barrier
from sidecar.core.causes import Cause
from sidecar.core.diagnosis import Diagnosis, Surroundings, diagnose
from sidecar.core.messages import Progress, Roll, Standing

_UNWATCHED = Standing(Cause.UNKNOWN, detail="is known only to the leader")


class View:
    def __init__(self, barrier: Barrier, around: Surroundings) -> None:
        self._barrier, self._around = barrier, around
        self._diagnosis: Diagnosis | None = None
        self._revision = -1

    @property
    def leaderless(self) -> bool:
        return not self._barrier.decides and self._leaders_progress() is None

    @property
    def progress(self) -> Progress:
        return self._leaders_progress() or self._own().progress

    def clock(self, now: float) -> float:
        """Our time `now`, on the clock that `progress` uses."""
        return now - self._barrier.peers[0].started if self._leaders_progress() else now

    def summary(self, now: float) -> str:
        barrier = self._barrier
        return wording.summary(
            self.progress, barrier.size, self.clock(now), barrier.opened, self.leaderless
        )

    def roll(self) -> Roll:
        """Every rank, by this pod's own observations and on its own clock."""
        known = self._own().standings
        standings = tuple(known.get(rank, _UNWATCHED) for rank in range(self._barrier.size))
        return Roll(self._barrier.latch.incarnation, standings)

    def learn_self_in_dns(self, found: bool) -> None:
        self._around = replace(self._around, self_in_dns=found)
        self._diagnosis = None

    def _leaders_progress(self) -> Progress | None:
        leader = self._barrier.leader
        return leader.progress if leader else None

    def _own(self) -> Diagnosis:
        if self._diagnosis is None or self._revision != self._barrier.revision:
            self._revision = self._barrier.revision
            self._diagnosis = diagnose(self._barrier, self._around)
        return self._diagnosis
