"""What a pod asks for of one resource, and the bounds that the input puts on it."""

from dataclasses import dataclass
from fractions import Fraction

from sidecar.manifests.field import Field
from sidecar.manifests.read.group import ReplicaRole
from sidecar.manifests.read.pod import is_init
from sidecar.manifests.read.quantity import amount


@dataclass(frozen=True)
class Budget:
    resource: str
    role: ReplicaRole
    limit_ranges: list[Field]

    def bounds(self, key: str, scope: str = "Container") -> list[Field]:
        """`key` is min, max, default or defaultRequest."""
        items = (item for each in self.limit_ranges for item in each["spec"]["limits"])
        found = (item[key][self.resource] for item in items if item["type"].text() == scope)
        return list(filter(None, found))

    def limit(self, container: Field) -> Fraction:
        """Zero for none. A LimitRange fills in what a container leaves out."""
        stated = [self._stated(container, "limits"), *self.bounds("default"), *self.bounds("max")]
        return next(map(amount, filter(None, stated)), Fraction(0))

    def request(self, container: Field) -> Fraction:
        stated = [self._stated(container, "requests"), self._stated(container, "limits")]
        for key in ("defaultRequest", "default", "max", "min"):
            stated += self.bounds(key)
        return next(map(amount, filter(None, stated)), Fraction(0))

    def total(self, side: str, containers: list[Field]) -> Fraction:
        """As the scheduler counts: the most that runs at any one time."""
        each = self.request if side == "requests" else self.limit
        peak = running = Fraction(0)
        for container in containers:
            if is_init(container) and container["restartPolicy"].text() != "Always":
                peak = max(peak, running + each(container))
            else:
                running += each(container)
        return max(peak, running)

    def pod_level(self, side: str) -> Field:
        return self.role.pod.spec["resources"][side][self.resource]

    def _stated(self, container: Field, side: str) -> Field:
        is_replaced = self.role.resources is not None and container == self.role.pod.trainer
        resources = self.role.resources if is_replaced else None
        return (resources or container["resources"])[side][self.resource]


def bounded(limit_ranges: list[Field]) -> list[str]:
    """CPU, memory, and any other resource that a LimitRange would fill in."""
    items = (item for each in limit_ranges for item in each["spec"]["limits"])
    keys = ("min", "max", "default", "defaultRequest")
    names = (name for item in items for key in keys for name in item[key].mapping())
    return list(dict.fromkeys(["cpu", "memory", *(name for name in names if name != "storage")]))
