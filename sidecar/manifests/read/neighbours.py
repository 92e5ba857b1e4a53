"""The other objects of the input, indexed so that a workload's cost does not grow with them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from sidecar.manifests.field import Field
from sidecar.manifests.read.pod import PodTemplate, own_command
from sidecar.manifests.read.workload import Workload, unwrapped

_KINDS = {
    ("", "Service"),
    ("", "ConfigMap"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("", "LimitRange"),
    ("", "ResourceQuota"),
    ("networking.k8s.io", "NetworkPolicy"),
    ("kueue.x-k8s.io", "LocalQueue"),
    ("kueue.x-k8s.io", "ClusterQueue"),
    ("trainer.kubeflow.org", "TrainJob"),
}
_ANYWHERE = None


class Neighbours:
    def __init__(self, objects: Iterable[Field]) -> None:
        self._index: dict[Hashable, list[Field]] = defaultdict(list)
        for manifest in objects:
            for each in unwrapped(manifest):
                self.add(each)

    def add(self, neighbour: Workload) -> None:
        if neighbour.api not in _KINDS:
            return
        manifest, kind = neighbour.manifest, neighbour.api[1]
        keys: list[Hashable] = ["all", ("name", manifest["metadata"]["name"].text())]
        if kind == "TrainJob":
            keys.append(("runtime", manifest["spec"]["runtimeRef"]["name"].text()))
        elif kind in ("Service", "NetworkPolicy"):
            spec = manifest["spec"]
            wanted = spec["selector"] if kind == "Service" else spec["podSelector"]["matchLabels"]
            # Index it by its rarest label. One label is enough to find it, and the lists stay
            # short.
            labels: list[Hashable] = [("label", k, str(v)) for k, v in wanted.mapping().items()]
            keys.append(min(labels, key=lambda k: len(self._index[kind, None, k]), default="any"))
        for key in keys:
            for namespace in (_ANYWHERE, neighbour.namespace):
                self._index[kind, namespace, key].append(manifest)

    def all(self, kind: str, namespace: str) -> list[Field]:
        return list(self._find(kind, namespace, "all"))

    def named(self, kind: str, namespace: str, name: str) -> Field | None:
        key = ("name", name)
        certain = self._index.get((kind, namespace, key), [])
        return next(chain(certain, self._find(kind, namespace, key)), None)

    def users_of(self, runtime: Workload) -> list[Field]:
        return list(self._find("TrainJob", runtime.namespace, ("runtime", runtime.label)))

    def services_selecting(self, namespace: str, labels: Mapping[str, Any]) -> Iterator[Field]:
        return (s for s in self._candidates("Service", namespace, labels) if selects(s, labels))

    def policies_selecting(self, namespace: str, labels: Mapping[str, Any]) -> list[Field]:
        by_label = self._candidates("NetworkPolicy", namespace, labels)
        found = chain(by_label, self._find("NetworkPolicy", namespace, "any"))
        return [each for each in found if matches(each["spec"]["podSelector"], labels)]

    def instructions(
        self, workload: Workload, pod: PodTemplate, container: Field | None = None
    ) -> str:
        """A container's command and variables, with the scripts that it mounts from the input."""
        container = container or pod.trainer
        parts = [" ".join([*own_command(container), *container["args"].texts()])]
        for entry in container["env"]:
            path = entry["valueFrom"]["fieldRef"]["fieldPath"].text()
            parts.append(f"{entry['name'].text()}={entry['value'].value or ''}{path}")
        for mount in container["volumeMounts"]:
            volume = pod.spec["volumes"].named(mount["name"].text())
            name = volume["configMap"]["name"].text() if volume else ""
            if name and (scripts := self.named("ConfigMap", workload.namespace, name)):
                parts += map(str, scripts["data"].mapping().values())
        return "\n".join(parts)

    def _candidates(self, kind: str, namespace: str, labels: Mapping[str, Any]) -> Iterator[Field]:
        for key, value in labels.items():
            yield from self._find(kind, namespace, ("label", key, str(value)))

    def _find(self, kind: str, namespace: str, key: Hashable) -> Iterator[Field]:
        """The objects in that namespace, and those with no namespace, which `kubectl -n` may put
        there.
        """
        for place in (namespace, "") if namespace else (_ANYWHERE,):
            yield from self._index.get((kind, place, key), [])


def selects(service: Field, labels: Mapping[str, Any]) -> bool:
    selector = service["spec"]["selector"].mapping()
    return bool(selector) and all(labels.get(key) == value for key, value in selector.items())


def matches(selector: Field, labels: Mapping[str, Any]) -> bool:
    """A label selector. An empty one matches everything."""
    for expression in selector["matchExpressions"]:
        key, operator = expression["key"].text(), expression["operator"].text()
        by_value = operator in ("In", "NotIn")
        found = labels.get(key) in expression["values"].texts() if by_value else key in labels
        if found != (operator in ("In", "Exists")):
            return False
    return all(labels.get(key) == value for key, value in selector["matchLabels"].mapping().items())
