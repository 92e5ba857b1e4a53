"""The other objects of the input, indexed so that a workload's cost does not grow with them."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sidecar.manifests.field import Field
from sidecar.manifests.read.pod import PodTemplate, own_command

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
_CLUSTER_WIDE = ("CustomResourceDefinition", "ClusterQueue")
_ANYWHERE = None


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The objects that can be seen from one namespace. Every namespace shares one index."""

    namespace: str = ""
    _index: dict[Hashable, list[Field]] = field(default_factory=lambda: defaultdict(list))

    def add(self, manifest: Field, wrapper: Field | None = None) -> None:
        if api_of(manifest) not in _KINDS:
            return
        kind = manifest["kind"].text()
        keys: list[Hashable] = ["all", ("name", manifest["metadata"]["name"].text())]
        if kind == "TrainJob":
            keys.append(("runtime", manifest["spec"]["runtimeRef"]["name"].text()))
        elif kind in ("Service", "NetworkPolicy"):
            spec = manifest["spec"]
            wanted = spec["selector"] if kind == "Service" else spec["podSelector"]["matchLabels"]
            # One label is enough to find it, and the rarest keeps the lists short.
            labels: list[Hashable] = [("label", k, str(v)) for k, v in wanted.mapping().items()]
            keys.append(min(labels, key=lambda k: len(self._index[kind, None, k]), default="any"))
        for key in keys:
            for namespace in (_ANYWHERE, namespace_of(manifest, wrapper)):
                self._index[kind, namespace, key].append(manifest)

    def all(self, kind: str, key: Hashable = "all") -> list[Field]:
        """An object with no namespace counts too, because `kubectl -n` may put it in this one."""
        is_local = self.namespace and kind not in _CLUSTER_WIDE
        places = (self.namespace, "") if is_local else (_ANYWHERE,)
        return [each for place in places for each in self._index.get((kind, place, key), [])]

    def named(self, kind: str, name: str) -> Field | None:
        certain = self._index.get((kind, self.namespace, ("name", name)))
        return next(iter(certain or self.all(kind, ("name", name))), None)

    def users_of(self, runtime: str) -> list[Field]:
        return self.all("TrainJob", ("runtime", runtime))

    def services_selecting(self, labels: Mapping[str, Any]) -> list[Field]:
        return [each for each in self._by_label("Service", labels) if selects(each, labels)]

    def policies_selecting(self, labels: Mapping[str, Any]) -> list[Field]:
        found = self._by_label("NetworkPolicy", labels) + self.all("NetworkPolicy", "any")
        return [each for each in found if matches(each["spec"]["podSelector"], labels)]

    def instructions(self, pod: PodTemplate, container: Field | None = None) -> str:
        """A container's command and variables, with the scripts that it mounts from the input."""
        container = container or pod.trainer
        parts = [" ".join([*own_command(container), *container["args"].texts()])]
        for entry in container["env"]:
            path = entry["valueFrom"]["fieldRef"]["fieldPath"].text()
            parts.append(f"{entry['name'].text()}={entry['value'].value or ''}{path}")
        for mount in container["volumeMounts"]:
            volume = pod.spec["volumes"].named(mount["name"].text())
            name = volume["configMap"]["name"].text() if volume else ""
            if name and (scripts := self.named("ConfigMap", name)):
                parts += map(str, scripts["data"].mapping().values())
        return "\n".join(parts)

    def _by_label(self, kind: str, labels: Mapping[str, Any]) -> list[Field]:
        return [each for k, v in labels.items() for each in self.all(kind, ("label", k, str(v)))]


def api_of(manifest: Field) -> tuple[str, str]:
    return manifest["apiVersion"].text().rpartition("/")[0], manifest["kind"].text()


def namespace_of(manifest: Field, wrapper: Field | None) -> str:
    outer = wrapper["metadata"]["namespace"].text() if wrapper else ""
    return manifest["metadata"]["namespace"].text(outer)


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
