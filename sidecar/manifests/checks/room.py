"""Whether Muster's containers fit where the pods fitted without them."""

from collections.abc import Iterator
from fractions import Fraction

from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Reason
from sidecar.manifests.read.budget import Budget
from sidecar.manifests.read.group import Group
from sidecar.manifests.read.neighbours import Neighbours
from sidecar.manifests.read.quantity import MI, amount, spell

_LEAST_MEMORY = 72 * MI  # a sidecar uses about 57, and its probe the rest


def check(neighbours: Neighbours, group: Group) -> Iterator[Finding]:
    namespace = group.workload.namespace
    limit_ranges = neighbours.all("LimitRange", namespace)
    quotas = [
        each["spec"]["hard"]
        for each in neighbours.all("ResourceQuota", namespace)
        if not each["spec"]["scopes"] and not each["spec"]["scopeSelector"]
    ]
    for resource in ("cpu", "memory"):
        budgets = [Budget(resource, role, limit_ranges) for role in group.roles]
        for budget in budgets:
            yield from _check_pod(budget)
        bounds = [
            (hard[key], "requests") for hard in quotas for key in (resource, f"requests.{resource}")
        ]
        bounds += [(hard[f"limits.{resource}"], "limits") for hard in quotas]
        bounds += [(each, "requests") for each in _queue_quota(neighbours, group, resource)]
        for bound, side in bounds:
            if bound:
                totals = [_totals(budget, side, budget.role.count) for budget in budgets]
                yield from _check_bound(bound, resource, *map(sum, zip(*totals, strict=True)))


def _check_pod(budget: Budget) -> Iterator[Finding]:
    for bound in budget.bounds("max", "Pod"):
        yield from _check_bound(bound, budget.resource, *_totals(budget, "limits", 1))
    if bound := budget.pod_level("requests") or budget.pod_level("limits"):
        pod = budget.role.pod
        totals = (budget.total("requests", each) for each in (pod.own_containers, pod.containers))
        yield from _check_bound(bound, budget.resource, *totals)
    server = budget.role.pod.server
    limit = budget.limit(server.container) if server and budget.resource == "memory" else 0
    if server and 0 < limit < _LEAST_MEMORY:
        where = next(iter(budget.bounds("max")), server.container["resources"])
        problem = f"the sidecar would run out of memory in {spell('memory', Fraction(limit))}"
        yield Finding(where, problem, "allow it 96Mi", Reason.NO_ROOM)


def _totals(budget: Budget, side: str, count: int) -> tuple[Fraction, Fraction]:
    """Without Muster, and with it."""
    pod, shared = budget.role.pod, amount(budget.pod_level(side))
    without, gated = (shared or budget.total(side, c) for c in (pod.own_containers, pod.containers))
    return without * count, gated * count


def _check_bound(
    bound: Field, resource: str, without: Fraction | int, gated: Fraction | int
) -> Iterator[Finding]:
    if gated > amount(bound) and gated > without:
        problem = f"with the sidecar, {spell(resource, Fraction(gated))} would be needed"
        yield Finding(bound, problem, f"raise it, or lower muster/{resource}", Reason.NO_ROOM)


def _queue_quota(neighbours: Neighbours, group: Group, resource: str) -> list[Field]:
    """The largest that a flavor has, if the workload's ClusterQueue is here and cannot borrow."""
    workload = group.workload
    for owner in workload.owners:
        name = owner["metadata"]["labels"]["kueue.x-k8s.io/queue-name"].text()
        local = neighbours.named("LocalQueue", workload.namespace, name)
        queue = local and neighbours.named("ClusterQueue", "", local["spec"]["clusterQueue"].text())
        if queue and not queue["spec"]["cohort"] and not queue["spec"]["cohortName"]:
            flavors = (f for each in queue["spec"]["resourceGroups"] for f in each["flavors"])
            found = filter(None, (flavor["resources"].named(resource) for flavor in flavors))
            return sorted((each["nominalQuota"] for each in found), key=amount)[-1:]
    return []
