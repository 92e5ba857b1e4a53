"""How many calls cross between the sidecar's files in one simulated crash, and in one stall."""

import sys
from collections import Counter

from tests.rig.sim.group import Group
from tests.rig.sim.watcher import IN_ALL_REDUCE, READING


def crash(pods):
    pods[1].waiter.tree.end(1)


def stall(pods):
    for pod in pods:
        pod.waiter.tree.watcher.pause(READING if pod.rank else IN_ALL_REDUCE)


def calls_between_files(event, seconds):
    """For each caller's file and each other file, the number of calls, in a group of two."""
    calls = Counter()

    def note(frame, kind, _):
        caller, callee = (each.f_code.co_filename for each in (frame.f_back, frame))
        if kind == "call" and caller != callee and all("/sidecar/" in f for f in (caller, callee)):
            calls[caller.rpartition("/sidecar/")[2], callee.rpartition("/sidecar/")[2]] += 1

    with Group(2, restarts=1, needs_connection=True, diagnose=True, stall_after=5) as group:
        pods = group.add_all(waiter=True)
        group.run(5)
        sys.setprofile(note)
        try:
            event(pods)
            group.run(seconds)
        finally:
            sys.setprofile(None)
    return calls
