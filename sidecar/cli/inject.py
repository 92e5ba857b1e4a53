"""`muster inject`."""

import sys
from typing import Any

import click

from sidecar.cli.options import Command, attributes_of
from sidecar.config.options import INJECT_OPTIONS
from sidecar.errors import ConfigError
from sidecar.manifests import inject as manifests
from sidecar.manifests.choices import Request
from sidecar.manifests.finding import Reason
from sidecar.manifests.stream import Stream, read_stream
from sidecar.manifests.survey import Survey
from sidecar.text import plain


def inject_options(command: Command) -> Command:
    for row in reversed(INJECT_OPTIONS):
        command = click.option(row.flags, **attributes_of(row))(command)
    return command


def request_from(image: str, given: dict[str, Any]) -> Request:
    """`given` holds what click passed for `inject_options`."""
    flags = {}
    for row in INJECT_OPTIONS:
        if (value := given[row.key]) not in (None, ()):
            if row.separator == "\n" and any(len(each.strip().splitlines()) > 1 for each in value):
                raise ConfigError(f"{row.flag}: a command must be one line; join them with && or ;")
            flags[row.name] = (
                "\n".join(value) if row.repeats else value if row.metavar else str(value).lower()
            )
    return Request(image, flags)


@click.command()
@click.option("--image", required=True, metavar="IMAGE", help="Your build of the Muster image.")
@inject_options
@click.argument("file", required=False)
def inject(image: str, file: str | None, **given: Any) -> None:
    """Add Muster to the workloads in FILE (default: stdin), and print the result.

    Reads YAML or JSON and leaves everything else in it as it is. Says on stderr what it gated, and
    what it left alone and why. Each option but --image is also an annotation, such as muster/gate,
    which beats the flag. A second run keeps the first one's choices.

    \b
        muster inject --image IMAGE job.yaml | kubectl apply -f -
    """
    request = request_from(image, given)
    stream = read_stream(file)
    survey = Survey(stream.objects)
    survey.require_a_candidate(stream.source)
    print_injected(stream, survey, request)


def print_injected(stream: Stream, survey: Survey, request: Request) -> None:
    lines = []
    for outcome in manifests.inject(survey, request):
        if outcome.reason is Reason.INVALID:
            raise ConfigError(outcome.line)
        for service in outcome.services:
            stream.add(service)
        if outcome.reason or outcome.is_changed:
            lines.append(outcome.line)
        lines += outcome.notes
    output = stream.text()
    for line in dict.fromkeys(lines):
        click.echo(f"muster: {plain(line, 1000)}", err=True)
    sys.stdout.buffer.write(output.encode())
    sys.stdout.buffer.flush()
