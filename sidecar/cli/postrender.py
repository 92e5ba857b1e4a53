"""`muster postrender`."""

from typing import Any

import click

from sidecar.cli.inject import inject_options, print_injected, request_from
from sidecar.manifests.source import read_stream
from sidecar.manifests.survey import Survey


@click.command()
@click.option("--image", required=True, metavar="IMAGE", help="Your build of the Muster image.")
@inject_options
def postrender(image: str, **given: Any) -> None:
    """`inject` as a Helm post-renderer: a chart with nothing to gate passes through unchanged."""
    request = request_from(image, given)
    stream = read_stream(None)
    # A hook may run before the release's Services exist, so its pods might have no names.
    objects = [o for o in stream.objects if not o["metadata"]["annotations"]["helm.sh/hook"]]
    print_injected(stream, Survey(objects, is_mixed=True), request)
