"""One launch under --restarts in which a rank finishes first, and then something goes wrong.

`restart.py` comes upon these cases too, but seldom with nothing else to excuse a wrong result.
"""

import random

from tests.promises.simulated import restart
from tests.rig.sim.group import Group


def launch(seed):
    chance = random.Random(f"finish {seed}")
    with Group(chance.randint(3, 5), seed, **restart.any_options(chance)) as group:
        return Launch(group).run()


class Launch(restart.Launch):
    pod_lingers = 5  # Its sidecar has time to come back and find the command gone.

    def disturb(self):
        if self.rules.all_run():
            self.chance.choice([self.finish_unseen, self.lose_a_pod_after_the_leader])()

    def finish_unseen(self):
        self.reached["a rank finishes while its sidecar is down"] = 1
        rank = self.faults.victim()
        self.faults.count += 1
        self.sidecar_is_away(rank)
        self.succeed(self.group.pods[rank])
        self.group.run(12)

    def lose_a_pod_after_the_leader(self):
        self.reached["a pod is lost after the leader has finished"] = 1
        self.succeed(self.group.pods[0])
        self.group.run(10)
        self.lose_pod(self.group.pods[self.chance.randrange(1, self.group.size)])
