"""`muster status`. It runs within the sidecar's memory limit, so it imports little."""

import json
import os
import re
import shutil
import sys
import time
from typing import NoReturn

import click

from sidecar import __version__
from sidecar.cli import status_report
from sidecar.errors import ConfigError
from sidecar.text import duration, plain
from sidecar.wait_client.disk import Directory
from sidecar.wait_client.request import DEFAULT_URL, Json, get, url_in

_HOME_AND_CLEAR = "\x1b[H\x1b[J"
_PATIENCE = 10.0
_URL = re.compile(r"((?:http://)?[^/]*)((?:/[\w.~%:@-]+)*)/?", re.ASCII)
_THROUGH_PROXY = "http://localhost:8001/api/v1/namespaces/NAMESPACE/pods/POD:7411/proxy"


@click.command()
@click.option(
    "--url",
    metavar="U",
    envvar="MUSTER_URL",
    show_envvar=True,
    help="The sidecar, or its address under `kubectl proxy`. "
    f"Default: as MUSTER_STATE_DIR says, or {DEFAULT_URL}.",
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


def _ask(url: str | None, rank: int | None, stacks: bool) -> tuple[Json, list[str]]:
    url = url or url_in(Directory(os.environ.get("MUSTER_STATE_DIR")))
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
                age = duration(time.monotonic() - answered_at)
                notices.append(f"! below is what it said {age} ago")
            click.echo(_HOME_AND_CLEAR, nl=False)
            _show("\n".join(_fit([*map(status_report.notice, notices), *report])))
        elif news != told and fault:
            click.echo(fault, err=True)
        elif news != told:
            _show(json.dumps(group) if as_json else "\n".join([*report, ""]))
        told = news
        time.sleep(pause)


def _without_times(group: Json) -> object:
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


class NoAnswer(Exception):
    """The line to show instead of the group."""


def fetch(url: str, stacks: bool = False) -> Json:
    found = _URL.fullmatch(url)
    origin, path = found.groups() if found else ("", "")
    path = path.removesuffix("/peers")
    query, patience = ("?stacks=true", 6 * _PATIENCE) if stacks else ("", _PATIENCE)
    try:
        status, fields = get(origin, f"{path}/peers{query}", patience)
    except ValueError:
        raise ConfigError(
            f"--url: {url[:80]!r} is not a sidecar's address; "
            f"give one like {DEFAULT_URL} or {_THROUGH_PROXY}"
        ) from None
    except TimeoutError:
        raise NoAnswer(
            f"muster: the sidecar at {url} is silent: no answer in {patience:g}s "
            "(is its pod frozen, or short of CPU?)"
        ) from None
    except OSError as error:
        why = error.strerror.lower() if error.strerror else str(error)
        running = "are `kubectl proxy` and the pod" if path else "is `muster serve`"
        raise _absent(url, why, f"{running} running? --url names another") from None
    if status == 429:
        raise NoAnswer(f"muster: the sidecar at {url} is busy (HTTP 429); try again")
    if fields.get("kind") == "Status":
        why = f"Kubernetes answers HTTP {status}: {fields.get('message')}"
        raise _absent(url, why, f"is the address like {_THROUGH_PROXY}?")
    if status != 200 or "peers" not in fields:
        raise stranger(url)
    if fields.get("version") != __version__:
        raise NoAnswer(
            f"muster: the sidecar at {url} is of another release than this one, {__version__}; "
            "use `kubectl exec POD --container muster -- muster status`"
        )
    return fields


def stranger(url: str) -> NoAnswer:
    return _absent(url, "what answers is not Muster", "--url names another")


def _absent(url: str, why: str, hint: str) -> NoAnswer:
    return NoAnswer(f"muster: no sidecar at {url}: {plain(why, 340)} ({hint})")
