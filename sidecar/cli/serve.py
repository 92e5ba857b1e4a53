"""`muster serve`."""

from typing import Any

import click

from sidecar.cli import startup
from sidecar.cli.options import group_options, settings_from
from sidecar.errors import ConfigError


@click.command()
@group_options
def serve(log_format: str, **given: Any) -> None:
    """Be this pod's sidecar, until SIGTERM."""
    settings = settings_from(given)
    if settings.command_option and not settings.state_dir:
        raise ConfigError(
            f"{settings.command_option}: the waiter reaches its sidecar through the pod's "
            "shared volume; set --state-dir, or use `muster run`"
        )
    prepared = startup.prepare(settings, log_format)
    with startup.loading():
        from sidecar.cli import running
    startup.finish(running.serve(settings, prepared))
