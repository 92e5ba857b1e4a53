"""`muster webhook`."""

import os
from pathlib import Path
from typing import Any

import click

from sidecar.cli.manifests import inject_options, request_from
from sidecar.errors import ConfigError
from sidecar.manifests.stream import read_stream

_DIRECTORY = click.Path(path_type=Path)


@click.command()
@click.option("--tls-dir", required=True, type=_DIRECTORY, help="Holds tls.crt and tls.key.")
@click.option("--host", default="", metavar="ADDRESS", help="Default: every address.")
@click.option("--port", default=8443, type=click.IntRange(0, 65535), help="Default: 8443.")
@click.option(
    "--assume",
    metavar="FILE",
    help="Objects to assume, beside those that are read from the cluster.",
)
@click.option(
    "--configuration",
    default="",
    metavar="NAME",
    help="Serve only the secret paths in this MutatingWebhookConfiguration. Default: serve anyone.",
)
@click.option("--api-server", metavar="URL", help="Default: that of this pod's cluster.")
@click.option(
    "--service-account",
    default="/var/run/secrets/kubernetes.io/serviceaccount",
    type=_DIRECTORY,
    help="Holds token and ca.crt. Default: this pod's.",
)
@inject_options
def webhook(
    tls_dir: Path,
    host: str,
    port: int,
    assume: str | None,
    configuration: str,
    api_server: str | None,
    service_account: Path,
    **given: Any,
) -> None:
    """Add Muster to workloads as they are admitted. The chart's injector.enabled runs this.

    The options that it shares with `inject` are the cluster's defaults, and a workload's
    annotations beat them. Here a gate that nobody gave a deadline starts anyway after 600 s.
    """
    # Here, so that `muster --help` does not load FastAPI.
    from sidecar.webhook import api, gating, server

    assumed = read_stream(assume).objects if assume else []
    defaults = gating.Defaults(request_from(given), assumed)
    client = api.Api(api_server or _own_api_server(), service_account)
    server.serve(defaults, client, server.Certificate(tls_dir), configuration, host, port)


def _own_api_server() -> str:
    if not (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        raise ConfigError("this is not a pod; install the chart, or give --api-server")
    host = f"[{host}]" if ":" in host else host
    return f"https://{host}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}"
