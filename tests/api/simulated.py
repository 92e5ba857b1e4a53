"""`/peers` bodies from simulated groups, for states that real pods take minutes to reach."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

from pydantic_core import to_jsonable_python

from sidecar.api import bodies
from sidecar.messages.wire import Flaw
from tests.rig.sim.group import Group
from tests.rig.sim.watcher import EVALUATING, IN_ALL_REDUCE, READING


def peers_of(pod):
    """The `/peers` body of a simulated pod."""
    view, now = pod.sidecar.driver.view, pod.sidecar.now()
    if pod.rank and (leader := pod.group.pods[0]).is_up:
        view.table_fetched(leader.sidecar.driver.view.rank_table(), now)
    return to_jsonable_python(bodies.peers(view.with_ranks(now), pod.group.roster))


def scene(play):
    """Play it once, on another thread: the simulator and Playwright each need a thread's loop."""

    @cache
    def played(*args, **options):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(play, *args, **options).result()

    return played


def warn(pod, *flaws):
    def checked(sidecar):
        sidecar.driver.participant.checked(flaws, False, sidecar.now())
        sidecar.driver.settle()

    pod.tell(checked)


@scene
def failed_twice():
    """Rank 2 failed 15 minutes and 40 seconds ago. A warning came in between."""
    with Group(6, restarts=5) as group:
        pods = [group.add(rank, waiter=True, node=f"gpu-{rank + 1}") for rank in range(6)]
        group.run(60)
        pods[2].waiter.tree.end(1)
        group.run(600)
        warn(pods[5], Flaw("shm", "/dev/shm is 64 MiB", "mount more"))
        group.run(270)
        pods[2].waiter.tree.end(1)
        group.run(40.5)
        return peers_of(pods[1])


@scene
def held_by_warnings(strict):
    """Ranks 1 to 10 each have a warning of their own."""
    with Group(11, strict=strict) as group:
        pods = group.add_all()
        for pod in pods[1:]:
            warn(pod, Flaw("nnodes", f"NNODES is {pod.rank} in a group of 11", "correct it"))
        group.run(5)
        return peers_of(pods[3])


@scene
def replaced():
    """Rank 2 was the last to arrive. A minute later, rank 1 was replaced."""
    with Group(3) as group:
        for rank in range(3):
            group.add(rank)
            group.run(3)
        group.run(60)
        group.pods[1].die()
        group.add(1)
        group.run(5)
        return peers_of(group.pods[2])


@scene
def leaderless():
    with Group(3) as group:
        member = group.add(1)
        group.add(0, publish=False, sidecar=False)
        group.run(5)
        return peers_of(member)


@scene
def stalled():
    with Group(8, stall_after=60, diagnose=True, needs_connection=True) as group:
        pods = [group.add(rank, waiter=True, node=f"gpu-{rank + 1}") for rank in range(8)]
        group.run(10)
        for pod in pods:
            workers = [READING] if pod.rank == 1 else [IN_ALL_REDUCE] * 2
            pod.waiter.tree.watcher.pause(*workers)
        group.run(310)
        return peers_of(pods[3])


@scene
def waiting_for_rank_1(slow=False):
    """It has been evaluating for five minutes, or it is `slow` at every step."""
    with Group(8, diagnose=True, needs_connection=True) as group:
        pods = [group.add(rank, waiter=True, node=f"gpu-{rank + 1}") for rank in range(8)]
        group.run(10)
        for pod in pods:
            if slow:
                pod.waiter.tree.watcher.run_with_waits(0 if pod.rank == 1 else 80)
            else:
                pod.waiter.tree.watcher.pause(EVALUATING if pod.rank == 1 else IN_ALL_REDUCE)
        group.run(310)
        return peers_of(pods[3])


@scene
def released():
    with Group(2) as pair:
        member = pair.add_all()[1]
        pair.run(5)
        return peers_of(member)


def whole(size, node=lambda rank: f"gpu-{rank // 2}", **fields):
    """A whole, released group, larger than a simulation can quickly make."""
    peers = [
        {
            "rank": rank,
            "host": f"job-{rank}.svc",
            "address": f"10.0.{rank // 250}.{1 + rank % 250}",
            "ready": True,
            "reason": None,
            "detail": None,
            "node": node(rank),
            "for_seconds": None,
            "arrived_seconds": rank * 7919 % size / size * 12,
            "state": "ready",
            "trouble": False,
            "state_seconds": None,
            "note": None,
        }
        for rank in range(size)
    ]
    counts = {"size": size, "present": size, "summary": f"{size}/{size} present; released"}
    counts["headline"] = released()["headline"] | {"count": size}
    return released() | counts | {"waited_seconds": 14.0, "peers": peers} | fields


def mark(body, ranks, reason, detail=None, **fields):
    for rank in ranks:
        absent = {"ready": False, "reason": reason, "detail": detail, "for_seconds": 20.0}
        body["peers"][rank] |= (
            absent | {"state": reason, "trouble": True, "state_seconds": 20.0} | fields
        )
    present = sum(peer["ready"] for peer in body["peers"])
    headline = body["headline"] | {"count": present}
    return body | {"whole": False, "present": present, "headline": headline}
