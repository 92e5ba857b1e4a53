"""A container that runs Muster, and its options as far as the manifest tells."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sidecar.config.options import OPTIONS
from sidecar.manifests.field import Field
from sidecar.manifests.read import downward
from sidecar.roster import DEFAULT_PORT

SIDECAR = "muster"
WAITER = "muster-wait"
STATE_DIR = "/run/muster"
WAIT = f"{STATE_DIR}/wait"  # starts the wait client on the Python that the sidecar provides

_SPELLINGS = [(option, option.flag, option.variable) for option in OPTIONS.values()]


class Given(NamedTuple):
    where: Field
    value: str | None  # None if only the cluster knows it


@dataclass(frozen=True)
class Call:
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
