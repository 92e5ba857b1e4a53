"""The group options that `serve` and `run` share."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from sidecar.config.from_options import make_settings
from sidecar.config.options import GROUP_OPTIONS, OPTIONS, Option
from sidecar.config.pod import read_pod
from sidecar.config.settings import Settings

Command = TypeVar("Command", bound=Callable[..., Any])

# A Service named muster-master makes the kubelet set MUSTER_MASTER_PORT=tcp://10.0.0.1:80.
_SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://")


class _Variable(click.Option):
    """An option that can also be set by MUSTER_<NAME>."""

    def __init__(self, names: list[str], **attributes: Any) -> None:
        variable = "MUSTER_" + names[0].partition("/")[0][2:].replace("-", "_").upper()
        super().__init__(names, envvar=variable, show_envvar=True, **attributes)

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        is_link = str(self.envvar).endswith("_PORT") and _SERVICE_LINK.match(value or "")
        return None if is_link else value

    def value_from_envvar(self, ctx: click.Context) -> Any:
        row = OPTIONS.get(self.opts[0].removeprefix("--"))
        value = self.resolve_envvar_value(ctx)
        if row and value and row.separator == "\n":
            return value.splitlines()
        return super().value_from_envvar(ctx)


def option(name: str, **attributes: Any) -> Callable[[Command], Command]:
    return click.option(name, cls=_Variable, **attributes)


def attributes_of(row: Option) -> dict[str, Any]:
    """What click needs to know of a row of the table."""
    if not row.metavar:
        return {"help": row.help, "is_flag": True, "default": None}
    kind = {"type": click.Choice(row.choices)} if row.choices else {"metavar": row.metavar}
    return {"help": row.help, "multiple": row.repeats, **kind}


def group_options(command: Command) -> Command:
    for row in reversed(GROUP_OPTIONS):
        # The settings fill in their own defaults, because it matters to them what was left out.
        default = {"default": row.default} if row.name == "log-format" else {}
        command = option(row.flags, **attributes_of(row), **default)(command)
    return command


def settings_from(given: dict[str, Any]) -> Settings:
    """`given` holds what click passed for the group options, less `log_format`."""
    values = {name: value for name, value in given.items() if value != ""}
    # These two options give one setting. If either is a flag, the other's variable is ignored.
    for flag, other in (("peers", "peers_file"), ("peers_file", "peers")):
        if values.get(flag) and not _is_from_variable(flag) and _is_from_variable(other):
            values.pop(other, None)
    return make_settings(values, read_pod(os.environ), os.environ)


def _is_from_variable(name: str) -> bool:
    context = click.get_current_context(silent=True)
    return context is not None and context.get_parameter_source(name) is ParameterSource.ENVIRONMENT
