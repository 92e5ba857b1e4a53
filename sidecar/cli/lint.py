"""`muster lint`."""

import sys

import click

from sidecar.manifests import lint as manifests
from sidecar.manifests.stream import read_stream
from sidecar.manifests.survey import Survey
from sidecar.text import plain


@click.command()
@click.argument("file", required=False)
def lint(file: str | None) -> None:
    """Find what would hang the workloads in FILE (default: stdin) at the gate.

    Prints one line for each finding, with the place and the fix, and exits 1 if there are any.
    Warnings go to stderr, and do not count. Pass a workload together with its Service.
    """
    stream = read_stream(file)
    survey = Survey(stream.objects)
    survey.require_a_candidate(stream.source)
    findings, notes = manifests.lint(survey)
    for note in notes:
        click.echo(f"muster: {plain(note, 1000)}", err=True)
    for finding in findings:
        click.echo(plain(finding, 1000))
    sys.exit(1 if findings else 0)
