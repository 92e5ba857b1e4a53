"""One launch under --restarts with one hard case, which the seed picks in turn.

`restart.py` comes upon these cases too, but seldom with nothing else to excuse a wrong result.
"""

import random
from signal import SIGINT

from tests.promises.simulated import restart
from tests.promises.simulated.restart import LONG_TIMEOUT, SHORT_TIMEOUT
from tests.rig.sim.group import Group
from tests.rig.sim.watcher import READING

# Each is a method of `Launch`, with the options that it needs.
CASES = {
    "finish_unseen": {},
    "lose_a_pod_after_the_leader": {},
    "come_back_after_finishing": {"restarts": 2, "may_finish": False},
    "crash_until_the_budget_is_spent": {"restarts": 1},
    "evict_more_often_than_the_budget": {"restarts": 1},
    "restart_with_a_slow_master": {"restarts": 3, "leader_first": True},
    "forget_an_attempt": {"restarts": 3},
    "forget_an_attempt_everywhere": {"restarts": 3},
    "lose_the_only_rank_that_logs": {"diagnose": True, "stall_after": 3},
    "delete_a_pod_that_has_failed": {"restarts": 3, "stop_grace": 10},
    "stop_for_longer_than_the_deadline": {
        "restarts": 3,
        "stop_grace": 30,
        "timeout": SHORT_TIMEOUT,
    },
    "freeze_for_good": {"restarts": 3, "timeout": SHORT_TIMEOUT},
}


def launch(seed):
    chance, case = random.Random(f"hard {seed}"), list(CASES)[seed % len(CASES)]
    options = restart.any_options(chance) | CASES[case]
    timeout = options.pop("timeout", LONG_TIMEOUT)
    with Group(chance.randint(3, 4), seed, **options) as group:
        return Launch(group, case, timeout).run()


class Launch(restart.Launch):
    pod_lingers = 5  # Its sidecar has time to come back and find the command gone.

    def __init__(self, group, case, timeout):
        super().__init__(group)
        self.case, self.timeout = case, timeout

    def disturb(self):
        if self.rules.all_run():
            self.reached[self.case.replace("_", " ")] = 1
            getattr(self, self.case)(self.group.pods[self.faults.victim()])

    def finish_unseen(self, pod):
        self.faults.count += 1
        self.sidecar_is_away(pod.rank)
        self.succeed(pod)
        self.group.run(12)

    def lose_a_pod_after_the_leader(self, _):
        self.succeed(self.group.pods[0])
        self.group.run(10)
        self.lose_pod(self.group.pods[self.chance.randrange(1, self.group.size)])

    def come_back_after_finishing(self, pod):
        self.pod_lingers = None
        self.rules.note_failure(pod)
        pod.waiter.tree.end(0)
        self.group.run(pod.role.stop_grace + 5)
        self.await_restart()

    def crash_until_the_budget_is_spent(self, pod):
        for _ in range(3):
            self.crash(pod, code=1)
            self.group.run(3)
            self.group.run(10, self.rules.all_run)

    def evict_more_often_than_the_budget(self, _):
        for _ in range(2):
            self.delete_pod(self.group.pods[self.faults.victim()])
            self.await_restart()

    def restart_with_a_slow_master(self, pod):
        for _ in range(2):
            self.crash(pod, code=1)
            self.await_restart()

    def forget_an_attempt(self, _):
        self.forget([self.group.pods[1]])

    def forget_an_attempt_everywhere(self, _):
        self.forget(self.group.pods.values())

    def forget(self, forgetful):
        """Their sidecars come back with the state of the attempt before."""
        self.faults.count += 1
        for each in forgetful:
            each.disk = "read-only"
        self.crash(self.group.pods[self.faults.victim()], code=1)
        self.await_restart()
        for each in forgetful:
            self.faults.restart(each.rank)

    def lose_the_only_rank_that_logs(self, _):
        leader, logger, *others = [self.group.pods[rank] for rank in range(self.group.size)]
        for pod in [leader, *others]:
            pod.waiter.tree.watcher.pause(READING, has_counters=False)
        self.faults.count += 1
        self.sidecar_is_away(logger.rank)
        assert not self.group.run(10, lambda: leader.core.stall), "a false stall"

    def delete_a_pod_that_has_failed(self, pod):
        self.neighbour(pod).waiter.tree.stop_time = 8
        self.crash(pod, code=1)
        self.group.run(2)
        self.delete_pod(pod, SIGINT)

    def stop_for_longer_than_the_deadline(self, pod):
        tree = self.neighbour(pod).waiter.tree
        tree.writes_until, tree.stop_time = self.clock.now + 28, 14
        self.crash(pod, code=1)

    def freeze_for_good(self, pod):
        self.freeze_a_process(pod)

    def neighbour(self, pod):
        return self.group.pods[(pod.rank + 1) % self.group.size]

    def await_restart(self):
        self.group.run(3)
        assert self.group.run(60, self.rules.all_run), f"stranded: {self.rules.summaries()}"
