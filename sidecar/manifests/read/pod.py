"""A pod template as it stands: its trainers, and whatever of Muster is already in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from sidecar.manifests.field import Field
from sidecar.manifests.read.call import SIDECAR, WAIT, Call, call_in
from sidecar.manifests.read.quantity import parse

Gate = Literal["probe", "init", "exec", "none"]

GROUP_LABEL = "muster/group"
SERVICE_LABEL = "muster/service"  # selected by a Service that several groups share

_ACCELERATOR = re.compile(r"/(gpu|mig-.+|tpu|gaudi|neuron|neurondevice|i915|xe|Ascend\w+)$")
_OUR_NAMES = re.compile(r"muster(-wait|-copy|-pull(-[0-9]+)?)?")  # in any release


@dataclass(frozen=True)
class PodTemplate:
    template: Field
    trainer_name: str = ""

    @property
    def spec(self) -> Field:
        return self.template["spec"]

    @property
    def containers(self) -> list[Field]:
        return [*self.spec["initContainers"], *self.spec["containers"].required()]

    @property
    def own_containers(self) -> list[Field]:
        """Those that Muster did not add."""
        return [each for each in self.containers if not (is_init(each) and has_our_name(each))]

    @property
    def trainer(self) -> Field:
        """The container that the pod or its kind names, else the first with an accelerator."""
        containers = self.spec["containers"].required()
        chosen = self.template["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"]
        for name in (chosen.text(), self.trainer_name):
            if name and (container := containers.named(name)):
                return container
        return next(filter(has_accelerator, containers), containers[0])

    @property
    def trainers(self) -> list[Field]:
        """The trainer, and every other container that holds an accelerator."""
        first = self.trainer
        return [first, *(c for c in self.spec["containers"] if c != first and has_accelerator(c))]

    @property
    def accelerators(self) -> int:
        """How many GPUs, TPUs and the like the pod holds."""
        held = (item for each in self.spec["containers"] for item in _amounts(each).items())
        return sum(int(parse(str(count)) or 0) for name, count in held if _ACCELERATOR.search(name))

    @property
    def server(self) -> Call | None:
        return self._call("serve", "run")

    @property
    def waiter(self) -> Call | None:
        return self._call("wait", "run")

    @property
    def gate(self) -> Gate | None:
        """None if Muster is not in the pod."""
        if (server := self.server) is None:
            return None
        if waiter := self.waiter:
            return "init" if is_init(waiter.container) or "--after-init" in waiter.words else "exec"
        return "probe" if asks_ready(server.container["startupProbe"]) else "none"

    @property
    def is_injected(self) -> bool:
        label = self.template["metadata"]["labels"][GROUP_LABEL]
        return bool(label and self.spec["initContainers"].named(SIDECAR))

    def _call(self, *subcommands: str) -> Call | None:
        calls = filter(None, map(call_in, self.containers))
        return next((call for call in calls if call.subcommand in subcommands), None)


def templates_in(place: Field) -> list[Field]:
    """Every pod template in an object of any kind, in the order written."""
    return [
        Field(place.document, (*place.path, *path), place.object_depth)
        for path in _template_paths(place.value)
    ]


def pods_in(place: Field) -> list[PodTemplate]:
    return [PodTemplate(template) for template in templates_in(place)]


def _template_paths(value: Any) -> Iterator[tuple[str | int, ...]]:
    match value:
        case {"spec": {"containers": list()}} | {"podSpec": {"containers": list()}}:
            yield ()
        case dict() | list():
            for step, item in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(item, dict | list):
                    yield from ((step, *path) for path in _template_paths(item))


def has_our_name(container: Field) -> bool:
    return bool(_OUR_NAMES.fullmatch(container["name"].text()))


def has_accelerator(container: Field) -> bool:
    """Any device counts, since their names are each vendor's to choose."""
    extended = (name for name, amount in _amounts(container).items() if str(amount) != "0")
    return any("/" in name for name in extended) or bool(container["resources"]["claims"].value)


def _amounts(container: Field) -> dict[str, Any]:
    return container["resources"]["requests"].mapping() | container["resources"]["limits"].mapping()


def is_init(container: Field) -> bool:
    return container.path[-2] == "initContainers"


def is_wrapped(container: Field) -> bool:
    command = container["command"].texts()
    return command[:1] == [WAIT] and "--" in command


def own_command(container: Field) -> list[str]:
    """The command without the waiter that wraps it."""
    command = container["command"].texts()
    return command[command.index("--") + 1 :] if is_wrapped(container) else command


def asks_ready(probe: Field) -> bool:
    return probe["httpGet"]["path"].text().partition("?")[0] == "/ready"


def port_of(container: Field, port: Field) -> int:
    """A probe's port, which may be a name; 0 if there is none."""
    if not isinstance(port.value, str):
        return port.number(0)
    declared = container["ports"].named(port.value)
    return declared["containerPort"].number(0) if declared else 0


def matches_exit_code(codes: Field, code: int) -> bool:
    """`codes` is the condition of a Job's or a container's rule."""
    is_listed = code in (each.number(0) for each in codes["values"])
    return is_listed == (codes["operator"].text() == "In")


def covering_mount(container: Field, path: str) -> Field | None:
    """The mount that `path` is in."""
    mounts = [
        mount
        for mount in container["volumeMounts"]
        if f"{path}/".startswith(mount["mountPath"].text().rstrip("/") + "/")
    ]
    return max(mounts, key=lambda mount: len(mount["mountPath"].text()), default=None)
