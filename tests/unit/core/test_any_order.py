"""The promises, under arrivals, deaths, restarts, replacements and lost or late reports."""

from collections import defaultdict, deque

from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.core.barrier import Observation
from sidecar.core.causes import Cause
from tests.unit.core.group import Group

NEED = "file:///data"
ACTIONS = [
    *["arrive", "meet", "look", "deliver", "exchange", "exchange", "round"] * 2,
    *["die", "leave", "restart", "replace", "lose", "dns_fails"],
]


class World:
    """Keeps its own record of what really happened, to hold the cores' verdicts against."""

    def __init__(self, size):
        self.group, self.size = Group(size), size
        self.wires = defaultdict(deque)  # (watcher, target) -> answers on their way, in order
        self.met = set()  # incarnations whose requirement has been met
        self.heard = defaultdict(dict)  # incarnation -> rank -> who answered last, if anyone
        self.ever_heard = defaultdict(set)  # incarnation -> ranks that have answered it
        self.counted = set()  # incarnations that a leader has admitted
        self.opened = set()

    def arrive(self, rank, _):
        if rank not in self.group.pods:
            self.group.arrive(rank, requirements=[NEED])

    def die(self, rank, _):
        self.group.pods.pop(rank, None)
        self._hang_up(rank)

    def replace(self, rank, _):
        self.die(rank, None)
        self.arrive(rank, None)

    def restart(self, rank, _):
        if pod := self.group.pods.get(rank):
            self.group.restart(rank)
            self.heard.pop(pod.incarnation, None)
            self._hang_up(rank)

    def leave(self, rank, _):
        if pod := self.group.pods.get(rank):
            pod.barrier.leave(pod.now)

    def meet(self, rank, _):
        if pod := self.group.pods.get(rank):
            self.met.add(pod.incarnation)
            pod.barrier.requirement(NEED, None, pod.now)
            self.check()

    def look(self, rank, target):
        if self._watches(rank, target):
            self.wires[rank, target].append(self.group.look(rank, target))

    def dns_fails(self, rank, target):
        if self._watches(rank, target):
            self.wires[rank, target].append(Observation(Cause.DNS_FAILURE))

    def lose(self, rank, target):
        if self.wires[rank, target]:
            self.wires[rank, target].popleft()

    def deliver(self, rank, target):
        if self.wires[rank, target]:
            pod, seen = self.group.pods[rank], self.wires[rank, target].popleft()
            report = seen.answer and seen.answer.report
            staying = report and not report.leaving
            self.heard[pod.incarnation][target] = report.incarnation if staying else None
            if report:
                self.ever_heard[pod.incarnation].add(target)
            pod.observe(target, seen)
            if report and seen.answer.admitted == pod.incarnation:
                assert pod.barrier.opened, "together: it was counted, and has reached the leader"
            self.check()

    def exchange(self, rank, target):
        self.look(rank, target)
        while self.wires[rank, target]:
            self.deliver(rank, target)

    def round(self, first, _):
        for step in range(self.size):
            for target in range(self.size):
                self.exchange((first + step) % self.size, target)

    def check(self):
        if leader := self.group.pods.get(0):
            self._check_admissions(leader)
            progress = leader.view.progress
            assert (progress.present == self.size) == progress.whole
        for pod in self.group.pods.values():
            if pod.barrier.opened:
                assert pod.incarnation in self.counted, "never early"
                self.opened.add(pod.incarnation)
            else:
                assert pod.incarnation not in self.opened, "open stays open"
            assert len(pod.summary) < 300

    def _check_admissions(self, leader):
        if not leader.barrier.opened:
            return
        admitted = {0: leader.incarnation}
        admitted |= {rank: leader.barrier.admitted(rank) for rank in range(1, self.size)}
        assert all(admitted.values()), "together: a release covers every rank"
        if set(admitted.values()) <= self.counted:
            return
        assert not leader.barrier.leaving
        for rank, incarnation in admitted.items():
            assert incarnation in self.met, "never early: a requirement"
            assert self.ever_heard[incarnation] >= set(range(self.size)) - {rank}
            assert rank == 0 or self.heard[leader.incarnation].get(rank) == incarnation
        self.counted |= set(admitted.values())

    def _watches(self, rank, target):
        return rank in self.group.pods and target in self.group.pods[rank].barrier.peers

    def _hang_up(self, rank):
        for target in range(self.size):
            self.wires[rank, target].clear()


def play(size, head_start, script):
    world = World(size)
    for rank in range(size if head_start else 0):
        world.arrive(rank, None)
        world.meet(rank, None)
    for action, rank, target in script:
        getattr(world, action)(rank % size, target % size)
        world.group.time += 0.5
        world.check()
    return world


scripts = st.lists(
    st.tuples(st.sampled_from(ACTIONS), st.integers(0, 3), st.integers(0, 3)),
    min_size=10,
    max_size=60,
)


@settings(max_examples=250)
@given(st.integers(2, 4), st.booleans(), scripts)
def test_a_group_that_becomes_whole_is_released_and_never_before(size, head_start, script):
    world = play(size, head_start, script)

    for rank in range(size):
        pod = world.group.pods.get(rank)
        if not pod or pod.barrier.leaving:
            world.replace(rank, None)
        world.meet(rank, None)
    for _ in range(4):
        world.round(0, None)

    assert world.group.opened() == list(range(size))


@settings(max_examples=250)
@given(st.integers(2, 4), scripts)
def test_whoever_was_counted_opens_even_if_all_the_rest_goes_wrong(size, script):
    world = play(size, True, script)
    pods = world.group.pods
    leader = pods.get(0)
    counted = [
        rank
        for rank, pod in pods.items()
        if rank and leader and leader.barrier.admitted(rank) == pod.incarnation
    ]

    world.leave(0, None)
    for rank in counted:
        world.dns_fails(0, rank)
        world.deliver(0, rank)
        world.exchange(rank, 0)

    assert set(counted) <= set(world.group.opened())
