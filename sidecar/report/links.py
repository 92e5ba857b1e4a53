"""Failures between pods that are both up, and the pod or node that they have in common."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sidecar.messages.states import Cause
from sidecar.messages.status import Problem
from sidecar.text import name, shared_node, who

_MOST_CULPRITS = 3
_ONE_DNS_CACHE = 35.0
_FAULTS_OF_THE_SOURCE = (Cause.DNS_FAILURE, Cause.UNKNOWN)  # these say nothing about the target

_WHY = {
    Cause.MISSING: ("no DNS record", "is a DNS cache holding a miss?"),
    Cause.DNS_FAILURE: ("DNS fails", "is cluster DNS up, and allowed by policy?"),
    Cause.REFUSED: ("refused", "a firewall, or a stale DNS record?"),
    Cause.UNREACHABLE: ("no answer", "a NetworkPolicy, or the node's network?"),
    Cause.NOT_MUSTER: ("not Muster", "is a mesh proxy in the way?"),
    Cause.UNKNOWN: ("still looking", "is DNS slow, or a sidecar short of CPU?"),
    Cause.MTU: ("large packets vanish", "an MTU mismatch? Lower the pod network's MTU to fit"),
    Cause.PREFLIGHT: ("on a port that the kernel chose", ""),
}
_WRONG_POD = ("wrong pod answers", "is a DNS cache holding an old address?")


class Edge(NamedTuple):
    source: int
    target: int
    cause: Cause
    since: float
    detail: str = ""
    hung: bool = False  # the target had been answering, and nothing about it is new


class Blame(NamedTuple):
    ranks: list[int]
    cause: Cause  # what those ranks are shown with
    problem: Problem


def assign_blame(edges: list[Edge], nodes: Mapping[int, str]) -> list[Blame]:
    """Find few culprits that explain every edge. Of two pods, blame the one that cannot reach."""
    blames: list[Blame] = []
    for cause in _FAULTS_OF_THE_SOURCE:
        if own := [edge for edge in edges if edge.cause is cause]:
            ranks = list({edge.source for edge in own})
            blames.append(_blame(ranks, own, shared_node(ranks, nodes)))
    edges = [edge for edge in edges if edge.cause not in _FAULTS_OF_THE_SOURCE]
    while edges and len(blames) < _MOST_CULPRITS:
        sources = Counter(edge.source for edge in edges)
        involved = sources + Counter(edge.target for edge in edges)
        hung = Counter(edge.target for edge in edges if edge.hung)
        pod = max(involved, key=lambda rank: (involved[rank], hung[rank], sources[rank], -rank))
        if involved[pod] < len(edges) and (node := _common_node(edges, nodes)):
            ranks = [rank for rank in involved if nodes.get(rank) == node]
            return [*blames, _blame(ranks, edges, node)]
        blames.append(_blame([pod], [e for e in edges if pod in e[:2]], nodes.get(pod, "")))
        edges = [edge for edge in edges if pod not in edge[:2]]
    if edges:
        starts, ends = {edge.source for edge in edges}, {edge.target for edge in edges}
        blames.append(_blame(list(starts if len(starts) <= len(ends) else ends), edges, ""))
    return blames


def _common_node(edges: list[Edge], nodes: Mapping[int, str]) -> str:
    """A node that is at exactly one end of every edge. The source is tried first."""
    for rank in edges[0][:2]:
        node = nodes.get(rank)
        if node and all(
            (nodes.get(e.source) == node) != (nodes.get(e.target) == node) for e in edges
        ):
            return node
    return ""


def _blame(ranks: list[int], edges: list[Edge], node: str) -> Blame:
    culprits = set(ranks)
    targets = {edge.target for edge in edges if edge.source in culprits}
    sources = {edge.source for edge in edges if edge.source not in culprits}
    named = name(ranks, node=node)
    if not sources:
        what = f"{named} cannot reach {who(targets)}"
    elif not targets:
        what = f"{who(sources)} cannot reach {named}"
    elif sources == targets:
        what = f"{named} and {who(targets)} cannot reach each other"
    else:
        what = f"{named} cannot reach {who(targets)}, nor be reached by {who(sources)}"
    causes = Counter(edge.cause for edge in edges)
    # A link that loses large packets looks merely silent from its other end.
    cause = Cause.MTU if causes[Cause.MTU] else causes.most_common(1)[0][0]
    why, hint = _WHY.get(cause, _WRONG_POD)
    since = min(edge.since for edge in edges)
    why = next((edge.detail for edge in edges if edge.cause is cause and edge.detail), why)
    if len(causes) > 1 and cause is not Cause.MTU:
        why += ", among other errors"
    problem = Problem(Cause.LINK, f"{what} [{why}]", hint, since, settles=True)
    if cause is Cause.MTU:
        problem = Problem(cause, problem.what, hint, since)
    elif cause is Cause.UNREACHABLE and all(edge.hung for edge in edges):
        problem = replace(problem, hint=f"has that pod hung or died? If not, {hint}", settles=False)
    elif cause is Cause.UNREACHABLE:
        early = "a cached DNS record of an earlier pod, or a NetworkPolicy?"
        problem = replace(problem, hint=early, later_hint=hint, later=since + _ONE_DNS_CACHE)
    return Blame(ranks, Cause.LINK if targets else cause, problem)
