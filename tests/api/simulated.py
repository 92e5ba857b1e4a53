"""`/peers` bodies from simulated groups, for states that real pods take minutes to reach."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

from sidecar.core.messages import Flaw
from sidecar.core.stalls.messages import StackGroup, Stall, StallCause
from tests.api.stand_in import peers_of
from tests.rig.sim.group import Group


def scene(play):
    """Play it once, on another thread: the simulator and Playwright each need a thread's loop."""

    @cache
    def played(*args, **options):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(play, *args, **options).result()

    return played


def warn(pod, *flaws):
    def checked(sidecar):
        sidecar.driver.barrier.checked(flaws, False, sidecar.now())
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
    odd = ("read_batch (train.py:12)", "<module> (train.py:40)")
    usual = ("all_reduce (distributed_c10d.py:2810)", "<module> (train.py:44)")
    stall = Stall(
        10.0,
        "no output",
        StallCause.ODD_STACK,
        "rank 1 on node gpu-2 is in read_batch (train.py:12), and 7 ranks are in all_reduce",
        (1,),
        "gpu-2",
        (
            StackGroup("2", 1, "in read_batch", odd, True),
            StackGroup("fd", 14, "in all_reduce", usual),
        ),
        detail="is in read_batch (train.py:12)",
    )
    with Group(8) as group:
        pods = group.add_all()
        group.run(320)
        pods[0].core.stall = stall
        warn(pods[0])
        pods[0].tell(lambda sidecar: sidecar.driver._wake_core())
        group.run(2)
        return peers_of(pods[3])
