"""A `/peers` body as lines for a terminal. Their number does not grow with the group.

A sidecar of an earlier release lacks some fields, so those are read with a default.
"""

import click

from sidecar.cli import status_table
from sidecar.cli.status_table import shown
from sidecar.text import duration
from sidecar.wait_client import Json

_PHASES = {"given_up": "given up", "gone": "shutting down"}


def lines(group: Json, rank: int | None = None) -> list[str]:
    """With colours, which `click.echo` drops where they do not belong."""
    head = [click.style(shown(group["summary"], 400), bold=True), *_doubts(group)]
    head += [*_problems(group), _this_pod(group)]
    peers = group["peers"]
    table = status_table.every_rank(peers) if rank is None else status_table.one_rank(peers[rank])
    timeline = _timeline(group)
    return [*head, "", *timeline, *([""] if timeline else []), *table]


def notice(text: str) -> str:
    return click.style(text, fg="yellow", bold=True)


def _doubts(group: Json) -> list[str]:
    doubts = []
    if group.get("leaderless"):
        finished = status_table.state_of(group["peers"][0]) == "finished"
        fate = "has finished" if finished else "is missing"
        doubts.append(f"the leader (rank 0) {fate}, so this pod knows only its neighbours")
    if group.get("stale"):
        age = duration(group["age_seconds"])
        doubts.append(f"this view is {age} old: the leader has not been heard since")
    return [notice(f"! {doubt}") for doubt in doubts]


def _problems(group: Json) -> list[str]:
    """Those that the summary had no room for."""
    summary, found = shown(group["summary"], 400), []
    for problem in group["problems"]:
        what, hint = shown(problem["what"], 300), shown(problem["hint"], 300)
        if what not in summary or hint not in summary:
            lasted = duration(problem["for_seconds"])
            found.append(f"  {what} for {lasted} ({hint})" if hint else f"  {what}")
    if more := group.get("more_problems"):
        found.append(f"  and {more:d} more problem{'s' if more > 1 else ''}")
    return found


def _phase(group: Json) -> str:
    phase = shown(group.get("phase") or ("released" if group["released"] else "waiting"), 24)
    return _PHASES.get(phase, phase)


def _this_pod(group: Json) -> str:
    phase, waited = _phase(group), duration(group["waited_seconds"])
    state = {"waiting": f"waiting for {waited}", "released": f"released after {waited}"}
    line = f"this pod is rank {group['rank']:d}, {state.get(phase, phase)}"
    if (budget := group.get("restarts")) is None:
        return line
    restarts = f"{budget:d} restart{'' if budget == 1 else 's'}"
    attempt = f"attempt {group['attempt']:d}{' failed' if _has_failed(group) else ''}"
    return f"{line}; {attempt}, with a budget of {restarts}"


def _has_failed(group: Json) -> bool:
    """The attempt keeps its number until the next one starts."""
    return any(failure["attempt"] == group["attempt"] for failure in group["failures"])


def _timeline(group: Json) -> list[str]:
    """Failures and warnings, the oldest first, and then the present attempt."""
    events, order, supervised = [], float("inf"), group.get("restarts") is not None
    for failure in group.get("failures", ()):
        ago = failure["ago_seconds"]
        order = order if ago is None else min(order, ago)  # one of unknown age keeps its place
        what = shown(failure["what"], 400)
        label = f"attempt {failure['attempt']:d}" if supervised else "failure"
        events.append((order, ago, label, "red", what))
    for warning in group.get("warnings", ()):
        what = f"{shown(warning['what'], 300)} ({shown(warning['hint'], 300)})"
        events.append((warning["for_seconds"], warning["for_seconds"], "warning", "yellow", what))
    rows = [
        status_table.Row(
            ("earlier" if ago is None else f"{duration(ago)} ago", label, what), colour
        )
        for _, ago, label, colour, what in sorted(events, key=lambda event: -event[0])
    ]
    if supervised and (group["failures"] or group["attempt"]):
        label = "this pod" if _has_failed(group) else f"attempt {group['attempt']:d}"
        rows.append(status_table.Row(("now", label, _phase(group))))
    return status_table.align(rows)
