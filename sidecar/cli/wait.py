import sys

import click

from sidecar.wait_client.main import main


# `muster wait` goes straight to the client; this entry puts it in `muster --help`.
@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def wait(arguments: tuple[str, ...]) -> None:
    """Wait for this pod's sidecar to open, then exit 0 or run a command."""
    sys.exit(main(list(arguments)))
