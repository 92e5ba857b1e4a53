"""`muster status`. It runs within the sidecar's memory limit, so it imports little."""

import json
import os
import shutil
import sys
import time
from typing import NoReturn

import click

from sidecar import wait_client
from sidecar.cli import status_report
from sidecar.cli.status_source import NoAnswer, fetch, stranger
from sidecar.errors import ConfigError
from sidecar.text import duration

_HOME_AND_CLEAR = "\x1b[H\x1b[J"


@click.command()
@click.option(
    "--url",
    metavar="U",
    envvar="MUSTER_URL",
    show_envvar=True,
    help="The sidecar, or its address under `kubectl proxy`. "
    f"Default: as MUSTER_STATE_DIR says, or {wait_client.DEFAULT_URL}.",
)
@click.option("--rank", metavar="N", type=click.IntRange(0), help="List only this rank.")
@click.option("--stacks", is_flag=True, help="Show where each rank is now.")
@click.option("--watch", is_flag=True, help="Keep it up to date, until interrupted.")
@click.option("--json", "as_json", is_flag=True, help="Print /peers, on one line.")
def status(url: str | None, rank: int | None, stacks: bool, watch: bool, as_json: bool) -> None:
    """Show the group as this pod's sidecar sees it, problems first.

    Exits 0 whether or not the group is released, and 1 if no sidecar answers.
    """
    try:
        if watch:
            _watch(url, rank, stacks, as_json)
        group, report = _ask(url, rank, stacks)
    except NoAnswer as error:
        click.echo(error, err=True)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    _show(json.dumps(group) if as_json else "\n".join(report))


def _ask(url: str | None, rank: int | None, stacks: bool) -> tuple[wait_client.Json, list[str]]:
    url = url or wait_client.stored_url(os.environ.get("MUSTER_STATE_DIR"))
    group = fetch(url, stacks)
    try:
        report = status_report.lines(group, stacks=stacks)  # it fails unless a sidecar answered
        if group["size"] != len(group["peers"]):
            raise stranger(url)
        if rank is None:
            return group, report
        if rank < group["size"]:
            report = status_report.lines(group, rank, stacks)
            return group | {"peers": [group["peers"][rank]]}, report
        last = f"{group['size'] - 1:d}"
    except (LookupError, TypeError, ValueError, OverflowError, AttributeError):
        raise stranger(url) from None
    raise ConfigError(f"--rank: this group has no rank {rank}; give one from 0 to {last}")


def _watch(url: str | None, rank: int | None, stacks: bool, as_json: bool) -> NoReturn:
    """A terminal is redrawn. Anything else gets a report whenever there is news."""
    redraw = _is_terminal() and not as_json
    told, answered_at, pause = "", 0.0, 1.0
    report: list[str] = []
    while True:
        try:
            group, report = _ask(url, rank, stacks)
            fault, answered_at = "", time.monotonic()
            pause = 1 + group["size"] / 1000  # A long list costs the leader more.
        except NoAnswer as error:
            group, fault = {}, str(error)
        news = fault or json.dumps(_without_times(group))
        if redraw:
            notices = [fault] if fault else []
            if fault and report:
                notices.append(
                    f"! below is what it said {duration(time.monotonic() - answered_at)} ago"
                )
            click.echo(_HOME_AND_CLEAR, nl=False)
            _show("\n".join(_fit([*map(status_report.notice, notices), *report])))
        elif news != told and fault:
            click.echo(fault, err=True)
        elif news != told:
            _show(json.dumps(group) if as_json else "\n".join([*report, ""]))
        told = news
        time.sleep(pause)


def _without_times(group: wait_client.Json) -> object:
    ranks = [[peer[name] for name in ("state", "address", "detail")] for peer in group["peers"]]
    return ranks, [group[name] for name in ("timeless_summary", "phase", "attempt", "stacks")]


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
