from typing import Any

import click

from sidecar.cli.options import group_options, settings_from
from sidecar.cli.process import startup
from sidecar.errors import ConfigError


@click.command()
@group_options
def serve(log_format: str, **given: Any) -> None:
    """Be this pod's sidecar, until SIGTERM."""
    settings = settings_from(given)
    if settings.needs_command and not settings.state_dir:
        raise ConfigError(
            "--restarts, --check and --agree: the waiter reaches its sidecar through the pod's "
            "shared volume; set --state-dir, or use `muster run`"
        )
    prepared = startup.prepare(settings, log_format)
    with startup.loading():
        from sidecar.cli.process import serve as process
    startup.finish(process.serve(settings, prepared))
