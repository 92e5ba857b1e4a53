"""One watched launch: a healthy job that often waits or is silent, and then perhaps a hang.

No stall may be reported for the healthy job, and nobody but the culprit may ever be named. Only a
trainer with counters can do without --stall-after.
"""

import random

from sidecar.messages.states import Phase
from tests.promises.simulated.faults import Faults, any_size
from tests.rig.sim.group import Group
from tests.rig.sim.watcher import AT_A_BARRIER, EVALUATING, IN_ALL_REDUCE, READING, STOPPED

TIMED_OUT = "Timed out waiting 1800000ms for recv operation to complete"
CLOSED = "Connection closed by peer"
PROMISED_DELAY, PATIENCE = 5, 200


def launch(seed):
    chance = random.Random(f"stall {seed}")
    restarts, stall_after = chance.choice([None, 3]), chance.choice([3, 3, 10, 10, None])
    options = {
        "diagnose": True,
        "stall_after": stall_after,
        "restarts": restarts,
        "restarts_on_stall": bool(restarts and stall_after) and chance.random() < 0.5,
        "needs_connection": True,
    }
    with Group(max(2, any_size(chance)), seed, **options) as group:
        return Launch(group).run()


class Launch:
    def __init__(self, group):
        self.group, self.clock, self.chance = group, group.clock, group.chance
        self.faults = Faults(group)
        self.reached = self.faults.reached
        self.stall_after = group.role["stall_after"] or 60
        self.has_counters = not group.role["stall_after"] or self.chance.random() < 0.7
        self.culprit, self.has_hung = None, False
        self.pods = group.add_all(waiter=True)
        self.leader = self.pods[0]

    def run(self):
        assert self.group.run(60, lambda: self.runs_in(1)), "the job did not start"
        self.chance.choice([self.one_rank_logs, self.ranks_take_turns])()
        self.settle()
        assert self.runs_in(1), "a healthy job was stopped"
        self.faults.count, self.culprit = 0, self.faults.victim()
        ends = [self.hang, self.hang, self.hang_together, self.crash_slowly]
        ends += [self.mismatch, self.run_slowly] * (self.has_counters and len(self.pods) > 2)
        self.chance.choice(ends)()
        return self.reached

    def one_rank_logs(self):
        self.reached["one rank logs for all"] = 1
        self.pause_all_but(self.faults.victim())
        self.spoil()
        self.watch(2 * self.stall_after)

    def ranks_take_turns(self):
        """Each is silent for a long time, but never all at once."""
        self.reached["ranks take turns to print"] = 1
        for _ in range(3):
            self.pause_all_but(self.faults.victim())
            self.spoil()
            self.watch(self.stall_after * self.chance.uniform(0.5, 2))

    def hang(self):
        self.has_hung = True
        self.pause_all_but(None)
        stuck = self.chance.choice([READING, STOPPED]) if self.has_counters else STOPPED
        prints = self.has_counters and self.chance.random() < 0.5
        self.watcher(self.culprit).pause(stuck, has_counters=self.has_counters, prints=prints)
        if self.chance.random() < 0.3:
            self.reached["a fault comes during a hang"] = 1
            self.spoil()
        assert self.await_stall() == (self.culprit,), f"nobody was named: {self.leader.summary}"
        self.reached["a stall names its culprit"] = 1
        if self.group.role["restarts_on_stall"]:
            assert self.watch(PATIENCE, lambda: self.runs_in(2)), "a stall restarted nothing"
            assert self.leader.state.history.failures[-1].rank == self.culprit
            self.reached["a stall restarts the group"] = 1
        elif self.chance.random() < 0.5:
            self.time_out()
        else:
            self.settle()
            assert self.runs_in(1), "a report stopped the job"
            self.reached["a hang ends by itself"] = 1

    def hang_together(self):
        """Without counters, a rank that is somewhere else is no more than an observation."""
        self.has_hung = True
        self.pause_all_but(None)
        if not self.has_counters:
            self.watcher(self.culprit).pause(READING, has_counters=False)
        self.culprit = None
        if self.group.role["stall_after"]:
            self.await_stall()
        else:
            assert self.watch(PATIENCE, lambda: self.waiting), "no wait was reported"
        self.reached["a stall names nobody"] = 1

    def mismatch(self):
        self.has_hung = True
        self.pause_all_but(None)
        self.watcher(self.culprit).pause(AT_A_BARRIER)
        assert self.await_stall() == (self.culprit,), f"nobody was named: {self.leader.summary}"
        self.reached["collectives do not match"] = 1

    def run_slowly(self):
        for pod in self.pods:
            self.watcher(pod.rank).run_with_waits(10 if pod.rank == self.culprit else 80)
        assert self.watch(PATIENCE, lambda: self.waiting), "no slow rank was reported"
        assert self.waiting.ranks == (self.culprit,)
        self.reached["a rank is slow"] = 1

    def time_out(self):
        self.watch(max(0, self.faults.ends - self.clock.now) + PROMISED_DELAY)
        self.await_stall()
        victim = self.chance.choice([pod for pod in self.pods if pod.rank != self.culprit])
        self.watcher(victim.rank).resume()  # It prints its error.
        self.fail(victim, self.chance.uniform(0, 2), "RuntimeError", TIMED_OUT)
        self.await_culprit()
        self.reached["a victim times out"] = 1

    def crash_slowly(self):
        for pod in self.pods:
            if pod.rank == self.culprit:
                self.fail(pod, self.chance.uniform(1, 8), "ValueError", "a bad batch")
            else:
                self.fail(pod, self.chance.uniform(0, 0.5), "RuntimeError", CLOSED)
        failure = self.await_culprit()
        assert not failure.named or "ValueError" in failure.how
        self.reached["a culprit cleans up slowly"] = 1

    def fail(self, pod, clean_up, kind, message):
        self.watcher(pod.rank).raise_error(kind, message)
        self.clock.after(clean_up, pod.waiter.tree.end, 1)

    def await_stall(self):
        """Returns the ranks that are named. Under --on-stall restart, a failure names them."""

        def found():
            return self.has_failed or (self.leader.is_up and self.leader.core.stall)

        patience = self.stall_after + (PROMISED_DELAY if self.is_calm else PATIENCE)
        assert self.watch(patience, found), f"no stall was reported: {self.leader.summary}"
        if self.has_failed:
            return tuple(each.rank for each in self.leader.state.history.failures if each.named)
        return self.leader.core.stall.ranks

    def await_culprit(self):
        assert self.watch(PATIENCE, lambda: self.has_failed), "no failure was recorded"
        failure = self.leader.state.history.failures[0]
        assert not failure.named or failure.rank == self.culprit, f"a victim was blamed: {failure}"
        assert failure.named or not self.is_calm, f"the culprit was not named: {failure}"
        return failure

    def watch(self, seconds, until=lambda: False):
        def look():
            stall = self.leader.is_up and self.leader.core.inquiry.stall
            assert not stall or self.has_hung, f"a false stall: {stall}"
            assert not stall or set(stall.ranks) <= {self.culprit}, f"a wrong rank: {stall}"
            return until()

        return self.group.run(seconds, look)

    def settle(self):
        """Every rank makes progress again, and every fault passes."""
        for pod in self.pods:
            self.watcher(pod.rank).resume()
        self.watch(max(0, self.faults.ends - self.clock.now) + 1)

        def is_well():
            return all(
                pod.is_up and pod.core.whole and not pod.view.group.stall for pod in self.pods
            )

        assert self.watch(PATIENCE, is_well), f"a stall is still shown: {self.leader.summary}"

    def spoil(self):
        if self.chance.random() < 0.7:
            self.reached["a fault comes while ranks are silent"] = 1
            self.faults.any()

    def pause_all_but(self, rank):
        for pod in self.pods:
            worker = EVALUATING if pod.rank == rank else IN_ALL_REDUCE
            self.watcher(pod.rank).resume()
            self.watcher(pod.rank).pause(
                worker, has_counters=self.has_counters, prints=pod.rank == rank
            )

    def watcher(self, rank):
        return self.pods[rank].waiter.tree.watcher

    def runs_in(self, number):
        return all(
            pod.waiter and pod.waiter.tree.command_lives and pod.waiter.state.round == number
            for pod in self.pods
        ) and all(pod.state.phase is Phase.RELEASED for pod in self.pods)

    @property
    def waiting(self):
        return self.leader.is_up and self.leader.core.inquiry.waiting

    @property
    def has_failed(self):
        return bool(self.leader.state.history.failures)

    @property
    def is_calm(self):
        """A connection that broke silently may go unnoticed for a while after the fault."""
        is_sound = not self.faults.count and not self.faults.broke_connections
        return is_sound and self.group.network.slowest < 0.01
