import sys

import click


@click.command()
def demo() -> None:
    """Watch a group of six start, crash and hang on this machine."""
    from sidecar.demo import play

    sys.exit(play())
