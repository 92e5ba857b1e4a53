"""The group options that `serve` and `run` share."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from sidecar.config.pod import read_pod
from sidecar.config.settings import Options, Settings, make_settings

Command = TypeVar("Command", bound=Callable[..., Any])

# A Service named muster-master makes the kubelet set MUSTER_MASTER_PORT=tcp://10.0.0.1:80.
_SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://")


class _Variable(click.Option):
    """An option that can also be set by MUSTER_<NAME>."""

    def __init__(self, names: list[str], **attributes: Any) -> None:
        variable = "MUSTER_" + names[0].removeprefix("--").replace("-", "_").upper()
        super().__init__(names, envvar=variable, show_envvar=True, **attributes)

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        is_link = str(self.envvar).endswith("_PORT") and _SERVICE_LINK.match(value or "")
        return None if is_link else value


def option(name: str, **attributes: Any) -> Callable[[Command], Command]:
    return click.option(name, cls=_Variable, **attributes)


_GROUP_OPTIONS: dict[str, dict[str, Any]] = {
    "--peers": {
        "metavar": "LIST",
        "help": "host[:port] in rank order, with ranges (job-{0..7}.svc); or one pattern "
        "(job-{rank}.svc) with --size; or 'none' for this pod alone. Default: discovered.",
    },
    "--peers-file": {"metavar": "FILE", "help": "A hostfile, one host a line."},
    "--size": {"metavar": "N", "help": "How many pods the group has."},
    "--rank": {
        "metavar": "R",
        "help": "Which pod this is; 0 leads. Default: found from this pod's name.",
    },
    "--listen": {"metavar": "HOST:PORT", "help": "Default: every address, port 7411."},
    "--run-id": {"metavar": "ID", "help": "Names this attempt; peers with another do not count."},
    "--peer-check": {
        "metavar": "sidecar|dns|tcp:PORT",
        "help": "What makes a peer present. Default: its sidecar answers.",
    },
    "--require": {
        "metavar": "URL",
        "multiple": True,
        "help": "Something else this pod needs: dns://, tcp://, http(s)://, file://, dask:// or "
        "dask+file://. Repeats.",
    },
    "--master-port": {
        "metavar": "N|auto",
        "help": "The trainer's rendezvous port. Default: 29500.",
    },
    "--leader-first": {
        "is_flag": True,
        "help": "Release the leader first, and the rest once its master port listens. Needs "
        "--master-port.",
    },
    "--state-dir": {
        "metavar": "DIR",
        "help": "The pod's shared volume, for the latch, the waiter's lock and the wait client.",
    },
    "--needs-waiter": {"is_flag": True, "help": "Count this pod only while `muster wait` runs."},
    "--log-format": {
        "type": click.Choice(["text", "json"]),
        "default": "text",
        "help": "Default: text.",
    },
}


def group_options(command: Command) -> Command:
    for name, attributes in reversed(_GROUP_OPTIONS.items()):
        command = option(name, **attributes)(command)
    return command


def settings_from(given: dict[str, Any]) -> Settings:
    """`given` holds what click passed for the group options, less `log_format`."""
    values = {name: value for name, value in given.items() if value != ""}
    # Two ways to give one setting, so the flag of either beats the variable of the other.
    for flag, other in (("peers", "peers_file"), ("peers_file", "peers")):
        if values.get(flag) and not _is_from_variable(flag) and _is_from_variable(other):
            values.pop(other, None)
    return make_settings(Options(**values), read_pod(os.environ), os.environ)


def _is_from_variable(name: str) -> bool:
    context = click.get_current_context(silent=True)
    return context is not None and context.get_parameter_source(name) is ParameterSource.ENVIRONMENT
