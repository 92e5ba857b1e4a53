"""The options of `inject` for one workload: its annotations, else the flags."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from sidecar.config.command import parse_restarts
from sidecar.config.options import INJECT_OPTIONS, OPTIONS, Option
from sidecar.errors import ConfigError
from sidecar.manifests.field import Field
from sidecar.manifests.read import quantity
from sidecar.manifests.read.pod import Gate
from sidecar.roster import parse_port
from sidecar.text import plain

# By option name. An option that repeats has one value a line, and a switch "true" or "false".
Choices = Mapping[str, str]

# Nothing else in a pod would tell a second run of these, so they are noted on its template.
REMEMBERED = ("pre-pull", "cpu", "memory", "ssh-port")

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


def chosen_gate(choices: Choices) -> Gate | None:
    return cast(Gate | None, choices.get("gate"))


def misspelt(owner: Field) -> list[Field]:
    annotations = owner["metadata"]["annotations"]
    return [
        annotations[key]
        for key in annotations.mapping()
        if key.startswith("muster/") and key != "muster/inject" and key not in _ANNOTATIONS
    ]


def opted(owner: Field) -> bool | None:
    """What `muster/inject` says, if it is there."""
    annotation = owner["metadata"]["annotations"]["muster/inject"]
    if annotation.text("true") not in ("true", "false"):
        raise annotation.error('must be "true" or "false"')
    return annotation.text() == "true" if annotation.text() else None


def _check(option: Option, value: str, where: str) -> None:
    """The sidecar's options are judged later, together, by its own validation."""
    choices = option.choices if option.metavar else ("true", "false")
    if choices and value not in choices:
        raise ConfigError(f"{where}: {plain(value, 40)!r} is not one of {', '.join(choices)}")
    if option.name == "timeout" and seconds(value) is None:
        raise ConfigError(
            f"{where}: {plain(value, 40)!r} is out of range; give seconds, or 0 for no limit"
        )
    if option.name in ("cpu", "memory") and not quantity.parse(value):
        raise ConfigError(f"{where}: {plain(value, 40)!r} {quantity.NOT_ONE}")
    if option.name == "ssh-port":
        parse_port(value, where)
    if option.name == "restarts":
        try:
            parse_restarts(value)
        except ConfigError as error:
            raise ConfigError(str(error).replace(option.flag, where, 1)) from None
    if option.separator == "\n" and (not value.strip() or re.search(r"\\$", value, re.MULTILINE)):
        raise ConfigError(f"{where}: give one whole command on each line, or put it in a script")


def seconds(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    return number if number == 0 or 0.001 <= number < 10**9 else None
