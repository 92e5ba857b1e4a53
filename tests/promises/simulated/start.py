"""One launch without --restarts, and the promises that it must keep.

Something holds the group back. Faults land before, at and after the moment that it is lifted, if
it ever is. Then the group must be released; or else every pod that is shut must name a true cause.
"""

import random

from sidecar.messages.states import Cause
from sidecar.neighbours import watched_by
from sidecar.wait_client.lifecycle import Stage
from tests.promises.simulated.faults import Faults, any_size
from tests.rig.sim.group import Group

PATIENCE = 150
BROKEN_POLL = 15  # how long after a fault a member may still be waiting on a dead connection
HOLDS = {
    "absence": {Cause.MISSING},
    "no record": {Cause.MISSING},
    "no sidecar": {Cause.REFUSED},
    "requirement": {Cause.REQUIREMENT},
    "waiter": {Cause.WAITER},
    "stale record": {Cause.UNREACHABLE, Cause.LINK},
    "link": {Cause.UNREACHABLE, Cause.LINK},
}


def launch(seed):
    chance = random.Random(f"start {seed}")
    held_by = list(HOLDS)[seed % len(HOLDS)]
    size = max(any_size(chance), 3 * (held_by == "link"))
    options = {
        "leader_first": chance.random() < 0.15,
        "master_port": chance.choice([29500, None]),
        "may_finish": chance.random() < 0.5,
    }
    with Group(size, seed, **options) as group:
        return Launch(group, held_by).run()


