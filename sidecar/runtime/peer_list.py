"""Every rank's status, on any pod. A member asks the leader, but only when it is asked itself."""

import asyncio

from sidecar.core.member import Member
from sidecar.core.participant import Participant
from sidecar.messages.wire import Report
from sidecar.report.view import Snapshot, View
from sidecar.runtime.machine import Machine
from sidecar.runtime.watch.intervals import TABLE_PATIENCE, Intervals

_WHILE_LEAVING = 0.5


class PeerList:
    def __init__(
        self, pod: Participant, view: View, machine: Machine, intervals: Intervals
    ) -> None:
        self._pod, self._view, self._machine = pod, view, machine
        self._keep_for = 2 * intervals.coalesce()
        self._turn = asyncio.Lock()
        self._fetched: tuple[Report | None, float] = (None, 0.0)

    async def take(self) -> Snapshot:
        pod, now = self._pod, self._machine.now
        async with self._turn:
            leader = pod.leader if isinstance(pod, Member) else None
            report, when = self._fetched
            is_due = leader != report or now() - when > self._keep_for
            if leader and is_due:
                patience = _WHILE_LEAVING if pod.leaving else TABLE_PATIENCE
                probe = self._machine.asker(0)
                try:
                    table = await probe.rank_table(pod.peers[0].address, patience)
                finally:
                    await probe.hang_up()
                self._view.table_fetched(table, now())
                self._fetched = (leader, now())
        return self._view.with_ranks(now())
