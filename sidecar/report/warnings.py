"""What preflight found, for the whole group. Pods with the same flaw share a warning."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from sidecar.messages.facts import Facts, Leading
from sidecar.messages.states import Cause
from sidecar.messages.status import Problem
from sidecar.messages.wire import Flaw
from sidecar.report.links import Edge, assign_blame
from sidecar.text import duration, shorten, subject, who

_PORTS_HINT = "NCCL and gloo use such ports; allow every TCP port within the group"


class Warned(NamedTuple):
    ranks: Collection[int]
    problem: Problem
    note: str  # for each of those ranks


def warnings(pod: Facts, nodes: Mapping[int, str]) -> list[Warned]:
    sources = [(pod.rank, pod.state.flaws, pod.closed_links, pod.onsets)]
    for rank, peer in pod.peers.items():
        report = peer.report
        if report and not peer.cause and (report.flaws or report.closed_links):
            sources.append((rank, report.flaws, report.closed_links, peer.onsets))
    flawed: dict[Flaw, dict[int, float]] = defaultdict(dict)
    edges = []
    for rank, flaws, closed, onsets in sources:
        for flaw in flaws:
            flawed[flaw][rank] = onsets.of(flaw)
        edges += [Edge(rank, to, Cause.PREFLIGHT, onsets.of(to)) for to in closed if to < pod.size]
    found = [_shared(flaw, ranks, min(ranks.values()), nodes) for flaw, ranks in flawed.items()]
    for blamed, _, link in assign_blame(edges, nodes):
        problem = _warning("ports", link.what, _PORTS_HINT, link.since)
        found.append(Warned(blamed, problem, link.what))
    if pod.leading:
        found += _of_the_whole_group(pod, pod.leading, nodes)
    # Only a few are shown, so one of each check comes first.
    first = {warned.problem.check: warned for warned in reversed(found)}
    return sorted(found, key=lambda warned: first[warned.problem.check] is not warned)


def _of_the_whole_group(pod: Facts, leading: Leading, nodes: Mapping[int, str]) -> Iterator[Warned]:
    def found_at(rank: int) -> float:
        return pod.peers[rank].since if rank else pod.resumed_at

    if clocks := leading.odd_clocks:
        offsets = {duration(abs(offset)) for offset in clocks.values()}
        apart = "up to " * (len(offsets) > 1) + duration(max(map(abs, clocks.values())))
        what, hint = f"the clock is {apart} off the others'", "is time synchronised on that node?"
        yield _shared(Flaw("clock", what, hint), clocks, min(map(found_at, clocks)), nodes)
    if commands := leading.uncompared:
        sides = [f"`{shorten(text, 60)}` on {who(ranks)}" for text, ranks in commands.items()]
        what = f"--agree cannot compare {' with '.join(sides)}"
        since = max(found_at(rank) for side in commands.values() for rank in side)
        problem = _warning("agree", what, "give every rank the same text", since)
        yield Warned(min(commands.values(), key=len), problem, what)


def _shared(flaw: Flaw, ranks: Collection[int], since: float, nodes: Mapping[int, str]) -> Warned:
    what = f"{subject(ranks, nodes)}: {flaw.what}"
    return Warned(ranks, _warning(flaw.check, what, flaw.hint, since), flaw.what)


def _warning(check: str, what: str, hint: str, since: float) -> Problem:
    return Problem(Cause.PREFLIGHT, what, hint, since, check=check)
