"""What preflight found, for the whole group: pods with the same flaw share a warning."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from sidecar.core.causes import Cause
from sidecar.core.diagnosis import wording
from sidecar.core.diagnosis.links import Edge, assign_blame
from sidecar.core.leader import Leader
from sidecar.core.messages import Flaw
from sidecar.core.participant import Participant
from sidecar.core.progress import Finding
from sidecar.text import duration, shorten

_PORTS_HINT = "NCCL and gloo use such ports; allow every TCP port within the group"


def warnings(pod: Participant, nodes: Mapping[int, str]) -> list[Finding]:
    """Each is as old as the arrival of the first pod that has it."""
    own_arrival = pod.state.arrived or pod.resumed_at
    sources = [(pod.rank, pod.state.flaws, pod.closed_links, own_arrival)]
    for rank, peer in pod.peers.items():
        report = peer.report
        if report and not peer.cause and (report.flaws or report.closed_links):
            sources.append((rank, report.flaws, report.closed_links, peer.arrived or peer.since))
    flawed: dict[Flaw, dict[int, float]] = defaultdict(dict)
    edges = []
    for rank, flaws, closed, since in sources:
        for flaw in flaws:
            flawed[flaw][rank] = since
        edges += [Edge(rank, other, Cause.PREFLIGHT, since) for other in closed if other < pod.size]
    found = [
        _warning(flaw.check, f"{_name(ranks, nodes)}: {flaw.what}", flaw.hint, min(ranks.values()))
        for flaw, ranks in flawed.items()
    ]
    found += [_warning("ports", b.what, _PORTS_HINT, b.since) for b in assign_blame(edges, nodes)]
    if isinstance(pod, Leader) and (clocks := pod.odd_clocks()):
        apart = duration(max(map(abs, clocks.values())))
        what = f"{_name(clocks, nodes)}: the clock is {apart} off the others'"
        since = min(pod.peers[rank].since if rank else own_arrival for rank in clocks)
        found.append(_warning("clock", what, "is time synchronised on that node?", since))
    if isinstance(pod, Leader) and (commands := pod.uncompared()):
        sides = [f"`{shorten(text, 60)}` on {_name(ranks, {})}" for text, ranks in commands.items()]
        what = f"--agree cannot compare {' with '.join(sides)}"
        ranks = [rank for side in commands.values() for rank in side]
        since = max(pod.peers[rank].since if rank else own_arrival for rank in ranks)
        found.append(_warning("agree", what, "give every rank the same text", since))
    return _varied(found)


def _warning(check: str, what: str, hint: str, since: float) -> Finding:
    return replace(Finding(Cause.PREFLIGHT, what, hint, since), check=check)


def _name(ranks: Collection[int], nodes: Mapping[int, str]) -> str:
    theirs = {nodes.get(rank, "") for rank in ranks}
    return wording.name(list(ranks), "", theirs.pop() if len(theirs) == 1 else "")


def _varied(found: list[Finding]) -> list[Finding]:
    """One of each check first, since only a few are shown."""
    first = {finding.check: finding for finding in reversed(found)}
    return sorted(found, key=lambda finding: first[finding.check] is not finding)
