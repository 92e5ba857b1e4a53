"""A pod template as it stands: its trainers, and whatever of Muster is already in it."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from sidecar.config.options import OPTIONS
from sidecar.manifests.field import Field
from sidecar.manifests.read import downward
from sidecar.manifests.read.quantity import parse
from sidecar.roster import DEFAULT_PORT

SIDECAR = "muster"
WAITER = "muster-wait"
STATE_DIR = "/run/muster"
WAIT = f"{STATE_DIR}/wait"  # starts the wait client on the Python that the sidecar provides

_SPELLINGS = [(option, option.flag, option.variable) for option in OPTIONS.values()]
Gate = Literal["probe", "init", "exec", "none"]

GROUP_LABEL = "muster/group"
SERVICE_LABEL = "muster/service"  # selected by a Service that several groups share

_ACCELERATOR = re.compile(r"/(gpu|mig-.+|tpu|gaudi|neuron|neurondevice|i915|xe|Ascend\w+)$")
_OUR_NAMES = re.compile(r"muster(-wait|-copy|-pull(-[0-9]+)?)?")  # in any release


class Given(NamedTuple):
    where: Field
    value: str | None  # None if only the cluster knows it


@dataclass(frozen=True)
class Call:
    """A container that runs Muster, and its options as far as the manifest tells."""

    container: Field
    subcommand: str
    words: list[str]  # after the subcommand, up to any `--`

    def values(self, flag: str) -> list[str]:
        """What each use of `flag` is followed by."""
        found = []
        for word, following in zip(self.words, [*self.words[1:], ""], strict=False):
            name, equals, value = word.partition("=")
            if name == flag:
                found.append(value if equals else following)
        return found

    def options(self, examples: Mapping[str, str]) -> dict[str, Given]:
        """By name: each flag, else its variable. Repeats are one a line, and a switch is "true"."""
        variables = _variables(self.container, examples) if examples else self._plain_variables
        known = {name: each.value for name, each in variables.items()}
        where = self.container["args"] or self.container["command"]
        flags = {word.partition("=")[0] for word in self.words}
        found = {}
        for option, flag, variable_name in _SPELLINGS:
            if not option.metavar and flag in self.words:
                found[option.name] = Given(where, "true")
            elif flag in flags and (given := self.values(flag)):
                value = downward.expand("\n".join(given) if option.repeats else given[-1], known)
                found[option.name] = Given(where, None if value is None or "$" in value else value)
            elif (variable := variables.get(variable_name)) and variable.value != "":
                found[option.name] = variable
        return found

    def is_switched_on(self, name: str) -> bool:
        given = self.options({}).get(name)
        return bool(given and (given.value or "").lower() in ("1", "true", "t", "yes", "y", "on"))

    @property
    def port(self) -> int:
        listen = self.options({}).get("listen")
        return port_in(listen.value or "") if listen else DEFAULT_PORT

    @property
    def environ(self) -> dict[str, str]:
        variables = self._plain_variables
        return {name: each.value for name, each in variables.items() if each.value is not None}

    @cached_property
    def _plain_variables(self) -> dict[str, Given]:
        """As they were when first asked for. After an edit, read the call again."""
        return _variables(self.container, {})


def port_in(listen: str) -> int:
    found = re.search(r"(?:^|:)([0-9]{1,5})$", listen)
    return int(found[1]) if found else DEFAULT_PORT


def call_in(container: Field) -> Call | None:
    words = words_of(container)
    if words[:1] == ["cp"]:
        return None
    name, image = container["name"].text(), container["image"].text()
    is_ours = name in (SIDECAR, WAITER) or re.search(r"(^|/)muster([-_:@][^/]*)?$", image)
    if is_ours and not container["command"]:
        words = ["muster", *(words or (["serve"] if image else []))]
    elif not any("muster" in word for word in words):
        return None
    elif len(words) > 2 and words[0].endswith("sh") and words[1].endswith("c"):
        words = _split(words[2])
    for index, word in enumerate(words):
        program = word.rpartition("/")[2]
        if program not in ("muster", "muster-wait.py") and word != WAIT:
            continue
        rest = ["wait"] * (program != "muster") + words[index + 1 :]
        if rest[:1] in (["serve"], ["wait"], ["run"]):
            return Call(container, rest[0], rest[1 : [*rest, "--"].index("--")])
    return None


def words_of(container: Field) -> list[str]:
    present = container.mapping()
    return [
        word for key in ("command", "args") if key in present for word in container[key].texts()
    ]


def _split(script: str) -> list[str]:
    try:
        return shlex.split(script.replace("\\\n", ""), comments=True)
    except ValueError:
        return []


def _variables(container: Field, examples: Mapping[str, str]) -> dict[str, Given]:
    by_path = {downward.FIELD_PATHS[name]: value for name, value in examples.items()}
    variables: dict[str, Given] = {}
    known: dict[str, str | None] = {}
    for entry in container["env"]:
        if entry.mapping().get("valueFrom") is not None:
            path = entry["valueFrom"]["fieldRef"]["fieldPath"].text() if by_path else ""
            value = by_path.get(path)
        else:
            value = downward.expand(entry["value"].text(), known)
        name = entry["name"].text()
        variables[name], known[name] = Given(entry, value), value
    return variables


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
