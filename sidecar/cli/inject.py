"""`muster inject`."""

import re
import sys
from typing import get_args

import click

from sidecar.errors import ConfigError
from sidecar.manifests import inject as manifests
from sidecar.manifests.pod import Gate
from sidecar.manifests.source import read_stream
from sidecar.text import plain


@click.command()
@click.option("--image", required=True, metavar="IMAGE", help="Your build of the Muster image.")
@click.option(
    "--gate",
    type=click.Choice(get_args(Gate)),
    help="How the trainer is held; 'none' only observes. Default: the gate already in the "
    "manifest, else init (exec for a PyTorchJob).",
)
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="When the init and exec gates give up; 0 never does. Default: the timeout already in "
    "the manifest, else 600.",
)
@click.argument("file", required=False)
def inject(image: str, gate: Gate | None, timeout: float | None, file: str | None) -> None:
    """Add Muster to the workloads in FILE (default: stdin), and print the result.

    Reads YAML or JSON and leaves everything else in it as it is. Changes to a workload's Service
    or start-up order are listed on stderr.

    \b
        muster inject --image IMAGE job.yaml | kubectl apply -f -
    """
    if not re.fullmatch(r"[!-~]+", image):
        raise ConfigError(f"--image: {plain(image, 80)!r} is not an image; give NAME:TAG")
    if timeout is not None and not (timeout == 0 or 0.001 <= timeout <= 10**9):
        raise ConfigError(
            f"--timeout: {timeout:g} is out of range; give seconds, or 0 for no limit"
        )
    stream = read_stream(file)
    notes = manifests.inject(stream, image, gate, timeout)
    output = stream.text()
    for note in notes:
        click.echo(f"muster: {plain(note, 1000)}", err=True)
    sys.stdout.buffer.write(output.encode())
    sys.stdout.buffer.flush()
