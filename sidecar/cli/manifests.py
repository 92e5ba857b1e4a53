"""The commands that read manifests: `inject`, `lint` and `postrender`."""

import sys
from typing import Any

import click

from sidecar.cli.options import Command, attributes_of
from sidecar.config.options import INJECT_OPTIONS
from sidecar.errors import ConfigError
from sidecar.manifests.choices import Request
from sidecar.manifests.finding import Reason
from sidecar.manifests.inject import inject as inject_all
from sidecar.manifests.lint import lint as lint_all
from sidecar.manifests.stream import Stream, read_stream
from sidecar.manifests.survey import Survey
from sidecar.text import plain


def inject_options(command: Command) -> Command:
    for row in reversed(INJECT_OPTIONS):
        command = click.option(row.flags, **attributes_of(row))(command)
    image = "Your build of the Muster image."
    return click.option("--image", required=True, metavar="IMAGE", help=image)(command)


def request_from(given: dict[str, Any]) -> Request:
    """`given` holds what click passed for `inject_options`."""
    flags = {}
    for row in INJECT_OPTIONS:
        if (value := given[row.key]) not in (None, ()):
            if row.separator == "\n" and any(len(each.strip().splitlines()) > 1 for each in value):
                raise ConfigError(f"{row.flag}: a command must be one line; join them with && or ;")
            flags[row.name] = (
                "\n".join(value) if row.repeats else value if row.metavar else str(value).lower()
            )
    return Request(given["image"], flags)


@click.command()
@inject_options
@click.argument("file", required=False)
def inject(file: str | None, **given: Any) -> None:
    """Add Muster to the workloads in FILE (default: stdin), and print the result.

    Reads YAML or JSON and leaves everything else in it as it is. Says on stderr what it gated, and
    what it left alone and why. Each option but --image is also an annotation, such as muster/gate,
    which beats the flag. A second run keeps the first one's choices.

    \b
        muster inject --image IMAGE job.yaml | kubectl apply -f -
    """
    _print_injected(request_from(given), *_read(file))


def _read(file: str | None) -> tuple[Stream, Survey]:
    stream = read_stream(file)
    survey = Survey(stream.objects)
    survey.require_a_candidate(stream.source)
    return stream, survey


def _say(lines: list[str]) -> None:
    for line in dict.fromkeys(lines):
        click.echo(f"muster: {plain(line, 1000)}", err=True)


def _print_injected(request: Request, stream: Stream, survey: Survey) -> None:
    lines = []
    for outcome in inject_all(survey, request):
        if outcome.reason is Reason.INVALID:
            raise ConfigError(outcome.line)
        stream.added += outcome.services
        if outcome.reason or outcome.is_changed:
            lines.append(outcome.line)
        lines += outcome.notes
    output = stream.text()
    _say(lines)
    sys.stdout.buffer.write(output.encode())
    sys.stdout.buffer.flush()


@click.command()
@click.argument("file", required=False)
def lint(file: str | None) -> None:
    """Find what would hang the workloads in FILE (default: stdin) at the gate.

    Prints one line for each finding, with the place and the fix, and exits 1 if there are any.
    Warnings go to stderr, and do not count. Pass a workload together with its Service.
    """
    findings, notes = lint_all(_read(file)[1])
    _say(notes)
    for finding in findings:
        click.echo(plain(finding, 1000))
    sys.exit(1 if findings else 0)


@click.command()
@inject_options
def postrender(**given: Any) -> None:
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
    request = request_from(given)
    stream = read_stream(None)
    # A hook may run before the release's Services exist, so its pods might have no names.
    objects = [o for o in stream.objects if not o["metadata"]["annotations"]["helm.sh/hook"]]
    _print_injected(request, stream, Survey(objects, is_mixed=True))
