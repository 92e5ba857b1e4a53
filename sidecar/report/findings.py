"""Each rank's status, and the few problems that they add up to."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from sidecar.messages.facts import GOODBYE, Facts, Leading, Onsets, Peer
from sidecar.messages.states import Cause, Phase
from sidecar.messages.status import (
    MOST_CHECKS,
    MOST_IN_TABLE,
    MOST_WARNINGS,
    GroupStatus,
    Problem,
    RankStatus,
    RankTable,
)
from sidecar.messages.wire import Blocker, Evidence, Report
from sidecar.neighbours import neighbours
from sidecar.report import history_text, wording
from sidecar.report.hints import Surroundings, refine
from sidecar.report.links import Edge, assign_blame
from sidecar.report.summary import needs_a_person
from sidecar.report.warnings import warnings
from sidecar.text import name, shared_node, shorten, who

_MOST_PROBLEMS = 4
_CLEARLY_APART = 10.0  # two ages that differ by less are given as one
_SETTLED = 3.0
_EXITED = Blocker(Cause.LEAVING, wording.EXITED)
# The details of a check or requirement that has no result yet.
_NO_RESULT = ("still running", "not run yet", "not checked yet")


class _Fault(NamedTuple):
    blocker: Blocker
    since: float
    unready_since: float


def diagnose(pod: Facts, around: Surroundings) -> RankTable:
    examination = _Examination(pod, around)
    examination.examine_self()
    for rank, peer in pod.peers.items():
        examination.examine(rank, peer)
    return examination.conclude()


class _Examination:
    def __init__(self, pod: Facts, around: Surroundings) -> None:
        self._pod, self._around = pod, around
        self._ranks: dict[int, RankStatus] = {}
        self._edges: list[Edge] = []
        # Ranks share a problem only if the same words are true of each.
        self._faults: dict[tuple[Cause, wording.Wording], dict[int, _Fault]] = defaultdict(dict)
        self._twins: dict[int, float] = {}
        self._lost = self._gone = 0
        self._has_failed = pod.supervised and pod.history.has_failed
        self._has_crashed = not pod.supervised and history_text.crash(pod.history)
        self._was_released = bool(pod.state.launch or pod.history.round)
        goodbyes = pod.history.goodbyes
        self._remembered = [
            (int(goodbyes.finished, 16), Blocker(Cause.FINISHED)),
            (int(goodbyes.cut_short, 16), Blocker(Cause.LEAVING, wording.CUT_SHORT)),
            (int(goodbyes.ended, 16), Blocker(Cause.LEAVING)),
        ]

    def examine_self(self) -> None:
        pod = self._pod
        self._ranks[pod.rank] = RankStatus(
            None, node=pod.options.node, arrived=pod.state.arrived, phase=pod.phase
        )
        if pod.leaving:
            goodbye = _goodbye(pod.phase, pod.released or pod.state.round > 0, pod.cut_short)
            self._add_goodbye(pod.rank, goodbye, pod.onsets)
            return
        blockers = pod.blockers + (pod.not_listening if pod.released else ())
        self._add_blockers(pod.rank, blockers, pod.onsets, pod.state.round)
        self._add_unheard_failure(pod.rank, pod.state.evidence, pod.onsets)

    def examine(self, rank: int, peer: Peer) -> None:
        pod, report = self._pod, peer.report
        if rank == pod.rank:
            self._ranks[rank] = replace(self._ranks[rank], address=peer.address)
            if pod.leaving:
                return
        else:
            node, phase = report.node if report else "", self._phase(peer)
            self._ranks[rank] = RankStatus(None, peer.address, "", node, 0.0, peer.arrived, phase)
        if peer.twin_since is not None:
            self._twins[rank] = peer.twin_since
        if peer.cause:
            self._examine_absent(rank, peer, peer.cause)
        elif rank == 0 and self._around.leader_silent_since is not None:
            self._add(0, Blocker(Cause.UNREACHABLE), self._around.leader_silent_since)
        elif report and rank == pod.rank:
            if report.incarnation != pod.state.incarnation:
                other = Blocker(Cause.STALE_ADDRESS, "", "another pod is there")
                self._add(rank, other, peer.since)
        elif report and pod.leading:
            self._examine_member(rank, peer, report)
        elif report:
            self._add_blockers(rank, report.faults, peer.onsets, report.round)
            self._add_unheard_failure(rank, report.evidence, peer.onsets)

    def conclude(self) -> RankTable:
        pod = self._pod
        nodes = {rank: status.node for rank, status in self._ranks.items()}
        problems = self._problems_of_ranks(nodes)
        problems += [(0, each) for each in self._link_problems(nodes) + self._twin_problems()]
        if pod.leading:
            problems += [(0, each) for each in self._leaders_problems(pod.leading, nodes)]
        ordered = [problem for _, problem in sorted(problems, key=_urgency)]
        stall = pod.stall
        if stall:
            self._mark(stall.ranks, Cause.STALL, stall.detail or stall.what, stall.since)
        warned = warnings(pod, nodes)
        for ranks, warning, note in warned:
            self._mark(ranks, Cause.PREFLIGHT, note, warning.since)
        left_out = Counter(each.problem.check for each in warned[MOST_WARNINGS:])
        causes = Counter(status.cause for rank, status in self._ranks.items() if rank < pod.size)
        absent = Counter({"unknown": pod.size - causes.total()})
        for cause, count in causes.items():
            if cause:
                absent[cause.reason.value] += count
        holds = pod.leading and pod.leading.holds_members
        group = GroupStatus(
            present=causes[None],
            whole=pod.whole and not holds and self._around.leader_silent_since is None,
            absent=dict(+absent),
            findings=tuple(ordered[:_MOST_PROBLEMS]),
            lost=self._lost if self._was_released else 0,
            last_arrival=pod.history.last_arrival,
            more=len(ordered[_MOST_PROBLEMS:]),
            warnings=tuple(each.problem for each in warned[:MOST_WARNINGS]),
            finished=causes[Cause.FINISHED],
            gone=self._gone,
            not_listening=causes[Cause.NOT_LISTENING],
            more_warnings=left_out.total(),
            more_by_check=tuple(left_out.most_common(MOST_CHECKS)),
            warnings_hold=any(problem.cause is Cause.PREFLIGHT for problem in ordered),
            stall=stall and replace(stall, groups=()),
            stalls=pod.stall_count,
            waiting=pod.waiting,
        )
        return RankTable(
            pod.state.incarnation,
            self._every_rank(),
            group,
            stall.groups if stall else (),
            tuple(ordered[_MOST_PROBLEMS:][:MOST_IN_TABLE]),
            tuple(each.problem for each in warned[MOST_WARNINGS:][:MOST_IN_TABLE]),
        )

    def _every_rank(self) -> tuple[RankStatus, ...]:
        leader, silent_since = self._pod.peers.get(0), self._around.leader_silent_since
        since = silent_since or (leader.onsets.unready_since if leader else 0.0)
        unwatched = RankStatus(Cause.UNKNOWN, detail="is known only to the leader", since=since)
        return tuple([self._ranks.get(rank, unwatched) for rank in range(self._pod.size)])

    def _phase(self, peer: Peer) -> Phase | None:
        """A neighbour hears of a goodbye at once, but of other phases only with a heartbeat."""
        if not peer.report or not (peer.said_goodbye or (peer.answers and self._pod.rank == 0)):
            return None
        return peer.report.phase

    def _examine_member(self, rank: int, peer: Peer, report: Report) -> None:
        pod = self._pod
        self._add_blockers(rank, report.faults, peer.onsets, report.round)
        if self._has_failed and report.phase is Phase.RELEASED:
            failed_at = pod.history.failures[-1].when - pod.options.epoch
            self._add(rank, Blocker(Cause.STOPPING), max(failed_at, peer.since))
        if report.leader_address and not self._ranks[0].address:
            self._ranks[0] = replace(self._ranks[0], address=report.leader_address)
        follows_another = report.leader not in ("", pod.state.incarnation)
        if report.second_leader or follows_another:
            since = peer.onsets.of(report.leader if follows_another else Cause.HELD_TWICE)
            self._twins[0] = min(since, self._twins.get(0, since))
            if follows_another and not pod.leaving:
                self._set(rank, Cause.HELD_TWICE, "follows another pod as rank 0", since)
        for link in report.links:
            # If the leader misses a neighbour too, name it and not those who wait for it.
            other, since = pod.peers.get(link.rank), peer.onsets.of((link.rank, link.cause))
            if link.rank == 0 and not pod.leaving:
                self._edges.append(Edge(rank, 0, link.cause, since, link.detail))
            elif other and other.cause in (None, Cause.MTU):
                hung = link.lost and since - other.since > _SETTLED
                since = max(since, other.since)
                self._edges.append(Edge(rank, link.rank, link.cause, since, link.detail, hung))

    def _examine_absent(self, rank: int, peer: Peer, cause: Cause) -> None:
        pod, unready_since = self._pod, peer.onsets.unready_since
        if goodbye := self._goodbye_of(rank, peer):
            self._add_goodbye(rank, goodbye, peer.onsets)
            return
        self._lost += cause is not Cause.UNKNOWN and not peer.said_goodbye
        is_old_address = peer.said_goodbye and cause is Cause.UNREACHABLE
        if peer.calling and (cause is Cause.REFUSED or is_old_address):
            # The pod is up, because it calls us. So this address must be out of date.
            elsewhere = Blocker(Cause.STALE_ADDRESS, "", "it is up, but not there")
            self._add(rank, elsewhere, peer.since, unready_since, shown_as=cause)
        elif cause is Cause.MTU or (
            cause is Cause.UNREACHABLE and (peer.calling or self._others_reach(rank))
        ):
            detail = peer.detail if cause is Cause.MTU else ""
            words = wording.describe(cause, False, "", detail, self._port([rank]))
            self._set(rank, cause, words.what, unready_since)
            self._edges.append(Edge(pod.rank, rank, cause, peer.since, detail))
        else:
            blocker = Blocker(cause, self._form(peer), peer.detail)
            self._add(rank, blocker, peer.since, unready_since)

    def _form(self, peer: Peer) -> str:
        """What else is known of an absent peer that changes the likeliest cause."""
        if peer.cause is Cause.MISSING:
            if peer.calling or (peer.answers and not peer.said_goodbye):
                return wording.CALLS_US
            return wording.WAS_RELEASED if self._was_released or peer.report else ""
        if peer.cause is Cause.REFUSED and peer.report and not peer.said_goodbye:
            return wording.LOST
        return wording.LEFT if peer.cause is Cause.UNREACHABLE and peer.said_goodbye else ""

    def _goodbye_of(self, rank: int, peer: Peer) -> Blocker | None:
        """Its goodbye, as heard or as the group remembers it; none if another pod has come."""
        if peer.cause is Cause.LEAVING and peer.report:
            return _goodbye_in(peer.report)
        if peer.calling and not peer.answers:
            return None
        if peer.report:
            was_released = peer.report.opened or peer.report.round
            if peer.said_goodbye and was_released:
                return _goodbye_in(peer.report)
            if not was_released or peer.answers:
                return None
        return next((said for bits, said in self._remembered if bits >> rank & 1), None)

    def _others_reach(self, rank: int) -> bool:
        if not self._pod.leading or rank == 0:
            return False
        peer = self._pod.peers[rank]
        if peer.lost_at is not None:  # the others may just not have noticed yet
            return False
        others = (self._pod.peers[other] for other in neighbours(rank, self._pod.size))
        return any(
            not peer.cause and peer.report and all(link.rank != rank for link in peer.report.links)
            for peer in others
        )

    def _add_goodbye(self, rank: int, goodbye: Blocker, onsets: Onsets) -> None:
        self._gone += goodbye.subject == wording.CUT_SHORT
        if goodbye.cause is Cause.FINISHED:
            self._ranks[rank] = replace(self._ranks[rank], phase=Phase.FINISHED)
        elif self._pod.history.given_up or self._has_crashed:
            goodbye = _EXITED
        self._add(rank, goodbye, onsets.of(GOODBYE))

    def _add_blockers(
        self, rank: int, blockers: Iterable[Blocker], onsets: Onsets, last_round: int
    ) -> None:
        for blocker in blockers:
            since = onsets.of(blocker)
            if blocker.cause is Cause.COMMAND and self._has_crashed:
                # The line names the first failure, and the errors of other ranks only echo it.
                self._add(rank, _EXITED, since, onsets.unready_since, shown_as=blocker.cause)
                continue
            # A pod that has run its command once is not pulling its image.
            if blocker.cause is Cause.WAITER and not blocker.subject and last_round:
                form = wording.EXITED if self._pod.history.given_up else wording.WAS_RELEASED
                blocker = Blocker(Cause.WAITER, form)
            self._add(rank, blocker, since, onsets.unready_since)

    def _add_unheard_failure(self, rank: int, evidence: Iterable[Evidence], onsets: Onsets) -> None:
        """Under --restarts the leader announces a failure. Without it, the rank's word is all."""
        if self._pod.supervised and not self._has_failed:
            for each in evidence:
                if (each.rank, each.round) == (rank, self._pod.history.round):
                    self._add(rank, Blocker(Cause.COMMAND, detail=each.how), onsets.of(each))

    def _add(
        self,
        rank: int,
        blocker: Blocker,
        since: float,
        unready_since: float | None = None,
        shown_as: Cause | None = None,
    ) -> None:
        cause, subject, detail = blocker.cause, blocker.subject, blocker.detail
        fault = _Fault(blocker, since, since if unready_since is None else unready_since)
        self._faults[cause, wording.describe(cause, False, subject, detail)].setdefault(rank, fault)
        words = wording.describe(cause, False, subject, detail, self._port([rank], cause))
        self._set(rank, shown_as or cause, words.what, fault.unready_since)

    def _set(self, rank: int, cause: Cause, detail: str, since: float) -> None:
        """A rank is shown with the first cause that is found for it."""
        if (old := self._ranks[rank]).cause is None:
            self._ranks[rank] = replace(old, cause=cause, detail=detail, since=since)

    def _mark(self, ranks: Iterable[int], mark: Cause, note: str, since: float) -> None:
        for rank in ranks:
            if (old := self._ranks.get(rank)) and not old.mark:
                began = old.since if old.cause else since
                self._ranks[rank] = replace(old, since=began, mark=mark, note=note)

    def _problems_of_ranks(self, nodes: dict[int, str]) -> list[tuple[int, Problem]]:
        """Each with its priority: a result before a wait for one, and a repeat after a first."""
        affected = Counter[Cause]()
        for (cause, _), faults in self._faults.items():
            affected[cause] += len(faults)
        found, seen = [], set()
        for (cause, _), faults in self._faults.items():
            first = min(faults.values(), key=lambda fault: fault.since)
            problem = self._problem(first, faults, nodes)
            everyone = affected[cause] == len(self._pod.peers)
            problem = refine(problem, first.blocker, self._pod, self._around, everyone)
            if problem.cause is not cause and problem.cause in seen:  # it speaks of every rank
                continue
            kind, is_pending = (cause, first.blocker.subject), first.blocker.detail in _NO_RESULT
            found.append((2 if is_pending else int(kind in seen), problem))
            seen.update([] if is_pending else [kind, problem.cause])
        return found

    def _problem(self, first: _Fault, faults: dict[int, _Fault], nodes: dict[int, str]) -> Problem:
        cause, subject, detail = first.blocker.cause, first.blocker.subject, first.blocker.detail
        words = wording.describe(cause, len(faults) > 1, subject, detail, self._port(faults, cause))
        is_there = cause.reason == "blocked" or not words.hint
        address = "" if is_there else self._ranks[next(iter(faults))].address
        node = shared_node(faults, nodes) * (cause in (Cause.UNREACHABLE, Cause.CHECK))
        newest = max(fault.since for fault in faults.values())
        had_another = first.since - first.unready_since > _CLEARLY_APART
        return Problem(
            cause,
            f"{name(faults, address, node)} {words.what}",
            words.hint,
            first.since,
            unready_since=first.unready_since if had_another else None,
            # A waiter takes its lock a moment before it is heard.
            settles=True if (cause, subject) == (Cause.WAITER, "unconnected") else None,
            at_least=0 < self._pod.resumed_at == first.since,
            newest_since=newest if newest - first.since > _CLEARLY_APART else None,
        )

    def _link_problems(self, nodes: dict[int, str]) -> list[Problem]:
        problems, own_rank = [], self._pod.rank
        for ranks, cause, problem in assign_blame(self._edges, nodes):
            problems.append(problem)
            for rank in ranks:
                # If only we cannot reach a rank, that rank is shown as absent and this pod is not.
                if rank != own_rank or any(edge.target == own_rank for edge in self._edges):
                    self._set(rank, cause, problem.what, problem.since)
        return problems

    def _twin_problems(self) -> list[Problem]:
        if not self._twins:
            return []
        cause, since = Cause.HELD_TWICE, min(self._twins.values())
        self._mark(self._twins, cause, wording.describe(cause, False).what, since)
        what, hint = wording.describe(cause, len(self._twins) > 1)
        return [Problem(cause, f"{who(self._twins)} {what}", hint, since, settles=True)]

    def _leaders_problems(self, leading: Leading, nodes: dict[int, str]) -> list[Problem]:
        pod, problems = self._pod, []
        if leading.holds_members and pod.state.launch:
            what = f"members wait for the leader to listen on port {pod.state.launch.master_port}"
            hint = "--leader-first; has its trainer started, with that port?"
            problems.append(Problem(Cause.LEADER_FIRST, what, hint, pod.state.released_at or 0.0))
        problems += [self._dispute(*dispute, nodes) for dispute in leading.disputes.items()]
        if not pod.released and leading.is_held_by_warning:
            what, hint = "the group is held by --preflight strict", "fix the warning"
            since = max(peer.since for peer in pod.peers.values() if not peer.cause)
            problems.append(Problem(Cause.PREFLIGHT, what, hint, since))
        return problems

    def _dispute(self, command: str, sides: list[list[int]], nodes: dict[int, str]) -> Problem:
        pod, (most, *others) = self._pod, sides
        odd = [rank for side in others for rank in side]
        if len(others[0]) == len(most):
            outcome = f"a tie, {' against '.join(who(side) for side in sides[:3])}"
            odd += most
        else:
            named = name(odd, node=nodes[odd[0]] if len(odd) == 1 else "")
            outcome = f"{named} differ{'s' * (len(odd) == 1)} from the other {len(most)}"

        def answered_at(rank: int) -> float:
            peer = pod.peers.get(rank)
            if rank and peer and peer.report:
                return peer.onsets.of(peer.report.digests)
            return pod.onsets.of(pod.state.digests)

        quoted = f"`{shorten(command, 80)}`"
        note, hint = wording.describe(Cause.DISAGREE, False, quoted)
        since = max(min(map(answered_at, side)) for side in sides[:2])
        self._mark(odd, Cause.DISAGREE, note, since)
        return Problem(Cause.DISAGREE, f"ranks disagree on {quoted}: {outcome}", hint, since)

    def _port(self, ranks: Iterable[int], cause: Cause = Cause.UNREACHABLE) -> str:
        if cause not in (Cause.REFUSED, Cause.UNREACHABLE, Cause.NOT_MUSTER):
            return ""  # the words for other causes name no port
        roster = self._around.roster
        ports = {roster[rank % len(roster)].port for rank in ranks}
        return f"port {ports.pop()}" if len(ports) == 1 else "their ports"


def _goodbye_in(report: Report) -> Blocker:
    return _goodbye(report.phase, report.opened or report.round > 0, report.cut_short)


def _goodbye(phase: Phase, was_released: bool, cut_short: bool) -> Blocker:
    if phase is Phase.FINISHED:
        return Blocker(Cause.FINISHED)
    if was_released:
        return Blocker(Cause.LEAVING, wording.CUT_SHORT * cut_short)
    return Blocker(Cause.LEAVING, wording.NEVER_STARTED)


def _urgency(entry: tuple[int, Problem]) -> tuple[bool, bool, int, float]:
    """The oldest problem comes first, but one that is no fault, or not yet known, comes last."""
    priority, problem = entry
    is_mild = problem.cause is Cause.UNKNOWN or not problem.hint
    oldest = problem.since if problem.unready_since is None else problem.unready_since
    is_first = problem.cause is Cause.LEADER_FIRST or needs_a_person(problem)
    return not is_first, is_mild, priority, oldest
