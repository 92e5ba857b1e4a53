"""Every rank's status and stack. A member asks the leader, but only when it is asked itself."""

import asyncio

from sidecar.messages.stalls import Stacks
from sidecar.messages.wire import Report
from sidecar.report.view import Snapshot
from sidecar.runtime.driver import Driver
from sidecar.runtime.intervals import TABLE_PATIENCE

_WHILE_LEAVING, _STACKS_POLL = 0.5, 0.1


class PeerList:
    def __init__(self, driver: Driver) -> None:
        self._pod, self._view, self._machine = driver.participant, driver.view, driver.machine
        self._wake_core, self._keep_for = driver.wake_core, 2 * driver.intervals.coalesce()
        self._turn = asyncio.Lock()
        self._fetched: tuple[Report | None, float] = (None, 0.0)

    async def take(self) -> Snapshot:
        pod, now = self._pod, self._machine.now
        async with self._turn:
            leader = pod.leader
            report, when = self._fetched
            is_due = leader != report or now() - when > self._keep_for
            if leader and is_due:
                patience = _WHILE_LEAVING if pod.leaving else TABLE_PATIENCE
                table = await self._machine.asker(0).rank_table(pod.peers[0].address, patience)
                self._view.table_fetched(table, now())
                self._fetched = (leader, now())
        return self._view.with_ranks(now())

    async def stacks(self) -> Stacks | None:
        """Where every rank is now. None if the pod that asks them does not answer."""
        pod, now = self._pod, self._machine.now
        asker, deadline = pod.history.lowest_running, now() + 6 + pod.size / 200
        if not pod.state.launch or asker > pod.rank:
            return None
        if asker < pod.rank:
            peer, addresses = pod.peers.get(asker), pod.state.launch.addresses.split(",")
            address = peer.address if peer else addresses[asker]
            return await self._machine.asker(asker).stacks(address, deadline - now())
        asked = pod.inquiry.request_stacks(now())
        self._wake_core()
        while now() < deadline:
            if pod.inquiry.stacks and pod.inquiry.stacks.at >= asked:
                return pod.inquiry.stacks
            await asyncio.sleep(_STACKS_POLL)
        return None