class Launch:
    def __init__(self, group, held_by):
        self.group, self.clock, self.chance = group, group.clock, group.chance
        self.faults = Faults(group)
        self.reached = self.faults.reached
        self.holdout, self.held_by = self.faults.victim(), held_by
        self.link = self.holdout, self.chance.choice(watched_by(self.holdout, group.size))
        if held_by == "link" and group.size <= 16 and self.chance.random() < 0.6:
            self.holdout, self.link = 1, (1, 2)  # The leader cannot see this one for itself.
        self.has_waiters = self.chance.random() < 0.4
        self.has_init = self.chance.random() < 0.5
        self.is_held = True
        self.admitted = set()  # incarnations
        self.first_release = None
        self.ending = self.chance.choices(
            [self.stay, self.leader_ends, self.member_dies, self.member_finishes], [4, 3, 2, 2]
        )[0]
        if group.size < 3 and self.ending != self.leader_ends:
            self.ending = self.stay
        group.on_change = self.changed

    def run(self):
        chance, clock = self.chance, self.clock
        self.hold()
        lift = chance.uniform(2, 8)
        for _ in range(chance.randint(0, 3)):
            fault = chance.choices([self.faults.any, self.replace, self.add_twin], [6, 3, 1])[0]
            clock.after(chance.uniform(1.6, lift + 1 * (self.ending == self.stay)), fault)
        self.group.run(lift)
        if chance.random() < 0.15:
            self.check_true_cause(
                {self.holdout, self.link[1]} if self.held_by == "link" else {self.holdout},
                HOLDS[self.held_by],
            )
            return self.reached
        self.lift()
        self.wait_for(lambda: self.first_release is not None, "nobody is released")
        self.ending(check=True)
        return self.reached

    def hold(self):
        for rank in range(self.group.size):
            if (rank, self.held_by) != (self.holdout, "absence"):
                self.clock.after(self.chance.uniform(0, 1.5), self.arrive, rank)
        if self.held_by == "link":
            self.group.network.cuts.append(self.link)
        if self.held_by == "stale record":
            self.group.network.records[self.group.roster[self.holdout].host] = ["10.9.9.9"]

    def lift(self):
        group, pod = self.group, self.group.pods.get(self.holdout)
        self.is_held = False
        if self.held_by == "link":
            group.network.cuts.remove(self.link)
        if pod is None:
            self.arrive(self.holdout)
            return
        if self.held_by in ("no record", "stale record"):
            group.network.records[pod.name] = [pod.address]
        if self.held_by == "no sidecar":
            pod.start_sidecar()
        if self.held_by == "waiter":
            self.start_gate(pod)
        pod.meet_requirements()

    def arrive(self, rank):
        by = self.held_by if self.is_held and rank == self.holdout else ""
        has_waiter = self.has_waiters or by == "waiter"
        pod = self.group.add(
            rank,
            publish=by not in ("no record", "stale record"),
            sidecar=by != "no sidecar",
            needs_waiter=has_waiter,
            requirements=["db"] * (by == "requirement"),
        )
        if has_waiter and by != "waiter":
            self.start_gate(pod)
        if rank == 0:
            self.clock.after(self.chance.uniform(0, 12), setattr, pod, "listens", True)
            self.faults.ends = max(self.faults.ends, self.clock.now + 12 * pod.role.leader_first)

    def start_gate(self, pod):
        def passes():
            assert pod.state.launch, "an init container passed a gate that was shut"
            self.reached["an init container passes the gate"] = 1
            if self.chance.random() < 0.7:
                self.clock.after(self.chance.uniform(0, 2), wrap)

        def wrap():
            pod.start_waiter(after_init=True)
            self.clock.after(3.1, check, pod.waiter)

        def check(wrapper):
            is_held = wrapper and wrapper is pod.waiter and wrapper.state.stage is Stage.HELD
            assert not (is_held and wrapper.state.after_init), "a wrapper held its command"

        pod.start_waiter(then=passes if self.has_init else None)

    def replace(self):
        rank = self.faults.victim()
        if (old := self.group.pods.get(rank)) is None or self.is_ending:
            return
        self.reached["a released pod is replaced"] |= old.released
        self.reached["the leader is replaced"] |= rank == 0
        if self.chance.random() < 0.4:
            self.reached["a record is stale"] = 1
            self.faults.stale_record(rank)
        if self.chance.random() < 0.4:
            self.reached["a name has two addresses"] = 1
            old.say_goodbye()
            self.faults.until(self.faults.how_long(), old.shut_down, rank)
            self.faults.until(self.faults.ends - self.clock.now + 6, old.die, rank)
        else:
            old.die(silently=self.chance.random() < 0.3)
            self.faults.until(0, lambda: None, rank)
        self.arrive(rank)

    def add_twin(self):
        """A second live pod at a rank, for a while."""
        rank = self.faults.victim()
        if (first := self.group.pods.get(rank)) and rank != self.holdout and not self.is_ending:
            self.reached["two pods are at one rank"] = 1
            self.arrive(rank)
            twin, self.group.pods[rank] = self.group.pods[rank], first
            self.faults.until(self.faults.how_long(), twin.die, rank)

    @property
    def is_ending(self):
        return self.first_release is not None and self.ending != self.stay

    def changed(self, pod, before):
        state = pod.state
        if before.launch:
            assert state.launch, "open did not stay open"
        if state.admitted != before.admitted:
            assert not self.is_held, "released early"
            self.admitted |= {state.incarnation, *state.admitted}
            if self.first_release is None:
                self.first_release, self.first_leader = self.clock.now, pod
                self.clock.after(0, self.ending)
        if state.launch and not before.launch:
            has_joined = not state.leader and self.first_release is not None
            assert has_joined or state.incarnation in self.admitted, "released though not counted"
            leaders = [each for each in self.group.every_pod if each.rank == 0]
            is_first = pod.role.leader_first and pod.rank
            assert not is_first or any(each.listens for each in leaders), (
                "released before the master"
            )

    # Each ending is called at the first admission, and again to check how things turn out.

    def stay(self, check=False):
        if not check:
            self.faults.any()
            return
        self.group.run(1.1)
        pods = self.group.pods.values()
        self.wait_for(lambda: all(pod.released and pod.core.whole for pod in pods), "not released")

    def leader_ends(self, check=False):
        """Together: the leader's job ends at once, while a member has yet to hear."""
        leader = self.first_leader
        if not check:
            leader.listens = True
            self.counted = self.counted_members()
            for pod in self.counted[:1]:
                pod.freeze(self.chance.uniform(0, 1.5))
            self.reached["the leader leaves before a counted pod has heard"] |= any(
                not pod.state.launch for pod in self.counted
            )
            self.clock.after(0.06 * leader.role.leader_first, leader.shut_down)
            return
        self.group.run(10)
        calm = [
            pod
            for pod in self.counted
            if self.faults.disturbed.get(pod.rank, -99) < self.first_release - BROKEN_POLL
        ]
        assert all(pod.state.launch for pod in calm if pod.alive and self.was_followed[pod]), (
            "a counted pod was left behind"
        )

    def member_dies(self, check=False):
        """Together: the group stops being whole before every counted pod has heard."""
        if not check:
            self.counted = self.counted_members()
            self.lost = self.group.pods[self.group.size - 1]
            self.lost.die()
            self.reached["the group breaks before a counted pod has heard"] |= any(
                pod.alive and not pod.state.launch for pod in self.counted
            )
            self.faults.restart(1)
            return
        self.check_counted_are_released()
        self.replace_for_good(1)
        # If it was a replacement that nobody saw, the last word on its rank is the old pod's.
        said_goodbye = any(p.is_deleted for p in self.group.every_pod if p.rank == self.lost.rank)
        self.check_true_cause({self.lost.rank}, {Cause.MISSING, *[Cause.LEAVING] * said_goodbye})

    def member_finishes(self, check=False):
        """It is remembered as finished, through a pause or a restart of the leader."""
        if not check:
            return
        self.stay(check=True)
        if self.faults.broke_connections:  # no goodbye gets through those
            self.group.run(self.faults.ends + BROKEN_POLL - self.clock.now)
        last = self.group.pods[self.group.size - 1]
        self.wait_for(lambda: last.start_waiter() or last.waiter.tree.is_alive, "no command starts")
        self.chance.choice([self.group.pods[0].freeze, self.group.pods[0].restart_sidecar])(0.6)
        last.waiter.tree.end(0)
        self.group.run(2, lambda: last.ended)
        last.shut_down()
        self.group.run(8)
        self.group.pods[0].restart_sidecar()
        self.reached["a rank finishes while the leader is away"] = 1
        self.replace_for_good(1)
        self.check_true_cause({last.rank}, {Cause.FINISHED})
        assert self.group.pods[0].view.group.lost == 0, "a finished rank counts as lost"
        is_held = self.group.pods[1].role.leader_first
        assert self.group.pods[1].released != is_held, "a retried pod waits for a finished rank"

    def counted_members(self):
        admitted = self.first_leader.state.admitted
        pods = [p for p in self.group.every_pod if p.rank and p.state.incarnation in admitted]
        self.was_followed = {
            pod: pod.is_up
            and pod.core.peers[0].answers
            and pod.core.peers[0].address == self.first_leader.address
            for pod in pods
        }
        return pods

    def check_counted_are_released(self):
        leader = self.first_leader

        def are_released():
            is_gone = leader is not self.group.pods[0] or not leader.alive
            return is_gone or all(pod.state.launch or not pod.alive for pod in self.counted)

        self.wait_for(are_released, "a counted pod was left behind")

    def replace_for_good(self, rank):
        self.group.pods[rank].die()
        self.arrive(rank)

    def wait_for(self, condition, otherwise):
        self.group.run(self.faults.ends - self.clock.now)
        while self.faults.ends > self.clock.now:
            self.group.run(self.faults.ends - self.clock.now)
        assert self.group.run(PATIENCE, condition), f"{otherwise}: {self.summaries()}"

    def check_true_cause(self, culprits, causes):
        """Once things have settled, every pod names the fault, and blames nobody else."""
        self.reached["a pod stays shut"] = 1

        def is_true(pod):
            view = pod.view
            named = {finding.cause for finding in view.group.findings}
            teller = pod if view.leaderless else self.group.pods[0]
            ranks = teller.sidecar.driver.view.rank_table().ranks
            blamed = {r for r, s in enumerate(ranks) if s.cause not in (None, Cause.UNKNOWN)}
            if view.leaderless or pod.rank in culprits:  # it may see the fault from the other side
                return bool(named) and view.group.present < self.group.size
            return named and named <= causes | {Cause.CUT_OFF} and blamed and blamed <= culprits

        def all_true():
            return all(is_true(pod) for pod in self.group.pods.values() if pod.is_up)

        self.wait_for(lambda: self.group.run(3) or all_true(), "no true cause is named")

    def summaries(self):
        pods = self.group.pods.items()
        return "".join(f"\n  {rank}: {pod.summary}" for rank, pod in sorted(pods) if pod.is_up)
