"""The group as one pod can tell it: as the leader describes it, or else as this pod sees it.

The log, `/ready`, `/peers` and the metrics each take one `Snapshot`, and read nothing else of the
group, so none of them can contradict itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sidecar.messages.facts import Facts
from sidecar.messages.states import Cause, Phase
from sidecar.messages.status import GroupStatus, Problem, RankStatus, RankTable
from sidecar.report import history_text, wording
from sidecar.report.findings import diagnose
from sidecar.report.hints import Surroundings
from sidecar.report.summary import Sentence, summarise
from sidecar.text import duration

_WORTH_DATING = 15.0
_HELD_TWICE_HINT = wording.describe(Cause.HELD_TWICE, False).hint
_NEVER_RELEASED = Sentence("so this pod can never be released; start the whole job again")
_LEADERLESS = Sentence("without the leader, only neighbours are known")
_LEADER_SILENT = Sentence("only neighbours are known, and the leader does not answer")


@dataclass(frozen=True)
class Snapshot:
    pod: Facts
    group: GroupStatus
    clock: float  # now, on the clock of the pod that made `group`
    wall: float  # now, on this pod's wall clock
    summary: str
    timeless_summary: str  # it changes only when there is news
    explained: tuple[Problem, ...]  # the problems and warnings that the summary gives in full
    age: float  # since the leader last spoke; 0 on the leader, and when there is none
    stale: bool  # the leader is still connected, but has stopped answering
    leaderless: bool  # this member has only its own observations to go by
    whole: bool
    is_over: bool  # the group has given up, and this pod knows nothing newer of the ranks
    table: RankTable | None = None  # Only `View.with_ranks` gives it.

    @property
    def ranks(self) -> tuple[RankStatus, ...]:
        return self.table.ranks if self.table else ()

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self.group.findings + (self.table.more_problems if self.table else ())

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return self.group.warnings + (self.table.more_warnings if self.table else ())

    @property
    def finished(self) -> int:
        return _finished(self.pod, self.group)

    @property
    def was_stalled(self) -> bool:
        """Whether the leader was lost during a stall, so that nobody knows if that has ended."""
        leader = self.pod.peers.get(0) if self.leaderless and self.pod.released else None
        said = leader.report.status if leader and leader.report else None
        return bool(said and said.stall) and not self.pod.history.has_finished(0)

    def has_finished(self, rank: int) -> bool:
        phase = self.pod.phase if rank == self.pod.rank else self.ranks[rank].phase
        return phase is Phase.FINISHED or self.pod.history.has_finished(rank)


class View:
    def __init__(self, facts: Callable[[], Facts], around: Surroundings) -> None:
        """`facts` gives the same value for as long as nothing has changed."""
        self._facts, self._around = facts, around
        self._diagnoses: dict[float | None, RankTable] = {}  # by when the leader fell silent
        self._diagnosed: Facts | None = None
        self._table: tuple[RankTable, float] | None = None  # the leader's, and when it came
        self._unanswered_at = -1.0
        self._uncounted_since: float | None = None

    @property
    def _pod(self) -> Facts:
        return self._facts()

    @property
    def own_status(self) -> GroupStatus:
        return self.rank_table().group

    def snapshot(self, now: float) -> Snapshot:
        leader, silent_since = self._pod.leader, self._leader_silent_since(now)
        if not (leader and leader.status) or silent_since is not None:
            return self._own_snapshot(now, silent_since)
        return self._leaders_snapshot(leader.status, now, self._pod.peers[0].heard)

    def with_ranks(self, now: float) -> Snapshot:
        """A member uses the last table that `table_fetched` was given."""
        leader, silent_since = self._pod.leader, self._leader_silent_since(now)
        if leader and self._table and silent_since is None:
            table, fetched_at = self._table
            if table.incarnation == leader.incarnation:
                seen = self._leaders_snapshot(table.group, now, fetched_at)
                return _with_table(seen, table)
        return _with_table(self._own_snapshot(now, silent_since), self.rank_table(silent_since))

    def table_fetched(self, table: RankTable | None, now: float) -> None:
        """None if the leader did not answer. That changes what is shown, and nothing else."""
        if table:
            self._table, self._unanswered_at = (table, now), -1.0
        elif self._unanswered_at <= self._pod.peers[0].heard:
            self._unanswered_at = now

    def learn_self_in_dns(self, found: bool) -> None:
        self._around = replace(self._around, self_in_dns=found)
        self._diagnoses.clear()

    def _leader_silent_since(self, now: float) -> float | None:
        """A frozen leader keeps its connections. It shows by not answering a request for its
        table, or by not reporting something that this pod has seen for itself.
        """
        said = leader.status if (leader := self._pod.leader) else None
        if said is None:
            return None
        heard = self._pod.peers[0].heard
        if self._unanswered_at > heard:
            return self._unanswered_at
        overdue = now - (3 + self._pod.size / 100)
        if said.findings or heard >= overdue:
            return None
        own = self.own_status
        unreported = own.findings + (() if said.warnings else own.warnings)
        return min((p.since for p in unreported if heard < p.since < overdue), default=None)

    def rank_table(self, silent_since: float | None = None) -> RankTable:
        """Every rank, by this pod's own observations and on its own clock."""
        pod = self._pod
        if self._diagnosed is not pod or len(self._diagnoses) > 2:
            self._diagnosed = pod
            self._diagnoses.clear()
        if silent_since not in self._diagnoses:
            around = replace(self._around, leader_silent_since=silent_since)
            self._diagnoses[silent_since] = diagnose(pod, around)
        return self._diagnoses[silent_since]

    def _own_snapshot(self, now: float, silent_since: float | None) -> Snapshot:
        group, is_silent = self.rank_table(silent_since).group, silent_since is not None
        leaderless = self._pod.is_member
        age = now - self._pod.peers[0].heard if is_silent else 0.0
        remarks = [_LEADER_SILENT if is_silent else _LEADERLESS] if leaderless else []
        return self._snapshot(group, now, now, remarks, age, is_silent, leaderless)

    def _leaders_snapshot(self, group: GroupStatus, now: float, heard: float) -> Snapshot:
        clock, age = now - self._pod.peers[0].started, max(0.0, now - heard)
        remarks = [Sentence("", f"as of {duration(age)} ago")] if age > _WORTH_DATING else []
        return self._snapshot(self._as_uncounted(group, now, clock), now, clock, remarks, age)

    def _snapshot(
        self,
        group: GroupStatus,
        now: float,
        clock: float,
        remarks: list[Sentence],
        age: float,
        stale: bool = False,
        leaderless: bool = False,
    ) -> Snapshot:
        pod = self._pod
        if pod.supervised and pod.phase is Phase.WAITING and group.finished:
            remarks = [_NEVER_RELEASED, *remarks]
        is_out_of_date = leaderless or group.present == pod.size
        has_exited = pod.leaving or (is_out_of_date and pod.phase is Phase.GIVEN_UP)
        if is_over := bool(pod.history.given_up) and has_exited:
            group, remarks = replace(group, present=0, findings=(), more=0), []
        head = f"{group.present}/{pod.size} present"
        if pod.phase is Phase.FINISHED:
            head = f"{_finished(pod, group)}/{pod.size} finished"
        elif pod.released and not (group.stall or group.waiting):
            head += "; released"
        wall = pod.options.epoch + now
        event = history_text.latest_event(pod, group, wall)
        summary = summarise(group, pod.size, clock, head, event, remarks)
        whole = pod.whole and group.whole and not stale
        return Snapshot(pod, group, clock, wall, *summary, age, stale, leaderless, whole, is_over)

    def _as_uncounted(self, group: GroupStatus, now: float, clock: float) -> GroupStatus:
        """The leader cannot speak for this pod while it counts another at the same rank."""
        pod = self._pod
        if pod.is_counted:
            self._uncounted_since = None
            return group
        if self._uncounted_since is None:
            self._uncounted_since = now
        what = f"rank {pod.rank} is held twice, and the leader counts the other pod, not this one,"
        since = clock - (now - self._uncounted_since)
        ours = Problem(Cause.HELD_TWICE, what, _HELD_TWICE_HINT, since)
        others = [problem for problem in group.findings if problem.cause is not Cause.HELD_TWICE]
        return replace(group, whole=False, findings=(ours, *others[:4]))


def _with_table(seen: Snapshot, table: RankTable) -> Snapshot:
    if seen.is_over:  # The table is older than that news.
        ranks = tuple([replace(rank, cause=Cause.LEAVING, detail="") for rank in table.ranks])
        table = replace(table, ranks=ranks, more_problems=())
    return replace(seen, table=table)


def _finished(pod: Facts, group: GroupStatus) -> int:
    """The leader may not have heard yet that this pod has finished."""
    own = (pod.phase is Phase.FINISHED) << pod.rank
    return max(group.finished, (int(pod.history.goodbyes.finished, 16) | own).bit_count())
