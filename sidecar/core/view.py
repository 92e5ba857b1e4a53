"""The group as one pod can tell it: in the leader's words if it has them, else in its own.

The log, `/ready`, `/peers` and the metrics each take one `Snapshot`, and read nothing else of the
group, so none of them can contradict itself.
"""

from dataclasses import dataclass, replace

from sidecar.core.barrier import Phase
from sidecar.core.causes import Cause
from sidecar.core.diagnosis import history_text, wording
from sidecar.core.diagnosis.findings import Diagnosis, Surroundings, diagnose
from sidecar.core.member import Member
from sidecar.core.participant import Participant
from sidecar.core.progress import Finding, Progress, RankStatus, RankTable

_UNWATCHED = RankStatus(Cause.UNKNOWN, detail="is known only to the leader")
_WORTH_DATING = 15.0


@dataclass(frozen=True)
class Snapshot:
    progress: Progress
    clock: float  # now, on the clock of the pod that made `progress`
    summary: str
    age: float  # since the leader said it
    stale: bool  # the leader has since failed to answer
    leaderless: bool
    whole: bool
    standings: tuple[RankStatus, ...] = ()  # only from `View.with_standings`


class View:
    def __init__(self, pod: Participant, around: Surroundings) -> None:
        self._pod, self._around = pod, around
        self._diagnosis: Diagnosis | None = None
        self._revision = -1
        self._roll: tuple[RankTable, float] | None = None  # the leader's, and when it came
        self._unanswered_at = -1.0
        self._uncounted_since: float | None = None

    @property
    def own_progress(self) -> Progress:
        return self._own().progress

    def snapshot(self, now: float) -> Snapshot:
        progress = self._leaders_progress()
        if progress is None:
            return self._snapshot(self.own_progress, now, None)
        if self._is_stale:  # what can be shown in full is shown everywhere
            return replace(self.with_standings(now), standings=())
        return self._snapshot(progress, now, self._pod.peers[0].heard)

    def with_standings(self, now: float) -> Snapshot:
        """On a member, by the last roll that `roll_fetched` was given."""
        progress, kept = self._leaders_progress(), self._roll
        leader = self._pod.leader if isinstance(self._pod, Member) else None
        if progress and leader and kept and kept[0].incarnation == leader.incarnation:
            snapshot = self._snapshot(kept[0].progress or progress, now, kept[1])
            return replace(snapshot, standings=kept[0].standings)
        roll = self.roll()
        return replace(self._snapshot(self.own_progress, now, None), standings=roll.standings)

    def roll(self) -> RankTable:
        """Every rank, by this pod's own observations and on its own clock."""
        known = self._own().standings
        standings = tuple(known.get(rank, _UNWATCHED) for rank in range(self._pod.size))
        return RankTable(self._pod.state.incarnation, standings, self.own_progress)

    def roll_fetched(self, roll: RankTable | None, now: float) -> None:
        """None if the leader did not answer. That colours the view, and changes no verdict."""
        if roll:
            self._roll = (roll, now)
        self._unanswered_at, self._diagnosis = -1.0 if roll else now, None

    def learn_self_in_dns(self, found: bool) -> None:
        self._around = replace(self._around, self_in_dns=found)
        self._diagnosis = None

    @property
    def _is_stale(self) -> bool:
        return (
            self._leaders_progress() is not None and self._unanswered_at > self._pod.peers[0].heard
        )

    def _leaders_progress(self) -> Progress | None:
        leader = self._pod.leader if isinstance(self._pod, Member) else None
        return leader.progress if leader else None

    def _own(self) -> Diagnosis:
        silent_since = self._unanswered_at if self._is_stale else None
        if silent_since != self._around.leader_silent_since:
            self._around = replace(self._around, leader_silent_since=silent_since)
            self._diagnosis = None
        if self._diagnosis is None or self._revision != self._pod.revision:
            self._revision = self._pod.revision
            self._diagnosis = diagnose(self._pod, self._around)
        return self._diagnosis

    def _snapshot(self, progress: Progress, now: float, heard: float | None) -> Snapshot:
        """`heard` is when the leader gave `progress`; None if it is this pod's own."""
        pod = self._pod
        clock = now if heard is None else now - pod.peers[0].started
        age = 0.0 if heard is None else max(0.0, now - heard)
        stale = heard is not None and self._is_stale
        leaderless = heard is None and isinstance(pod, Member)
        if heard is not None:
            progress = self._with_own_troubles(progress, now, clock)
        tail = []
        if not pod.released and pod.phase is Phase.WAITING and progress.finished:
            tail.append(wording.NEVER_RELEASED)
        if leaderless:
            tail.append(wording.LEADERLESS)
        if stale or age > _WORTH_DATING:
            tail.append(wording.dated(age, stale))
        told = history_text.tell(pod, progress, pod.role.epoch + now)
        summary = wording.summary(progress, pod.size, clock, pod.released, told, tail)
        whole = pod.whole and progress.whole and not stale
        return Snapshot(progress, clock, summary, age, stale, leaderless, whole)

    def _with_own_troubles(self, progress: Progress, now: float, clock: float) -> Progress:
        """The leader cannot speak for a pod that it does not count."""
        pod = self._pod
        if not isinstance(pod, Member) or pod.is_counted:
            self._uncounted_since = None
            return progress
        if self._uncounted_since is None:
            self._uncounted_since = now
        what = f"rank {pod.rank} is held twice, and the leader counts the other pod, not this one,"
        since = clock - (now - self._uncounted_since)
        ours = Finding(Cause.HELD_TWICE, what, wording.hint(Cause.HELD_TWICE, False), since)
        others = [finding for finding in progress.findings if finding.cause is not Cause.HELD_TWICE]
        return replace(progress, whole=False, findings=(ours, *others[:4]))
