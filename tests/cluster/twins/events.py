"""What can happen to a running job. Each function returns when the jobs should have recovered."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

from tests.cluster.namespace import until
from tests.cluster.twins.nodes import spare_node, switch

_CONTROLLER_PATIENCE = 45  # for a replacement, which a Job makes only after its back-off


def crash(run, order="crash"):
    run.grow_old()
    run.begin_event()
    run.tell_victims(order)
    run.await_recovery()


def oom_kill(run):
    crash(run, "leak")


def clean_exit(run):
    crash(run, "quit")


def two_crashes(run):
    crash(run)
    crash(run)


def slow_eviction(run):
    run.tell_victims("save-slowly")
    eviction(run)


def eviction(run):
    run.grow_old()
    run.begin_event()
    run.evict_victims()
    run.await_recovery()


def eviction_with_no_room(run):
    run.grow_old()
    run.begin_event()
    run.make_room(range(0))
    run.evict_victims()
    time.sleep(45)
    run.make_room(range(run.size))
    run.await_recovery()


def drain(run):
    run.grow_old()
    run.begin_event()
    run.namespace.kubectl("drain", run.spare_node, "--ignore-daemonsets", "--delete-emptydir-data")
    run.await_recovery()


def power_cut(run):
    """Where no controller replaces the lost pod, an administrator deletes it by force."""
    run.begin_event()
    switch("off", run.spare_node)
    _await_evictions(run)
    deadline = time.monotonic() + _CONTROLLER_PATIENCE

    def stuck():
        return [twin for twin in run.twins if not (twin.is_replaced or twin.ended_at())]

    while stuck() and time.monotonic() < deadline:
        time.sleep(0.5)
    for twin in stuck():
        twin.needed_help = True
        run.namespace.kubectl("delete", "pod", twin.victim.name, "--force")
    run.await_recovery()


def short_partition(run):
    run.begin_event()
    switch("disconnect", run.spare_node)
    time.sleep(20)  # long enough for the sidecars to lose each other
    switch("connect", run.spare_node)
    time.sleep(25)  # by now a trainer that was still cut off would have timed out


def long_partition(run):
    run.begin_event()
    switch("disconnect", run.spare_node)
    _await_evictions(run)
    time.sleep(20)
    switch("connect", run.spare_node)
    run.await_recovery()


def _await_evictions(run):
    until(lambda: all(twin.victim.is_deleted for twin in run.twins), "the evictions")


class Event(NamedTuple):
    happen: Callable
    hits_leader: bool = False
    needs_node: bool = False
    kinds: tuple = ("job", "statefulset")
    restarts: int | None = 3  # With None, `inject` is given no option.
    backoff_limit: int = 6
    collective_timeout: float = 40
    saves: bool = False  # The victim gets SIGTERM while it trains, and so saves a checkpoint.
    in_place: bool = False  # Muster recovers with no new pod.


_NO_RETRIES = {"kinds": ("job",), "backoff_limit": 0}

# The slowest come first, so that parallel runs end together.
EVENTS = {
    "dead-member": Event(power_cut, needs_node=True),
    "spent-budget": Event(two_crashes, restarts=1),
    "dead-leader": Event(power_cut, hits_leader=True, needs_node=True),
    "no-room": Event(eviction_with_no_room, saves=True),
    "eviction": Event(slow_eviction, saves=True),
    "eviction-by-default": Event(slow_eviction, restarts=None, saves=True),
    "crash": Event(crash, in_place=True),
    "crash-by-default": Event(crash, restarts=None),
    # Its trainers must still be waiting for each other when the link is back.
    "long-partition": Event(long_partition, needs_node=True, collective_timeout=300, saves=True),
    "dead-node-no-retries": Event(
        power_cut, needs_node=True, collective_timeout=300, **_NO_RETRIES
    ),
    "drain": Event(drain, hits_leader=True, needs_node=True, saves=True),
    "oom-kill": Event(oom_kill),
    "short-partition": Event(short_partition, needs_node=True, in_place=True),
    "clean-exit": Event(clean_exit, kinds=("statefulset",)),
    "eviction-no-retries": Event(eviction, saves=True, **_NO_RETRIES),
}


def play(run, event, *options):
    """Start the jobs and put them through `event`. Returns their outcomes."""
    restarts = [] if event.restarts is None else ["--restarts", str(event.restarts)]
    with spare_node(run.namespace) if event.needs_node else nullcontext() as node:
        run.start(event, [*restarts, *options], node)
        event.happen(run)
        return run.outcomes()
