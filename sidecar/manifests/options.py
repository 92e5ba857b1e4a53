"""The group options that a container gives Muster, as far as the manifest tells."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from sidecar.manifests import downward
from sidecar.manifests.field import Field
from sidecar.manifests.pod import Call
from sidecar.roster import DEFAULT_PORT


class Option(NamedTuple):
    where: Field
    value: str | None  # None if only the cluster knows it


def read_option(call: Call, name: str, examples: Mapping[str, str]) -> Option | None:
    """The flag `--name`, else its variable. Repeats of --require are joined by spaces."""
    variables = _variables(call.container, examples)
    if given := call.values(f"--{name}"):
        text = " ".join(given) if name == "require" else given[-1]
        value = downward.expand(text, {key: each.value for key, each in variables.items()})
        where = call.container["args"] or call.container["command"]
        return Option(where, None if value is None or "$" in value else value)
    variable = variables.get("MUSTER_" + name.upper().replace("-", "_"))
    return variable if variable and variable.value != "" else None


def is_switched_on(call: Call, name: str) -> bool:
    option = read_option(call, name, {})
    return f"--{name}" in call.words or bool(
        option and (option.value or "").lower() in ("1", "true", "t", "yes", "y", "on")
    )


def listen_port(call: Call) -> int:
    option = read_option(call, "listen", {})
    found = re.search(r"(?:^|:)([0-9]{1,5})$", option.value or "") if option else None
    return int(found[1]) if found else DEFAULT_PORT


def _variables(container: Field, examples: Mapping[str, str]) -> dict[str, Option]:
    by_path = {downward.FIELD_PATHS[name]: value for name, value in examples.items()}
    variables: dict[str, Option] = {}
    for entry in container["env"]:
        if entry["valueFrom"]:
            value = by_path.get(entry["valueFrom"]["fieldRef"]["fieldPath"].text())
        else:
            known = {name: option.value for name, option in variables.items()}
            value = downward.expand(entry["value"].text(), known)
        variables[entry["name"].text()] = Option(entry, value)
    return variables
