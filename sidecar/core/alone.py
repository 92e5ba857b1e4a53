"""A pod whose peers have no sidecar. It goes by its own looks, and tells nobody."""

from sidecar.core.decider import Decider
from sidecar.messages.observation import Observation


class Alone(Decider):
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
