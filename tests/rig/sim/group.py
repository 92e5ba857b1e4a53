"""Pods, their sidecars and what can happen to them."""

import asyncio
import itertools
import random

from sidecar.messages.observation import identify
from sidecar.messages.pod_options import PodOptions
from sidecar.messages.stored import PodState
from sidecar.neighbours import watched_by
from sidecar.report.hints import Surroundings
from sidecar.roster import parse_peers
from sidecar.runtime.driver import Driver
from sidecar.runtime.watch.peers import Peers
from tests.rig.sim.clock import Clock, Loop
from tests.rig.sim.network import Asker, Network
from tests.rig.sim.waiter import Waiter

EPOCH = 1.8e9


class Group:
    """`role` has the fields of a PodOptions that every pod shares."""

    def __init__(self, size, seed=0, **role):
        random.seed(seed)  # the loops' jitter
        self.size, self.role, self.chance = size, role, random.Random(seed)
        self.clock = Clock()
        self.network = Network(self.clock, self.chance)
        self.roster = parse_peers("job-{rank}.svc", size, 7411)
        self.pods = {}  # the latest of each rank
        self.every_pod = []
        self.on_change = self.on_action = self.on_stage = self.on_amnesia = lambda *_: None
        self.numbers = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pod in self.every_pod:
            pod.stop_sidecar()

    def add(self, rank, **options):
        self.pods[rank] = Pod(self, rank, **options)
        return self.pods[rank]

    def add_all(self, **options):
        return [self.add(rank, **options) for rank in range(self.size)]

    def run(self, seconds, until=None):
        came_true = self.clock.run(seconds, until)
        if self.clock.errors:
            raise self.clock.errors[0]
        return came_true

    def released(self):
        return [rank for rank, pod in sorted(self.pods.items()) if pod.released]


class Pod:
    def __init__(
        self, group, rank, publish=True, sidecar=True, waiter=False, claims=None, skew=0, **role
    ):
        self.group, self.clock, self.rank, self.skew = group, group.clock, rank, skew
        number = next(group.numbers)
        self.name, self.address = group.roster[rank].host, f"10.0.{number // 250}.{number % 250}"
        self.born, self.state = self.clock.now, PodState(f"{number:x}")
        claims = rank if claims is None else claims
        self.role = PodOptions(
            identify(group.roster, claims, "", ""),
            watched_by(claims, group.size),
            **{"master_port": 29500, "node": f"gpu-{number}", **group.role, **role},
            epoch=EPOCH + skew + self.born,
        )
        self.stored = self.state  # What is in its state directory.
        self.disk = "sound"  # Or "full", or "read-only".
        self.is_deleted = False
        self.alive, self.met, self.listens = True, False, False
        self.sidecar = self.waiter = self.ended = None  # `ended`: a waiter that was told to exit
        self.last_word = 0.0  # when the latest line from a waiter reaches the sidecar
        group.network.pods[self.address] = self
        group.every_pod.append(self)
        if publish:
            self.publish()
        if sidecar:
            self.start_sidecar()
        if waiter:
            self.start_waiter()

    @property
    def core(self):
        return self.sidecar.driver.participant

    @property
    def is_up(self):
        return bool(self.sidecar and self.sidecar.driver)

    @property
    def released(self):
        return self.is_up and self.core.released

    @property
    def view(self):
        return self.sidecar.driver.view.snapshot(self.sidecar.now())

    @property
    def summary(self):
        return self.view.summary

    def status_of(self, rank):
        return self.sidecar.driver.view.rank_table().ranks[rank]

    def publish(self):
        if self.alive:
            self.group.network.records.setdefault(self.name, []).append(self.address)

    def unpublish(self):
        records = self.group.network.records
        records[self.name] = [each for each in records.get(self.name, []) if each != self.address]

    def start_sidecar(self):
        if self.alive and not self.sidecar and not self.is_deleted:
            self.sidecar = Sidecar(self)

    def stop_sidecar(self, silently=False):
        sidecar, self.sidecar = self.sidecar, None
        if sidecar:
            sidecar.loop.dead = True
            for request in () if silently else sidecar.serving:
                request.reset()
            for request in () if silently else sidecar.asking:
                request.server.loop.call_soon(request.hang_up)

    def restart_sidecar(self, after=0.5):
        self.stop_sidecar()
        self.clock.after(after, self.start_sidecar)

    def freeze(self, seconds):
        if self.sidecar:
            self.sidecar.loop.thaws = max(self.sidecar.loop.thaws, self.clock.now + seconds)

    def start_waiter(self, **options):
        if self.alive and not self.waiter:
            self.waiter = Waiter(self, **options)

    def meet_requirements(self):
        self.met = True
        self.tell(lambda sidecar: sidecar.recall())

    def die(self, silently=False):
        """SIGKILL; or `silently`, the loss of its node."""
        self.alive = False
        self.stop_sidecar(silently)
        if self.waiter:
            self.waiter.die()
        self.group.network.pods.pop(self.address, None)
        self.unpublish()

    def say_goodbye(self):
        """Its preStop hook. The kubelet restarts nothing in a pod that is being deleted."""
        self.is_deleted = True
        self.tell(lambda sidecar: sidecar.driver.spawn(sidecar.driver.hook_ran()))

    def shut_down(self):
        """SIGTERM to its sidecar, and then its end."""

        async def leave(driver):
            await driver.leave()
            self.clock.after(0, self.die)

        if self.sidecar:
            self.tell(lambda sidecar: sidecar.driver.spawn(leave(sidecar.driver)))
        else:
            self.die()

    def tell(self, action, after=0):
        """Run `action(sidecar)` in the sidecar that is up now, if it lives that long."""
        if sidecar := self.sidecar:
            sidecar.loop.call_later(after, action, sidecar)


