"""`muster postrender`."""

from typing import Any

import click

from sidecar.cli.inject import inject_options, print_injected, request_from
from sidecar.manifests.stream import read_stream
from sidecar.manifests.survey import Survey


@click.command()
@click.option("--image", required=True, metavar="IMAGE", help="Your build of the Muster image.")
@inject_options
def postrender(image: str, **given: Any) -> None:
    """`inject` as a Helm post-renderer: a chart with nothing to gate passes through unchanged.

    \b
    Helm 3 runs it directly. Do not install the plugin there:
        helm install NAME CHART --post-renderer muster \\
          --post-renderer-args postrender --post-renderer-args --image=IMAGE

    \b
    Helm 4 needs the plugin in Muster's source:
        helm plugin install helm/post-renderer
        helm install NAME CHART --post-renderer muster --post-renderer-args --image=IMAGE

    \b
    Helm hides what this command says, and Helm 4 hides its errors too. To see both:
        helm template NAME CHART | muster postrender --image IMAGE > /dev/null
    """
    request = request_from(image, given)
    stream = read_stream(None)
    # A hook may run before the release's Services exist, so its pods might have no names.
    objects = [o for o in stream.objects if not o["metadata"]["annotations"]["helm.sh/hook"]]
    print_injected(stream, Survey(objects, is_mixed=True), request)
