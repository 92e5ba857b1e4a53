"""Every rank's standing, on any pod. A member asks the leader, and only when it is asked itself."""

import asyncio
import time

from sidecar.core.barrier import Barrier
from sidecar.core.messages import Report, Roll
from sidecar.core.view import View
from sidecar.probes.peer import PeerProbe
from sidecar.roster import Endpoint
from sidecar.watch.intervals import Intervals

_PATIENCE = 2.0


class PeerList:
    def __init__(
        self, barrier: Barrier, view: View, leader: Endpoint, intervals: Intervals
    ) -> None:
        self._barrier, self._view, self._leader = barrier, view, leader
        self._keep_for = 2 * intervals.coalesce()
        self._turn = asyncio.Lock()
        self._roll: Roll | None = None
        self._fetched: tuple[Report | None, float] = (None, 0.0)

    async def take(self, now: float) -> tuple[Roll, float]:
        """The roll, and our time `now` on its clock."""
        async with self._turn:
            leader = self._barrier.leader
            report, when = self._fetched
            if leader and (leader != report or time.monotonic() - when > self._keep_for):
                self._roll = await self._fetch()
                self._fetched = (leader, time.monotonic())
        if leader and self._roll and self._roll.incarnation == leader.incarnation:
            return self._roll, now - self._barrier.peers[0].started
        return self._view.roll(), now

    async def _fetch(self) -> Roll | None:
        probe = PeerProbe(self._barrier.role.identity, 0, self._leader)
        try:
            return await probe.roll(self._barrier.peers[0].address, _PATIENCE)
        finally:
            await probe.hang_up()
