"""The table of subcommands: `muster NAME` is the click command NAME in `sidecar/cli/NAME.py`."""

from importlib import import_module

import click

from sidecar import __version__

NAMES = [
    "serve",
    "wait",
    "run",
    "status",
    "inject",
    "lint",
    "postrender",
    "webhook",
    "compat",
    "demo",
]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in NAMES:
            return None
        command: click.Command = getattr(import_module(f"sidecar.cli.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="muster %(version)s")
def muster() -> None:
    """Hold a multi-pod job until its pods reach each other, and say who is missing and why."""
