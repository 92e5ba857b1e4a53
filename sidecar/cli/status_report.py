"""A `/peers` body as lines for a terminal. Their number does not grow with the group."""

import click

from sidecar.cli import status_table
from sidecar.cli.status_table import Row, shown
from sidecar.text import duration
from sidecar.wait_client import Json

_COLOURS = {"failure": "red", "stall": "red", "warning": "yellow"}


def lines(group: Json, rank: int | None = None, stacks: bool = False) -> list[str]:
    """The report, with colours. `click.echo` removes them if the output is not a terminal."""
    head = [click.style(shown(group["summary"], 400), bold=True)]
    head += [notice(f"! {shown(text, 300)}") for text in group["notices"]]
    head += [*_problems(group), _this_pod(group)]
    if stacks:
        return [*head, "", *_stacks(group, rank)]
    if group["stall"] or group["waiting"]:
        head.append("`muster status --stacks` shows where each rank is")
    peers = group["peers"]
    table = status_table.every_rank(peers) if rank is None else status_table.one_rank(peers[rank])
    timeline = _timeline(group)
    return [*head, "", *timeline, *([""] if timeline else []), *table]


def notice(text: str) -> str:
    return click.style(text, fg="yellow", bold=True)


def _problems(group: Json) -> list[str]:
    """Those that the summary had no room for."""
    found = []
    for problem in group["problems"]:
        if not problem["in_summary"]:
            what, hint = shown(problem["what"], 300), shown(problem["hint"], 300)
            lasted = duration(problem["for_seconds"])
            if problem["newest_seconds"] is not None:
                lasted += f", the latest for {duration(problem['newest_seconds'])}"
            found.append(f"  {what} for {lasted} ({hint})")
    return found + _more(group["more_problems"], "problem")


def _more(count: int, noun: str) -> list[str]:
    return [f"  and {count:d} more {noun}{'s' * (count > 1)}"] if count else []


def _this_pod(group: Json) -> str:
    headline, waited = group["headline"], duration(group["waited_seconds"])
    state = shown(headline["text"], 40).lower()
    if headline["why"]:
        state += f": {shown(headline['why'], 300)}"
    elif group["phase"] == "waiting":
        state += f" for {waited}"
    elif group["phase"] == "released" and not group["stall"]:
        state += f", after waiting {waited}"
    budget = f"; {shown(group['budget'], 200).lower()}" if group["budget"] else ""
    return f"this pod is rank {group['rank']:d}, {state}{budget}"


def _timeline(group: Json) -> list[str]:
    rows = []
    for entry in group["timeline"]:
        when, what = f"{duration(entry['ago_seconds'])} ago", shown(entry["what"], 400)
        hint = f" ({shown(entry['hint'], 300)})" if entry["hint"] else ""
        cells = ("now" if entry["kind"] == "now" else when, shown(entry["label"], 24).lower())
        rows.append(Row((*cells, what + hint), _COLOURS.get(entry["kind"])))
    return status_table.align(rows) + _more(group["more_warnings"], "warning")


def _stacks(group: Json, rank: int | None) -> list[str]:
    source, found = group if group["stacks"] else group["stall"] or group, []
    for each in source["stacks"] or ():
        if rank is None or rank in each["ranks"]:
            workers = f" ({each['workers']:d} workers)" * (each["workers"] != len(each["ranks"]))
            heading = f"{shown(each['who'], 200)}{workers}: {shown(each['what'], 300)}"
            heading += "  <- differs from the others" * bool(each["odd"])
            found += [click.style(heading, fg="red" if each["odd"] else None, bold=True)]
            found += [*(f"    {shown(frame, 300)}" for frame in each["stack"]), ""]
    none = "there are no stacks (the group must be running, with a leader that answers)"
    return [*(found[:-1] or [none]), *_more(source["more_stacks"], "stack")]
