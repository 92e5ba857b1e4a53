"""The table of subcommands. Each is a click command of the same name, in the module given here."""

from importlib import import_module

import click

from sidecar import __version__

MODULES = {
    "serve": "cli.serve",
    "wait": "cli.commands",
    "run": "cli.run",
    "status": "cli.status",
    **dict.fromkeys(["inject", "lint", "postrender"], "cli.manifests"),
    "webhook": "cli.webhook",
    "compat": "cli.compat",
    "demo": "demo",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = MODULES.get(cmd_name)
        return getattr(import_module(f"sidecar.{module}"), cmd_name) if module else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="muster %(version)s")
def muster() -> None:
    """Hold a multi-pod job until its pods reach each other, and say who is missing and why."""


@click.command()
def wait() -> None:
    """Wait for this pod's sidecar to open, then exit 0 or run a command."""
    # `main` gives `muster wait` straight to the wait client, so this is only for `muster --help`.
    raise click.UsageError("wait must be the first argument")
