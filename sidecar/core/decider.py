"""A pod that decides on a release itself: the leader, or a pod whose peers have no sidecar."""

import heapq
from dataclasses import replace

from sidecar.core import history as rules
from sidecar.core.participant import Participant
from sidecar.messages.observation import Observation, digest
from sidecar.messages.pod_options import PodOptions
from sidecar.messages.status import Arrival
from sidecar.messages.stored import PodState
from sidecar.messages.wire import History, Launch, Lost


class Decider(Participant):
    def __init__(self, options: PodOptions, state: PodState, now: float) -> None:
        super().__init__(options, state, now)
        self._master_port = state.launch.master_port if state.launch else options.master_port
        self.wants_port = False  # The release is waiting only for a call to `give_port`.

    def give_port(self, port: int, now: float) -> None:
        self._master_port, self.wants_port = port, False
        self.changed(now)

    def _launch(self, addresses: list[str]) -> Launch | None:
        if self._master_port is None:
            self.wants_port = True
            return None
        listed = ",".join(addresses)
        return Launch(digest(f"{self._master_port},{listed}"), listed, self._master_port)

    def _next_round(self, now: float) -> History:
        return rules.next_round(self.history, self.options.epoch + now, self.supervised)

    def _first_round(self, now: float) -> History:
        """A new history. If these pods ran an earlier job, only its round number is continued."""
        fresh = History(round=self.history.round + 1, began=self.options.epoch + now)
        since = self.state.waiting_since  # It is 0 unless these pods have run before.
        since = since or min([0.0, *(peer.started for peer in self.peers.values() if peer.report)])
        run_began, lost = max(self.options.epoch + since, 0.0), Lost(start=min(now - since, 1e9))
        return replace(fresh, last_arrival=self._last_arrival(), run_began=run_began, lost=lost)

    def _last_arrival(self) -> Arrival | None:
        times = {rank: peer.arrived for rank, peer in self.peers.items()}
        times.setdefault(self.rank, self.state.arrived)
        known = [(time, rank) for rank, time in times.items() if time is not None]
        if len(known) < max(2, len(times)):
            return None
        (last, rank), (before, _) = heapq.nlargest(2, known)
        report = self.peers[rank].report if rank != self.rank else None
        node = self.options.node if rank == self.rank else report.node if report else ""
        return Arrival(rank, round(min(last - before, 1e9), 3), node)


class Alone(Decider):
    """Its peers have no sidecar, so it goes by its own looks, and tells nobody."""

    def observe(self, rank: int, seen: Observation, now: float) -> None:
        # Until the release, a peer that was found stays found, so one bad DNS answer costs nothing.
        if self.released or self.peers[rank].cause:
            super().observe(rank, seen, now)

    def _decide(self, now: float) -> None:
        if not self.is_unblocked:
            return
        addresses = [self.peers[r].address if r in self.peers else "" for r in range(self.size)]
        launch = self._launch(addresses)
        if launch and (launch != self.state.launch or self.history.has_failed):
            self._remember(self._next_round(now) if self.released else self._first_round(now))
            self._release(launch, self.state.incarnation, now)
