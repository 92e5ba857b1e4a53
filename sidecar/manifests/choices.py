"""The options of `inject` for one workload: its annotations, its flags and an earlier run's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sidecar.config.options import INJECT_OPTIONS, OPTIONS, SHARED, Option
from sidecar.errors import ConfigError
from sidecar.manifests.field import Field
from sidecar.manifests.finding import Finding
from sidecar.manifests.read import quantity
from sidecar.manifests.read.pod import PodTemplate
from sidecar.text import plain

# By option name. An option that repeats has one value a line, and a switch "true" or "false".
Choices = Mapping[str, str]

# These options leave no other trace in the pod, so they are kept as annotations for the next run.
REMEMBERED = ("pre-pull", "cpu", "memory", "ssh-port")

SWITCH, AUDIT = "muster/inject", "audit"

_ANNOTATIONS = {option.annotation: option for option in INJECT_OPTIONS}


@dataclass(frozen=True)
class Request:
    image: str
    flags: Choices = field(default_factory=dict)
    # What a deadline that nobody asked for does.
    default_on_timeout: str = "fail"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]+", self.image):
            raise ConfigError(f"--image: {plain(self.image, 80)!r} is not an image; give NAME:TAG")
        for name, value in self.flags.items():
            _check(OPTIONS[name], value, f"--{name}")


def annotated(owners: Sequence[Field]) -> dict[str, str]:
    """The later of two owners wins."""
    found = {}
    for owner in owners:
        annotations = owner["metadata"]["annotations"]
        for key in annotations.mapping():
            if option := _ANNOTATIONS.get(key):
                found[option.name] = annotations[key].text().strip()
                _check(option, found[option.name], annotations[key].place)
    return found


def earlier(pods: Sequence[PodTemplate]) -> dict[str, str]:
    """The options that these pods already have. One that only the cluster knows is empty."""
    noted = annotated([pod.template for pod in pods])
    found = {name: noted[name] for name in REMEMBERED if name in noted}
    for server in filter(None, (pod.server for pod in pods)):
        for name, (_, value) in server.options({}).items():
            if OPTIONS[name] in SHARED:
                is_off = value and not (OPTIONS[name].metavar or server.is_switched_on(name))
                found.setdefault(name, "false" if is_off else value or "")
    return found


def is_set(choices: Choices, *names: str) -> bool:
    """Whether any of these options is given, and is not a switch that is off."""
    return any(n in choices and (choices[n] != "false" or OPTIONS[n].metavar) for n in names)


def has_condition(choices: Choices) -> bool:
    """Whether the user asked for something that must hold before the trainer starts."""
    return choices.get("preflight") == "strict" or is_set(choices, "require", "check", "agree")


def misspelt(owners: Sequence[Field]) -> Iterator[Finding]:
    for annotations in (owner["metadata"]["annotations"] for owner in owners):
        for key in annotations.mapping():
            if key.startswith("muster/") and key != SWITCH and key not in _ANNOTATIONS:
                yield Finding(annotations[key], "is not an option", "correct it")


def switches(owner: Field) -> set[str]:
    """What `muster/inject` says, as a label and as an annotation."""
    annotation = owner["metadata"]["annotations"][SWITCH]
    if annotation.text("true") not in ("true", "false", AUDIT):
        raise annotation.error(f'must be "true" or "false", or else "{AUDIT}"')
    return {annotation.text(), owner["metadata"]["labels"][SWITCH].text()} - {""}


def opted(owner: Field) -> bool | None:
    said = switches(owner) & {"true", "false"}
    return "false" not in said if said else None


def _check(option: Option, value: str, where: str) -> None:
    """How the sidecar's options fit together is judged later, by the sidecar's own code."""
    if option.separator == "\n" and (not value.strip() or re.search(r"\\$", value, re.MULTILINE)):
        raise ConfigError(f"{where}: give one whole command on each line, or put it in a script")
    option.read(value, where)
    if option.name in ("cpu", "memory") and not quantity.parse(value):
        raise ConfigError(f"{where}: {plain(value, 40)!r} {quantity.NOT_ONE}")


def seconds(text: str) -> float | None:
    """None unless the text is a deadline."""
    try:
        return float(OPTIONS["timeout"].read(text))
    except ConfigError:
        return None
