"""`muster status`. It runs within the sidecar's memory limit, so it imports little."""

import json
import os
import re
import shutil
import sys
import time
from typing import NoReturn

import click

from sidecar import wait_client
from sidecar.cli import status_table
from sidecar.errors import ConfigError
from sidecar.text import plain

_PATIENCE = 10.0
_HOME_AND_CLEAR = "\x1b[H\x1b[J"
_CLOCKS = re.compile(r'"(for|waited|arrived)_seconds": [0-9.e+-]+| (for|after) [0-9hms]+')


class _NoAnswer(Exception):
    """The line to show instead of the group."""


@click.command()
@click.option(
    "--url",
    metavar="U",
    envvar="MUSTER_URL",
    show_envvar=True,
    help=f"The sidecar. Default: as MUSTER_STATE_DIR says, or {wait_client.DEFAULT_URL}.",
)
@click.option("--watch", is_flag=True, help="Keep it up to date, until interrupted.")
@click.option("--json", "as_json", is_flag=True, help="Print /peers, on one line.")
def status(url: str | None, watch: bool, as_json: bool) -> None:
    """Show the group as this pod's sidecar sees it, problems first.

    Exits 0 whether or not the group is released, and 1 if no sidecar answers.
    """
    try:
        wait_client.parse_url(url or wait_client.DEFAULT_URL)
    except ValueError as error:
        raise ConfigError(f"--url: {error}") from None
    try:
        if watch:
            _watch(url, as_json)
        group, table = _ask(url)
    except _NoAnswer as error:
        click.echo(error, err=True)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    _show(json.dumps(group) if as_json else "\n".join(table))


def _ask(url: str | None) -> tuple[wait_client.Json, list[str]]:
    url = url or wait_client.stored_url(os.environ.get("MUSTER_STATE_DIR"))
    try:
        _, group = wait_client.get(url, "/peers", _PATIENCE)
        return group, status_table.lines(group)
    except OSError as error:
        why = (error.strerror or str(error)).lower().replace("muster", "Muster")
    except (LookupError, TypeError, ValueError, OverflowError):
        why = "what answers is not Muster"
    hint = "is `muster serve` running? --url names another"
    raise _NoAnswer(f"muster: no sidecar at {url}: {plain(why)} ({hint})")


def _watch(url: str | None, as_json: bool) -> NoReturn:
    """A terminal is redrawn. Anything else gets a report whenever there is news."""
    redraw = _is_terminal() and not as_json
    shown = ""
    while True:
        try:
            group, table = _ask(url)
        except _NoAnswer as error:
            group, table = {}, [str(error)]
        gist = _CLOCKS.sub("", json.dumps(group or table))
        if redraw:
            click.echo(_HOME_AND_CLEAR, nl=False)
            _show("\n".join(_fit(table)))
        elif gist != shown and not group:
            click.echo(table[0], err=True)
        elif gist != shown:
            _show(json.dumps(group) if as_json else "\n".join([*table, ""]))
        shown = gist
        time.sleep(1 + len(group.get("peers", ())) / 1000)


def _fit(lines: list[str]) -> list[str]:
    """As many as the screen holds: the first ones matter most, and must not scroll away."""
    columns, rows = shutil.get_terminal_size()
    for count, line in enumerate(lines):
        rows -= max(1, -(-len(click.unstyle(line)) // columns))
        if count and rows < 2:
            return [*lines[:count], "..."]
    return lines


def _show(text: str) -> None:
    click.echo(text, color=_is_terminal() and not os.environ.get("NO_COLOR"))


def _is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
