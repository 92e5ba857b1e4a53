from typing import Any

import click

from sidecar.cli.options import group_options, settings_from
from sidecar.process import startup


@click.command()
@group_options
def serve(log_format: str, **given: Any) -> None:
    """Be this pod's sidecar, until SIGTERM."""
    settings = settings_from(given)
    sock, callers = startup.prepare(settings, log_format)
    with startup.loading(exit_code=0):
        from sidecar.process import serve as process
    startup.finish(process.serve(settings, sock, callers))
