"""A `/peers` body as lines for a terminal. Their number does not grow with the group."""

from collections import defaultdict
from typing import NamedTuple

import click

from sidecar.text import duration, plain, ranges
from sidecar.wait_client import Json

_EVERY_RANK_UP_TO = 32
_ROWS_PER_STATE = 5
_HEADINGS = ("RANK", "STATE", "FOR", "HOST", "ADDRESS", "NODE", "DETAIL")
_COLOURS = {"ready": "green", "blocked": "yellow", "leaving": "blue", "unknown": "bright_black"}
_LAST = {"leaving": 1, "unknown": 2, "ready": 3}


class _Row(NamedTuple):
    cells: tuple[str, ...]  # the last one may overrun the columns
    colour: str | None = None


def lines(group: Json) -> list[str]:
    """With colours, which `click.echo` drops where they do not belong."""
    summary = _text(group["summary"], 400)
    found = [click.style(summary, bold=True)]
    for problem in group["problems"]:
        what, hint = _text(problem["what"], 300), _text(problem["hint"], 300)
        if what not in summary or hint not in summary:  # the summary had no room for it
            found.append(f"  {what} for {duration(problem['for_seconds'])} ({hint})")
    state = "released after" if group["released"] else "waiting for"
    found.append(f"this pod is rank {group['rank']:d}, {state} {duration(group['waited_seconds'])}")
    return [*found, "", *_align([_Row(_HEADINGS), *_rows(group["peers"])])]


def _rows(peers: list[Json]) -> list[_Row]:
    by_state: dict[str, list[Json]] = defaultdict(list)
    for peer in peers:
        by_state[_text(peer["reason"] or "ready", 24)].append(peer)
    rows = []
    # The rarest trouble first: it is the easiest to overlook.
    for state in sorted(by_state, key=lambda state: (_LAST.get(state, 0), len(by_state[state]))):
        alike, colour = by_state[state], _COLOURS.get(state, "red")
        if len(peers) <= _EVERY_RANK_UP_TO or len(alike) <= _ROWS_PER_STATE + 1:
            shown = len(alike)
        else:
            shown = 0 if state in ("ready", "unknown") else _ROWS_PER_STATE
        if shown < len(alike):
            alike = _varied(alike)
        rows += [_Row(_cells(peer, state), colour) for peer in alike[:shown]]
        if rest := [peer["rank"] for peer in alike[shown:]]:
            count = f"{len(rest)} {'more' if shown else 'ranks'}"
            rows.append(_Row(("...", state, f"{count}: {ranges(rest, most=8)}"), colour))
    return rows


def _varied(peers: list[Json]) -> list[Json]:
    """One of each detail first, then the rest."""
    first = {peer["detail"]: peer["rank"] for peer in reversed(peers)}
    return sorted(peers, key=lambda peer: first[peer["detail"]] != peer["rank"])


def _cells(peer: Json, state: str) -> tuple[str, ...]:
    arrived = peer["arrived_seconds"]
    on_time = "" if arrived is None else f"arrived at +{_seconds(arrived)}"
    return (
        f"{peer['rank']:d}",
        state,
        "-" if peer["for_seconds"] is None else duration(peer["for_seconds"]),
        _text(peer["host"], 80),
        _text(peer["address"] or "-", 45),
        _text(peer["node"] or "-", 63),
        _text(peer["detail"] or on_time, 200),
    )


def _align(rows: list[_Row]) -> list[str]:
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


def _seconds(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 120 else duration(seconds)


def _text(value: object, limit: int) -> str:
    """`--url` may name anything, so nothing from it reaches the terminal as it came."""
    return plain(str(value), limit)
