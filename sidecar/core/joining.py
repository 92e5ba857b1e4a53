"""When a pod joins a running group that is not whole. This never happens under --restarts.

A rank that has finished, or that was scaled away, never comes back. Without Muster the new pod
would start at once, and the others are running already, so holding it for long helps nobody.
"""

from collections.abc import Mapping

from sidecar.messages.facts import Peer
from sidecar.messages.observation import digest
from sidecar.messages.pod_options import PodOptions
from sidecar.messages.wire import History, Launch

PATIENCE = 60.0
_TO_LOOK_ROUND = 1.0  # The group may turn out to be whole, and then the leader releases this pod.
_USUAL_PORT = 29500


def patience(options: PodOptions, history: History) -> float | None:
    """How long to wait for the absent ranks. None means until they come."""
    if options.restarts is not None or options.leader_first:
        return None
    ended = int(history.goodbyes.finished, 16) | int(history.goodbyes.ended, 16)
    if ended & ~(1 << options.identity.rank):
        return _TO_LOOK_ROUND
    return None if options.requirements or options.checks or options.strict else PATIENCE


def launch(options: PodOptions, peers: Mapping[int, Peer]) -> Launch:
    """The addresses that this pod has verified, and the port that the others were given."""
    present = {rank: peer for rank, peer in peers.items() if not peer.cause}
    listed = ",".join(
        present[r].address if r in present else "" for r in range(options.identity.size)
    )
    ports = (peer.report.master_port for peer in present.values() if peer.report)
    port = next(filter(None, ports), options.master_port or _USUAL_PORT)
    return Launch(digest(f"{port},{listed}"), listed, port)
