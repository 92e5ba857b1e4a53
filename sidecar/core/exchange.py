"""What this pod tells those who watch it: question in, answer out.

The leader and its members hear everything about each other, on the *full* channel. Neighbours hear
little, on the *brief* one. Each report that is published gets a new *tag*, and a poll that gives
the current tag is held until the next report. Whatever can release or stop a pod is *urgent*, and
is published at once. Other changes are gathered and published together.

A goodbye is delivered once each watcher has come back with the tag of a report that held it.
"""

from dataclasses import replace
from typing import NamedTuple

from sidecar.core import history as rules
from sidecar.core.leader import Leader
from sidecar.core.member import Member
from sidecar.core.participant import Participant
from sidecar.messages.states import Phase
from sidecar.messages.status import GroupStatus
from sidecar.messages.wire import Answer, Report
from sidecar.neighbours import neighbours

# The fields that let a neighbour show what is wrong with this pod while the leader is missing.
_FAULTS = ("blockers", "evidence", "flaws", "not_listening")


class Question(NamedTuple):
    """What a caller claims. It decides what the caller is sent, and nothing else."""

    rank: int | None
    incarnation: str
    since: str
    launch: str
    wait: float


class Channel:
    def __init__(self, salt: str, report: Report) -> None:
        self._salt, self._count = salt, 0
        self.goodbyes: set[str] = set()  # The tags of the reports that held one.
        self.publish(report)

    def publish(self, report: Report) -> None:
        self._count += 1
        self.report, self.tag = report, f"{self._salt}{self._count:x}"
        if not report.leaving:
            self.goodbyes.clear()
        elif len(self.goodbyes) < 1024:
            self.goodbyes.add(self.tag)


