"""One launch under --restarts, with real failures among faults that are none."""

import random

from sidecar.core.barrier import Phase
from tests.promises.simulated.faults import Faults, any_size
from tests.rig.sim.group import Group

PATIENCE = 200
FATAL = 42


def launch(seed):
    chance = random.Random(f"restart {seed}")
    options = {
        "restarts": chance.choice([0, 1, 2, 3, 5]),
        "fatal_exit_codes": {FATAL},
        "needs_connection": True,
        "leader_first": chance.random() < 0.1,
        "master_port": chance.choice([29500, None]),
    }
    with Group(any_size(chance), seed, **options) as group:
        return Launch(group).run()


class Launch:
    def __init__(self, group):
        self.group, self.clock, self.chance = group, group.clock, group.chance
        self.faults = Faults(group)
        self.reached = self.faults.reached
        self.failed = []  # the rank of each real failure
        self.rounds = {}  # (leader, round) -> the incarnations admitted
        self.finished = False
        group.on_change, group.on_start = self.changed, self.started

    def run(self):
        chance, group = self.chance, self.group
        for rank in range(group.size):
            self.clock.after(chance.uniform(0, 1), self.arrive, rank)
        group.run(1)
        group.run(20, self.all_run)
        failures = [self.crash, self.kill_supervisor, self.lose_pod, self.delete_pod, self.finish]
        for _ in range(chance.randint(1, 4)):
            if chance.random() < 0.45:
                self.faults.any()
            elif not self.finished:
                chance.choices(failures, [10, 2, 4, 3, 1])[0](group.pods[self.faults.victim()])
            group.run(chance.choice([0, 0.02, 0.3, 2, 11]) * chance.random())
        while self.faults.ends > self.clock.now:
            group.run(self.faults.ends - self.clock.now)
        group.run(2)
        assert group.run(PATIENCE, self.has_settled), f"a pod is stranded: {self.summaries()}"
        self.reached["nothing fails, despite faults"] |= not self.failed
        return self.reached

    def arrive(self, rank):
        self.group.add(rank, waiter=True, skew=self.chance.uniform(-1, 1)).listens = True

    def crash(self, pod):
        if pod.waiter and pod.waiter.end_command(FATAL if self.chance.random() < 0.05 else 1):
            self.note_failure(pod)

    def kill_supervisor(self, pod):
        if pod.waiter:
            self.note_failure(pod)
            self.reached["a supervisor dies while its sidecar is down"] |= not pod.sidecar
            pod.waiter.die()
            self.faults.until(self.chance.uniform(0, 2), pod.start_waiter)

    def lose_pod(self, pod):
        self.note_failure(pod)
        self.reached["the leader's pod is lost"] |= pod.rank == 0
        if self.chance.random() < 0.3:
            self.faults.stale_record(pod.rank)
        pod.die(silently=self.chance.random() < 0.3)
        self.replace(pod)
        for other in self.group.pods.values():  # their collectives break
            if other.waiter and self.chance.random() < 0.5:
                self.clock.after(self.chance.uniform(0.1, 0.5), self.crash, other)

    def delete_pod(self, pod):
        if pod.alive and pod.waiter:
            self.note_failure(pod)
            self.reached["a replacement comes while the old pod runs"] |= pod.waiter.is_running
            pod.say_goodbye()
            pod.waiter.terminate()
            self.faults.until(10, pod.die)
            self.replace(pod)

    def finish(self, pod):
        if self.all_run() and pod.waiter.end_command(0):
            self.finished = self.reached["a rank finishes, and then another fails"] = 1
            other = self.group.pods[self.faults.victim()]
            self.faults.until(self.chance.uniform(0, 2), lambda: self.crash(other))

    def replace(self, pod):
        def arrive():
            if self.group.pods[pod.rank] is pod:
                self.arrive(pod.rank)

        self.faults.until(self.chance.uniform(0, 2), arrive)

    def note_failure(self, pod):
        self.failed.append(pod.rank)
        is_restarting = any(p.state.phase is Phase.STOPPING for p in self.group.pods.values())
        self.reached["a rank fails during a restart"] |= is_restarting

    def changed(self, pod, before):
        state, history = pod.state, pod.state.history
        if state.admitted and state.round != before.round:
            self.rounds[state.incarnation, state.round] = {state.incarnation, *state.admitted}
        assert self.failed or state.phase is not Phase.STOPPING, "a healthy job was stopped"
        assert history.failure_count <= len(self.failed), "a false restart"
        assert all(failure.rank in self.failed for failure in history.failures), "a false culprit"

    def started(self, pod, number, attempt):
        assert attempt <= pod.role.restarts, "the budget is overspent"
        earlier = pod.waiter.attempts[:-1]
        if earlier and not self.finished:
            assert attempt > earlier[-1], "an attempt is not counted"
        self.reached["the group restarts"] |= attempt > 0
        counted = self.rounds[pod.state.leader, number] if pod.state.round == number else ()
        for other in self.group.every_pod:
            if other.state.incarnation in counted and other.waiter and other.waiter.is_running:
                assert other.waiter.state.round >= number, "two attempts overlap"

    def all_run(self):
        waiters = [pod.waiter for pod in self.group.pods.values()]
        if len(waiters) < self.group.size or not all(map(_is_healthy, waiters)):
            return False
        return len({waiter.state.round for waiter in waiters}) == 1

    def has_settled(self):
        pods = self.group.pods.values()
        if not all(pod.is_up for pod in pods):
            return False
        if any(pod.state.history.given_up for pod in pods):
            return all(pod.ended and not pod.waiter for pod in pods) and self.check_giving_up()
        if any(pod.state.phase is Phase.FINISHED for pod in pods):
            return all(_is_done_or_told(pod) for pod in pods)
        return self.all_run() and all(pod.core.whole for pod in pods)

    def check_giving_up(self):
        self.reached["the group gives up"] = 1
        ends = [p.ended.exit for p in self.group.pods.values() if p.state.phase is Phase.GIVEN_UP]
        leaders = [pod for pod in self.group.every_pod if pod.rank == 0]
        if any(pod.state.history.given_up for pod in leaders[:-1]):
            # Its replacement may judge again before it hears of that verdict.
            self.reached["a leader is lost after giving up"] = 1
            assert all(code for code, _ in ends), f"a pod gave up with exit 0: {ends}"
            return True
        assert len({message for _, message in ends}) == 1, f"the messages differ: {ends}"
        assert sum(code != 125 for code, _ in ends) <= 1, f"there are two culprits: {ends}"
        return True

    def summaries(self):
        pods = sorted(self.group.pods.items())
        return "".join(f"\n  {r} {p.core.phase}: {p.summary}" for r, p in pods if p.is_up)


def _is_done_or_told(pod):
    """After a rank has finished, the replacement of a pod that went unheard can only time out."""
    is_told = not pod.state.launch and "can never be released" in pod.summary
    return pod.state.phase is Phase.FINISHED or _is_healthy(pod.waiter) or is_told


def _is_healthy(waiter):
    return waiter and waiter.is_running and waiter.state.status is None and not waiter.state.stopped
