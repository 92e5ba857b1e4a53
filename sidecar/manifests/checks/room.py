"""Whether Muster's containers fit where the pods fitted without them."""

from collections.abc import Iterator
from fractions import Fraction

from sidecar.manifests.evidence import HOW_TO_ASK, is_part_of_a_tpu_slice
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding, Reason
from sidecar.manifests.read.budget import Budget, bounded
from sidecar.manifests.read.group import Group, ReplicaRole
from sidecar.manifests.read.pod import has_our_name
from sidecar.manifests.read.quantity import MI, amount, spell

_LEAST_MEMORY = 72 * MI  # a sidecar uses about 57, and its hooks the rest


def check(group: Group) -> Iterator[Finding]:
    limit_ranges = group.neighbours.all("LimitRange")
    all_quotas = group.neighbours.all("ResourceQuota")
    if not group.is_asked:
        yield from _check_host_port(group)
    for role in group.roles:
        yield from _check_whole_cpus(role)
        if not group.is_asked:
            yield from _check_unchanged(role, limit_ranges, all_quotas)
    specs = (each["spec"] for each in all_quotas)
    quotas = [spec["hard"] for spec in specs if not spec["scopes"] and not spec["scopeSelector"]]
    for resource in ("cpu", "memory"):
        budgets = [Budget(resource, role, limit_ranges) for role in group.roles]
        for budget in budgets:
            yield from _check_pod(budget)
        bounds = [
            (hard[key], "requests") for hard in quotas for key in (resource, f"requests.{resource}")
        ]
        bounds += [(hard[f"limits.{resource}"], "limits") for hard in quotas]
        bounds += [(each, "requests") for each in _queue_quota(group, resource)]
        for bound, side in bounds:
            if bound:
                totals = [_totals(budget, side, budget.role.count) for budget in budgets]
                yield from _check_bound(bound, resource, *map(sum, zip(*totals, strict=True)))


def _check_host_port(group: Group) -> Iterator[Finding]:
    """The sidecar's port keeps the pods on different nodes, so something else must already."""
    pods = [pod for pod in group.pods if pod.spec["hostNetwork"].flag()]
    declared = ([port for each in pod.spec["containers"] for port in each["ports"]] for pod in pods)
    ports = [{port["containerPort"].number(0) for port in each} for each in declared]
    # Kubeflow's operator gives every pod the same port.
    is_apart = group.named_only_when_ready or all(map(is_part_of_a_tpu_slice, pods))
    if not is_apart and not set.intersection(*ports):
        problem = "the sidecar's port would keep these pods from sharing a node"
        yield Finding(pods[0].spec["hostNetwork"], problem, HOW_TO_ASK, Reason.NO_ROOM)


def _check_whole_cpus(role: ReplicaRole) -> Iterator[Finding]:
    requests = (Budget("cpu", role, []).request(each) for each in _ours(role))
    if role.whole_cpus and any(not each or each.denominator > 1 for each in requests):
        problem = "Volcano then requires whole CPUs in every container, also in the sidecar"
        yield Finding(role.whole_cpus, problem, 'set muster/cpu to "1"', Reason.NO_ROOM)


def _check_unchanged(
    role: ReplicaRole, limit_ranges: list[Field], quotas: list[Field]
) -> Iterator[Finding]:
    """A gate that nobody asked for must leave the pod's admission and its class as they were."""
    pod = role.pod
    if not limit_ranges and not pod.trainer["resources"]:
        return  # nothing can change, and a large JobSet is spared the work
    budgets = [Budget(resource, role, limit_ranges) for resource in bounded(limit_ranges)]

    def is_guaranteed(containers: list[Field]) -> bool:
        return all(0 < b.limit(c) == b.request(c) for b in budgets[:2] for c in containers)

    def no_room(where: Field, problem: str) -> Finding:
        return Finding(where, problem, HOW_TO_ASK, Reason.NO_ROOM)

    keeps_class = is_guaranteed(pod.own_containers) == is_guaranteed(pod.containers)
    if not keeps_class and not pod.spec["resources"]:
        problem = "a sidecar would either make this Guaranteed pod larger or cost it that class"
        yield no_room(pod.trainer["resources"], problem)
    for budget in budgets:
        least = min(map(budget.request, _ours(role)), default=Fraction(0))
        minimums = [each for each in budget.bounds("min") if amount(each) > least]
        for bound in minimums + ([] if least else budget.bounds("maxLimitRequestRatio")):
            yield no_room(bound, "it would make the pod ask for more with a sidecar")
        without, gated = _totals(budget, "limits", 1)
        counted = [each["spec"]["hard"][f"limits.{budget.resource}"] for each in quotas]
        counted += budget.bounds("maxLimitRequestRatio", "Pod")
        for bound in filter(None, counted if gated > without else ()):
            yield no_room(bound, "a sidecar would need a limit, which counts against this")


def _ours(role: ReplicaRole) -> list[Field]:
    return list(filter(has_our_name, role.pod.spec["initContainers"]))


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


def _queue_quota(group: Group, resource: str) -> list[Field]:
    """The largest that a flavor has, if the workload's ClusterQueue is here and cannot borrow."""
    workload = group.workload
    for owner in workload.owners:
        name = owner["metadata"]["labels"]["kueue.x-k8s.io/queue-name"].text()
        local = workload.neighbours.named("LocalQueue", name)
        queue = local and group.neighbours.named(
            "ClusterQueue", local["spec"]["clusterQueue"].text()
        )
        if queue and not queue["spec"]["cohort"] and not queue["spec"]["cohortName"]:
            flavors = (f for each in queue["spec"]["resourceGroups"] for f in each["flavors"])
            found = filter(None, (flavor["resources"].named(resource) for flavor in flavors))
            return sorted((each["nominalQuota"] for each in found), key=amount)[-1:]
    return []
