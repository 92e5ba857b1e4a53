import sys

import click


@click.command()
def demo() -> None:
    """Watch a group of six start on this machine."""
    from sidecar.demo import play

    sys.exit(play())