class Sidecar:
    """One process. To its driver, it is the outside world."""

    def __init__(self, pod):
        self.pod, self.loop, self.driver = pod, Loop(pod.clock), None
        self.serving, self.asking = {}, {}
        self._clock, self._network = pod.clock, pod.group.network
        self.loop.call_soon(self._start)

    def _start(self):
        pod = self.pod
        around = Surroundings(pod.group.roster)
        if pod.stored is not pod.state:
            pod.group.on_amnesia(pod)
            pod.state = pod.stored or PodState(f"{next(pod.group.numbers):x}")
        self.driver = _Driver(
            pod.role, pod.state, around, self, self.now() * (pod.state.arrived is not None)
        )
        self.driver.failed.add_done_callback(lambda f: self._clock.errors.append(f.exception()))
        self.peers = Peers(self.driver, pod.group.roster)
        self.peers.start()
        self.recall()
        self.loop.call_later(1.1, self.look_at_lock)
        if pod.waiter:
            pod.waiter.connect()

    def recall(self):
        """What a real sidecar finds by looking at its own pod."""
        core, pod = self.driver.participant, self.pod
        for label in core.options.requirements:
            core.requirement(label, None if pod.met else "connection refused", self.now())
        self.look_at_lock()

    def look_at_lock(self):
        core = self.driver.participant
        if core.supervision.needs_lock(core.state):
            core.lock_seen(self.pod.waiter is not None, self.now())
        self.driver.settle()

    def now(self):
        return self._clock.now - self.pod.born

    def wall_clock(self):
        return EPOCH + self.pod.skew + self._clock.now

    def lagged_within(self, seconds):
        return self.loop.thaws >= 0 and self._clock.now - self.loop.thaws < seconds

    def asker(self, rank):
        return Asker(self._network, self, rank)

    async def look_up(self, name, both_families, known=""):
        return await self._network.look_up(name, known)

    async def dial(self, address, port):
        await asyncio.sleep(self._network.delay())

    def free_port(self):
        return 20_000 + int(self.pod.state.incarnation, 16)

    def listens(self, port):
        waiter = self.pod.waiter
        has_ended = self.pod.role.restarts is not None and not (waiter and waiter.tree.is_alive)
        return self.pod.listens and not has_ended


class _Driver(Driver):
    def _store(self):
        pod = self.machine.pod
        before, pod.state = pod.state, self.participant.state
        if pod.disk == "sound":
            pod.stored = pod.state
        elif pod.disk == "full" and pod.stored and pod.state.outdates(pod.stored):
            pod.stored = None
        if before is not pod.state:
            pod.group.on_change(pod, before)

    def _tell_waiters(self):
        if waiter := self.machine.pod.waiter:
            waiter.tell(self.machine)
