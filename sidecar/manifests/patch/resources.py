"""CPU and memory for Muster's containers. The chart's _resources.tpl follows the same rules.

They ask only for what the pod asks for, since a queue may cover nothing else. They have a limit
only where every container has one, as Guaranteed QoS and a quota need: a CPU limit slows a start.
A gate that nobody asked for asks for zero, so that the pod is admitted and fits as it did before.
"""

from fractions import Fraction

from sidecar.manifests.choices import Choices
from sidecar.manifests.field import Field
from sidecar.manifests.read import quantity
from sidecar.manifests.read.budget import Budget, bounded
from sidecar.manifests.read.group import Group, ReplicaRole
from sidecar.manifests.read.pod import SIDECAR, has_our_name
from sidecar.manifests.read.quantity import MI, amount

# The least that the containers which end before the trainer starts are given as a limit.
_BRIEF = {"cpu": Fraction(1, 10), "memory": 32 * MI}


def need(resource: str, watched: int) -> Fraction:
    """What the sidecar needs of a resource.

    `watched` is the group's size if the pod may be the leader, and otherwise 0.
    """
    if resource == "cpu":
        return Fraction(min(250 + 50 * (watched // 128), 1000), 1000)  # it has one thread
    return (96 + watched // 8) * MI


def follow_the_pod(
    group: Group, role: ReplicaRole, limit_ranges: list[Field], choices: Choices
) -> None:
    ours = list(filter(has_our_name, role.pod.spec["initContainers"]))
    for resource in ("cpu", "memory") if group.is_asked else bounded(limit_ranges):
        budget = Budget(resource, role, limit_ranges)
        for container in ours:
            is_sidecar = container["name"].text() == SIDECAR
            watched = group.size if role is group.roles[0] else 0
            usual = need(resource, watched) if is_sidecar else _BRIEF.get(resource, 32 * MI)
            value, is_limit = _following(budget, usual, is_sidecar)
            if not group.is_asked and resource not in choices:
                if value is not None:
                    _ask_for_nothing(container, budget, usual, is_limit)
                continue
            if role.whole_cpus and resource == "cpu":
                value, is_limit = Fraction(1), True
            if is_sidecar and resource in choices:
                _write(container, resource, choices[resource], is_limit=True)
                continue
            requests, limits = (container["resources"][s][resource] for s in ("requests", "limits"))
            present = max(requests, limits, key=amount)
            if amount(present) > max(usual, value or 0, need(resource, 0)):  # the user raised it
                _write(container, resource, present.value, is_limit or bool(limits))
            else:
                spelled = None if value is None else quantity.spell(resource, value)
                _write(container, resource, spelled, is_limit)


def _ask_for_nothing(container: Field, budget: Budget, usual: Fraction, is_limit: bool) -> None:
    """A stated zero satisfies a quota, and keeps a LimitRange from filling in its default."""
    _write(container, budget.resource, "0", is_limit)
    # A limit of zero is no limit, which would get around a maximum.
    if (most := budget.bounds("max")) and "/" not in budget.resource:
        limit = quantity.spell(budget.resource, min([usual, *map(amount, most)]))
        container["resources"]["limits"][budget.resource].set(limit)


def _following(budget: Budget, usual: Fraction, is_sidecar: bool) -> tuple[Fraction | None, bool]:
    """The request, if any, and whether it is the limit too."""
    own = budget.role.pod.own_containers
    largest = max(map(budget.request, own))
    is_limit = all(map(budget.limit, own))
    least = max(map(amount, budget.bounds("min")), default=Fraction(0))
    if budget.pod_level("requests") or budget.pod_level("limits"):
        # The containers share that, unless a LimitRange would fill in amounts for them.
        if not any(map(budget.bounds, ("min", "max", "default", "defaultRequest"))):
            return None, False
        if not budget.bounds("default") and not budget.bounds("max"):
            return least, False
    elif not largest and not is_limit:
        return None, False
    # Copy the trainer's amount, because any LimitRange that we cannot see must allow that.
    like_the_pod = min(largest, usual if is_sidecar else need(budget.resource, 0))
    value = max(like_the_pod, usual if is_limit else least, least)
    return min([value, *map(amount, budget.bounds("max"))]), is_limit


def _write(container: Field, resource: str, value: object, is_limit: bool) -> None:
    resources = container["resources"]
    for side, is_wanted in (("requests", True), ("limits", is_limit)):
        if is_wanted and value is not None:
            resources[side][resource].set(value)
        else:
            resources[side][resource].remove()
            if not resources[side].value:
                resources[side].remove()
    if not resources.value:
        resources.remove()
