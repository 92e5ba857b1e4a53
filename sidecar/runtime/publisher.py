"""What this sidecar tells those who watch it, and when.

Neighbours hear only that the pod is leaving. The leader and its members hear everything about
each other: whatever can open a gate at once, and the rest coalesced.
"""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from pydantic_core import to_json

from sidecar.core.barrier import Barrier
from sidecar.core.messages import PROTOCOL, Launch, Report
from sidecar.core.neighbours import neighbours
from sidecar.core.view import View
from sidecar.runtime.long_polls import Caller, LongPolls
from sidecar.watch.intervals import Intervals


class Question(NamedTuple):
    """What a caller claims. It decides what the caller is sent, and nothing else."""

    rank: int | None
    incarnation: str
    since: str
    launch: str
    wait: float


class _Channel:
    def __init__(self, report: Report, strangers: int) -> None:
        self.holds = LongPolls(strangers)
        self.publish(report)

    def publish(self, report: Report) -> None:
        self.report, self.json, self.edition = report, to_json(report), secrets.token_hex(4)
        self.holds.wake()


class Publisher:
    def __init__(
        self, barrier: Barrier, view: View, intervals: Intervals, now: Callable[[], float]
    ) -> None:
        self._barrier, self._view, self._intervals, self._now = barrier, view, intervals, now
        strangers = len(barrier.peers) + 64
        self._brief = _Channel(barrier.brief_report(), strangers)
        self._full = _Channel(self._report(), strangers)
        self._decisive = self._decisive_state()
        self._callers: set[int] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._launch: tuple[Launch | None, bytes] = (None, b"")
        self._roll: tuple[int, bytes] = (-1, b"")

    def changed(self) -> None:
        barrier = self._barrier
        if barrier.leaving != self._brief.report.leaving:
            self._brief.publish(barrier.brief_report())
        decisive = self._decisive_state()
        if decisive != self._decisive:
            self._decisive = decisive
            self._publish(force=True)
        elif self._timer is None:
            if barrier.opened and not self._full.report.opened:
                delay = self._intervals.aftermath()
            else:
                delay = self._intervals.coalesce()
            self._timer = asyncio.get_running_loop().call_later(delay, self._publish)

    async def hold(self, question: Question, caller: Caller) -> bool:
        """Wait until there is news for this caller. False if it hung up."""
        channel = self._channel(question)
        if question.wait <= 0 or question.since != channel.edition:
            return True
        peer = None if question.rank is None else self._barrier.peers.get(question.rank)
        known = peer and peer.report and peer.report.incarnation == question.incarnation
        return await channel.holds.hold(caller, question.wait, question.rank if known else None)

    def answer(self, question: Question) -> bytes:
        """An `Answer` as JSON. Thousands go out at release, so the large parts are made once."""
        barrier, channel, rank = self._barrier, self._channel(question), question.rank
        personal = ""
        launch = b"null"
        if barrier.rank == 0 and rank is not None and 0 < rank < barrier.size:
            admitted = barrier.admitted(rank)
            if admitted and admitted == question.incarnation:
                launch = self._launch_json(unless=question.launch)
            else:
                personal = self._hints(rank)
            personal += f'"admitted":"{admitted}",'
        head = (
            f'{{"protocol":{PROTOCOL},"edition":"{channel.edition}","age":{self._now():.3f},'
            f'{personal}"report":'
        )
        return b"".join([head.encode(), channel.json, b',"launch":', launch, b"}"])

    def roll(self) -> bytes:
        if self._roll[0] != self._barrier.revision:
            self._roll = (self._barrier.revision, to_json(self._view.roll()))
        return self._roll[1]

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _hints(self, rank: int) -> str:
        """Of two neighbours that arrive together, the second to call learns of the first."""
        self._callers.add(rank)
        others, peers = neighbours(rank, self._barrier.size), self._barrier.peers
        nearby = [other for other in others if not peers[other].cause]
        expected = [other for other in others if peers[other].cause and other in self._callers]
        return f'"nearby":{nearby},"expected":{expected},'

    def _channel(self, question: Question) -> _Channel:
        return self._full if 0 in (self._barrier.rank, question.rank) else self._brief

    def _decisive_state(self) -> tuple[object, ...]:
        barrier = self._barrier
        if barrier.decides:
            return barrier.leaving, barrier.latch
        leader = barrier.leader
        return barrier.leaving, barrier.clear, barrier.clear and leader and leader.incarnation

    def _report(self) -> Report:
        report = self._barrier.report()
        return replace(report, progress=self._view.progress) if self._barrier.rank == 0 else report

    def _publish(self, force: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        report = self._report()
        if force or report != self._full.report:
            self._full.publish(report)

    def _launch_json(self, unless: str) -> bytes:
        launch = self._barrier.latch.launch
        if launch is None or launch.digest == unless:
            return b"null"
        if self._launch[0] is not launch:
            self._launch = (launch, to_json(launch))
        return self._launch[1]
