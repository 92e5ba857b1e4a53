"""`/peers` bodies from simulated groups, for states that real pods take minutes to reach."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

from sidecar.messages.wire import Flaw
from tests.api.stand_in import peers_of
from tests.rig.sim.group import Group
from tests.rig.sim.watcher import IN_ALL_REDUCE, READING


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
