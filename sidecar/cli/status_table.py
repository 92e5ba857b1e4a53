"""The ranks of a `/peers` body, in columns."""

from collections import defaultdict
from typing import NamedTuple

import click

from sidecar.text import duration, plain, precise, ranges
from sidecar.wait_client import Json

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


class Row(NamedTuple):
    cells: tuple[str, ...]  # the last one may overrun the columns
    colour: str | None = None  # The colour of the second cell.


def every_rank(peers: list[Json]) -> list[str]:
    return align([Row(_HEADINGS), *_rows(peers)])


def one_rank(peer: Json) -> list[str]:
    state = shown(peer["state"], 24)
    return align([Row(_HEADINGS), Row(_cells(peer, state), _COLOURS.get(state, "red"))])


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