class Exchange:
    def __init__(self, pod: Participant, status: GroupStatus | None, salt: str) -> None:
        """`salt` tells this sidecar's tags from those that it made before a restart.

        A leader's `status` is passed on to the members, for them to show.
        """
        self._pod = pod
        self.full = Channel(f"{salt}f", self._full_report(status))
        self.brief = Channel(f"{salt}b", pod.brief_report())
        self._urgent = self._urgent_state()
        self._callers: set[int] = set()
        self._told_goodbye: set[int] = set()

    @property
    def release_is_unsaid(self) -> bool:
        return self._pod.released and not self.full.report.opened

    @property
    def has_urgent_news(self) -> bool:
        """If not, `publish` must follow soon."""
        return self._urgent != self._urgent_state()

    def publish_urgent(self, status: GroupStatus | None) -> list[Channel]:
        """Returns the channels that have a new report."""
        self._urgent = self._urgent_state()
        self.full.publish(self._full_report(status))
        return [self.full, *self._publish_brief(coalesced=False)]

    def publish(self, status: GroupStatus | None) -> list[Channel]:
        report, published = self._full_report(status), self._publish_brief(coalesced=True)
        if report != self.full.report:
            self.full.publish(report)
            published.append(self.full)
        return published

    def ask(self, question: Question) -> Channel | None:
        """The channel on which to hold this caller; None if it is to be answered now."""
        channel = self._channel(question)
        rank = self.verified_rank(question) if question.since in channel.goodbyes else None
        if rank is not None:
            self._told_goodbye.add(rank)
        return channel if question.wait > 0 and question.since == channel.tag else None

    def verified_rank(self, question: Question) -> int | None:
        """The caller's rank, if it claims to be a pod that we have verified."""
        peer = None if question.rank is None else self._pod.peers.get(question.rank)
        is_known = peer and peer.report and peer.report.incarnation == question.incarnation
        return question.rank if is_known else None

    def answer(self, question: Question, now: float, clock: float, held: float) -> Answer:
        pod, channel, rank = self._pod, self._channel(question), question.rank
        admitted, counted, launch = "", "", None
        nearby: tuple[int, ...] = ()
        expected: tuple[int, ...] = ()
        if isinstance(pod, Leader) and rank is not None and 0 < rank < pod.size:
            admitted, peer = pod.admitted(rank), pod.peers[rank]
            counted = peer.report.incarnation if peer.report and not peer.cause else ""
            if not admitted or admitted != question.incarnation:
                nearby, expected = self._hints(rank)
            elif pod.state.launch and pod.state.launch.digest != question.launch:
                launch = pod.state.launch
        report = channel.report
        if report.spare_port and pod.state.launch:  # It was closed after this report.
            report = replace(report, spare_port=0)
        return Answer(
            report,
            tag=channel.tag,
            age=now,
            admitted=admitted,
            nearby=nearby,
            expected=expected,
            launch=launch,
            counted=counted,
            clock=clock,
            held=held,
        )

    def may_exit(self) -> bool:
        """Whether a pod that is leaving has been heard, and holds nothing that others need."""
        pod = self._pod
        if isinstance(pod, Leader) and pod.stragglers():
            return False
        for rank, peer in pod.peers.items():
            if rank == pod.rank or rank in self._told_goodbye or peer.said_goodbye:
                continue
            # The leader's sidecar may be restarting, and must not take a finished rank for lost.
            if peer.answers or (rank == 0 and peer.report and pod.phase is Phase.FINISHED):
                return False
        return True

    def _hints(self, rank: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Which of this rank's neighbours are up, so that it looks for them at once."""
        self._callers.add(rank)
        others, peers = neighbours(rank, self._pod.size), self._pod.peers
        return (
            tuple(other for other in others if not peers[other].cause),
            tuple(other for other in others if peers[other].cause and other in self._callers),
        )

    def _channel(self, question: Question) -> Channel:
        return self.full if 0 in (self._pod.rank, question.rank) else self.brief

    def _full_report(self, status: GroupStatus | None) -> Report:
        report = self._pod.report()
        return replace(report, status=status) if status else report

    def _publish_brief(self, coalesced: bool) -> list[Channel]:
        """Most changes can wait for the neighbours' next heartbeat."""
        old, new = self.brief.report, self._pod.brief_report()
        faults = {name: getattr(old, name) for name in _FAULTS}
        has_new_faults = any(getattr(new, name) != faults[name] for name in _FAULTS)
        if _for_neighbours(old) != _for_neighbours(new) or (coalesced and has_new_faults):
            self.brief.publish(new)
            return [self.brief]
        self.brief.report = replace(new, **faults) if has_new_faults else new
        return []

    def _inquiry_state(self) -> tuple[object, ...]:
        """Each step of an inquiry waits for the one before, so none is coalesced."""
        inquiry, watch = self._pod.inquiry, self._pod.supervision.watch(self._pod.state)
        said = watch and (watch.look, watch.quiet_since, watch.waiting_since, watch.cut)
        is_news = self._pod.rank and said and any(said)
        return inquiry.question, inquiry.stall, said if is_news else None

    def _urgent_state(self) -> tuple[object, ...]:
        pod = self._pod
        state, history = pod.state, pod.history
        # The end of a round is sent at once, because this pod may be about to exit.
        goodbye = pod.leaving, pod.leaving and state.runner
        ends = *goodbye, history.given_up, state.evidence, *self._inquiry_state()
        if not isinstance(pod, Member):
            over = pod.supervised and (history.has_failed, rules.is_over(history))
            return *ends, over, history.round, state.round, state.master_seen
        leader = pod.leader
        if leader and pod.supervised and state.phase in (Phase.RELEASED, Phase.STOPPING):
            # This is what it said to get into the attempt. Only being ready for the next is urgent.
            return *ends, leader.incarnation, state.round, state.digests
        if not (leader and pod.is_unblocked):
            return *ends, not leader and history.has_failed
        is_ready = pod.supervised and state.phase is Phase.WAITING and rules.is_over(history)
        return *ends, leader.incarnation, is_ready and history.round + 1, state.digests


def _for_neighbours(report: Report) -> tuple[object, ...]:
    history = report.history
    failed = history and history.has_failed and (history.judge, history.given_up)
    goodbye = report.leaving, report.leaving and report.busy
    return *goodbye, failed or None, report.watch, report.question, report.stall
