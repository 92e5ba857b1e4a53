"""The objects that make pods, including those inside an AppWrapper or a CronJob."""

from collections.abc import Iterator
from dataclasses import dataclass

from sidecar.manifests.field import Field
from sidecar.manifests.read.pod import templates_in

_APP_WRAPPER = ("workload.codeflare.dev", "AppWrapper")
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


@dataclass(frozen=True)
class Workload:
    manifest: Field
    wrapper: Field | None = None

    @property
    def is_scheduled(self) -> bool:
        return api_of(self.manifest) == ("batch", "CronJob")

    @property
    def api(self) -> tuple[str, str]:
        """The API group and kind of what makes the pods."""
        return ("batch", "Job") if self.is_scheduled else api_of(self.manifest)

    @property
    def spec(self) -> Field:
        spec = self.manifest["spec"]
        return spec["jobTemplate"]["spec"] if self.is_scheduled else spec

    @property
    def owners(self) -> list[Field]:
        """Where its annotations may be, outermost first."""
        inner = [self.spec.parent] if self.is_scheduled else []
        return [*([self.wrapper] if self.wrapper else []), self.manifest, *inner]

    @property
    def namespace(self) -> str:
        outer = self.wrapper["metadata"]["namespace"].text() if self.wrapper else ""
        return self.manifest["metadata"]["namespace"].text(outer)

    @property
    def label(self) -> str:
        metadata = self.manifest["metadata"]
        return (metadata["name"].text() or metadata["generateName"].text())[:63].rstrip("-.")

    @property
    def is_queued(self) -> bool:
        """An AppWrapper, like Kueue, has its own deadline for pods to start."""
        return bool(self.wrapper) or any(map(names_a_queue, self.owners + templates_in(self.spec)))

    @property
    def exists(self) -> bool:
        """Whether it was read back from a cluster. At admission it has no resourceVersion yet."""
        return bool(self.manifest["metadata"]["resourceVersion"])


def unwrapped(manifest: Field) -> Iterator[Workload]:
    """The object, or those that it wraps. Not all of them need make pods."""
    if api_of(manifest) != _APP_WRAPPER:
        yield Workload(manifest)
        return
    for component in manifest["spec"]["components"]:
        yield Workload(component["template"].required().as_object(), manifest)


def api_of(manifest: Field) -> tuple[str, str]:
    return manifest["apiVersion"].text().rpartition("/")[0], manifest["kind"].text()


def names_a_queue(owner: Field) -> bool:
    return bool(owner["metadata"]["labels"][_QUEUE_LABEL])
