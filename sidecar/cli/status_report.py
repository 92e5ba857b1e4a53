"""A `/peers` body as lines for a terminal. Their number does not grow with the group."""

from collections import defaultdict
from typing import NamedTuple

import click

from sidecar.text import duration, plain, precise, ranges
from sidecar.wait_client.request import Json

_EVENT_COLOURS = {"failure": "red", "stall": "red", "warning": "yellow"}
_EVERY_RANK_UP_TO = 32
_ROWS_PER_STATE = 5
_LONGEST_NAME = 253  # No real name is cut, because two names may differ in any part.
_HEADINGS = ("RANK", "STATE", "FOR", "HOST", "ADDRESS", "NODE", "DETAIL")
_COLOURS = {
    "ready": "green",
    "finished": "cyan",
    "blocked": "yellow",
    "warning": "yellow",
    "stalled": "yellow",
    "awaited": "yellow",
    "slow": "yellow",
    "stopping": "blue",
    "leaving": "blue",
    "ended": "bright_black",
    "unknown": "bright_black",
}
_LATER = ("leaving", "stopping", "warning", "stalled", "unknown", "ended", "finished", "ready")
_ORDER = {state: place for place, state in enumerate(_LATER, 1)} | {"failed": -1}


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
    table = align([Row(_HEADINGS), *_rows(peers if rank is None else [peers[rank]])])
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
        rows.append(Row((*cells, what + hint), _EVENT_COLOURS.get(entry["kind"])))
    return align(rows) + _more(group["more_warnings"], "warning")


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


class Row(NamedTuple):
    cells: tuple[str, ...]  # the last one may overrun the columns
    colour: str | None = None  # The colour of the second cell.


def _rows(peers: list[Json]) -> list[Row]:
    by_state: dict[str, list[Json]] = defaultdict(list)
    for peer in peers:
        by_state[shown(peer["state"], 24)].append(peer)
    rows = []
    # The rarest trouble first: it is the easiest to overlook.
    for state in sorted(by_state, key=lambda state: (_ORDER.get(state, 0), len(by_state[state]))):
        alike, colour = by_state[state], _COLOURS.get(state, "red")
        if len(peers) <= _EVERY_RANK_UP_TO or len(alike) <= _ROWS_PER_STATE + 1:
            listed = len(alike)
        else:
            listed = _ROWS_PER_STATE if alike[0]["trouble"] else 0
        if listed < len(alike):
            alike = _varied(alike)
        rows += [Row(_cells(peer, state), colour) for peer in alike[:listed]]
        if rest := [peer["rank"] for peer in alike[listed:]]:
            count = f"{len(rest)} {'more' if listed else 'ranks'}"
            rows.append(Row(("...", state, f"{count}: {ranges(rest, most=8)}"), colour))
    return rows


def _varied(peers: list[Json]) -> list[Json]:
    """One of each detail first, then the rest."""
    first = {_detail(peer): peer["rank"] for peer in reversed(peers)}
    return sorted(peers, key=lambda peer: first[_detail(peer)] != peer["rank"])


def _detail(peer: Json) -> str:
    return "; ".join(filter(None, [peer["detail"], peer["note"]]))


def _cells(peer: Json, state: str) -> tuple[str, ...]:
    arrived = peer["arrived_seconds"]
    on_time = "" if arrived is None else f"arrived at +{precise(arrived)}"
    return (
        f"{peer['rank']:d}",
        state,
        "-" if peer["state_seconds"] is None else duration(peer["state_seconds"]),
        shown(peer["host"], _LONGEST_NAME),
        shown(peer["address"] or "-", 45),
        shown(peer["node"] or "-", _LONGEST_NAME),
        shown(_detail(peer) or on_time, 300),
    )


def align(rows: list[Row]) -> list[str]:
    widths = [0] * len(_HEADINGS)
    for row in rows:
        for column, cell in enumerate(row.cells[:-1]):
            widths[column] = max(widths[column], len(cell))
    aligned = []
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row.cells[:-1], widths, strict=False)]
        if row.colour:
            cells[1] = click.style(cells[1], fg=row.colour)
        aligned.append("  ".join([*cells, row.cells[-1]]).rstrip())
    return aligned


def shown(value: object, limit: int) -> str:
    """`--url` may name anything, so nothing from it reaches the terminal as it came."""
    return plain(str(value), limit)
