"""One launch under --restarts: real failures, among faults that are none.

The launch plays the kubelet and the workload's controller. `restart_rules.py` has what must hold.
"""

import random
from signal import SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2

from sidecar.messages.states import Phase
from sidecar.wait_client.lifecycle import TIMED_OUT, Action, Event, Stage
from tests.promises.simulated.faults import Faults, any_size
from tests.promises.simulated.restart_rules import FATAL, Rules, is_healthy
from tests.rig.sim.group import Group

PATIENCE = 400
LONG_TIMEOUT, SHORT_TIMEOUT = 150, 20
STAGES = [stage for stage in Stage if stage is not Stage.EXITED]


def launch(seed):
    chance = random.Random(f"restart {seed}")
    options = any_options(chance)
    with Group(any_size(chance), seed, **options) as group:
        return Launch(group).run()


def any_options(chance):
    return {
        "restarts": chance.choice([0, 1, 2, 3, 5]),
        "fatal_exit_codes": {FATAL},
        "stop_grace": chance.choice([2, 2, 10, 30]),
        "checks": ["--check true", "--agree date"] * (chance.random() < 0.15),
        "needs_connection": True,
        "may_finish": True,
        "leader_first": chance.random() < 0.15,
        "master_port": chance.choice([29500, None]),
    }


class Launch:
    pod_lingers = 0.05  # How long a pod stays after its command has finished. None: for ever.

    def __init__(self, group):
        self.group, self.clock, self.chance = group, group.clock, group.chance
        self.faults = Faults(group)
        self.reached = self.faults.reached
        self.rules = Rules(group, self.faults)
        # With a short deadline there are no faults, so that missing it is always a violation.
        self.timeout = SHORT_TIMEOUT if self.chance.random() < 0.2 else LONG_TIMEOUT
        self.retries = self.chance.random() < 0.4  # The workload restarts a container that exits.
        self.has_init = self.chance.random() < 0.3 and not group.role["checks"]
        self.passed = set()  # Pods whose init container has passed the gate.
        self.ambushes = {}  # For a waiter, the stage in which it is to get a signal.
        group.on_change, group.on_action, group.on_stage = self.changed, self.acted, self.moved
        group.on_amnesia = self.rules.lost_its_state

    def run(self):
        chance, group = self.chance, self.group
        hasty = self.faults.victim() if chance.random() < 0.08 else None
        for rank in range(group.size):
            self.clock.after(chance.uniform(0, 1), self.arrive, rank, rank == hasty)
        group.run(1)
        group.run(20, self.rules.all_run)
        self.disturb()
        group.run(2)
        is_settled = group.run(PATIENCE, self.has_settled)
        assert is_settled, f"a pod is stranded: {self.rules.summaries()}"
        self.rules.check_the_end()
        self.reached["nothing fails, despite faults"] |= not self.rules.failed
        return self.reached

    def disturb(self):
        chance, group = self.chance, self.group
        events = {
            self.crash: 8,
            self.raise_and_go_on: 1,
            self.crash_during_a_write: 1,
            self.kill_supervisor: 2,
            self.lose_pod: 4,
            self.delete_pod: 2,
            self.ambush: 5,
            self.finish: 3,
            self.stop_slowly: 2,
            self.freeze_a_process: 1,
            self.spoil_disk: 2 * (self.timeout == LONG_TIMEOUT),
        }
        for _ in range(chance.randint(1, 4 if group.size < 17 else 2)):
            if chance.random() < 0.4 and self.timeout == LONG_TIMEOUT:
                self.faults.any()
            else:
                event = chance.choices(list(events), list(events.values()))[0]
                event(group.pods[self.faults.victim()])
            group.run(chance.choice([0, 0.02, 0.3, 2, 11]) * chance.random())

    def has_settled(self):
        return self.clock.now > self.faults.ends + 1 and self.rules.has_settled()

    # The kubelet and the controller.

    def arrive(self, rank, is_hasty=False):
        pod = self.group.add(rank, skew=self.chance.uniform(-1, 1))
        if is_hasty:
            self.passed.add(pod)
            pod.start_waiter(timeout=self.chance.uniform(0.1, 1.5), may_start_anyway=True)
        else:
            self.start_container(pod)
        if pod.role.checks and self.chance.random() < 0.2:
            self.reached["a check fails for a while"] = 1
            pod.waiter.checks_fail_until = self.clock.now + self.chance.uniform(0, 3)

    def start_container(self, pod):
        def passes():
            self.reached["an init container passes the gate"] = 1
            self.passed.add(pod)
            self.restart_container(pod)

        if self.has_init and pod not in self.passed:
            pod.start_waiter(timeout=self.timeout, then=passes)
        else:
            pod.start_waiter(timeout=self.timeout, after_init=self.has_init)

    def restart_container(self, pod):
        def start():
            if not pod.is_deleted:
                self.start_container(pod)

        self.faults.until(self.chance.uniform(0, 2), start)

    def replace(self, pod):
        def arrive():
            if self.group.pods[pod.rank] is pod:
                self.arrive(pod.rank)

        self.faults.until(self.chance.uniform(0, 2), arrive)

    def changed(self, pod, before):
        self.rules.changed(pod, before)

    def acted(self, waiter, action):
        self.rules.acted(waiter, action)
        pod = waiter.pod
        if action in (Action.START, Action.START_ANYWAY) and pod.rank == 0:
            is_slow = pod.role.leader_first and self.chance.random() < 0.5
            self.reached["the master is slow to listen after a restart"] |= is_slow and pod.listens
            pod.listens = False
            delay = self.chance.uniform(1, 4) if is_slow else 0.01
            self.faults.until(delay, lambda number=waiter.state.round: self.listen(waiter, number))

    def listen(self, waiter, number):
        if waiter.tree.command_lives and number in (0, waiter.state.round):
            waiter.pod.listens = True
            self.rules.listened.add((waiter.pod, number))

    def moved(self, waiter):
        pod, stage = waiter.pod, waiter.state.stage
        if self.ambushes.get(waiter) is stage:
            del self.ambushes[waiter]
            self.faults.until(self.chance.choice([0, 0.0005, 0.1]), lambda: self.signal(waiter))
        if stage is not Stage.EXITED:
            return
        self.rules.exited(waiter)
        code, state = waiter.exit[0], waiter.state
        is_hasty = state.may_start_anyway and state.order.action != "exit"
        is_retried = self.retries and code != TIMED_OUT and not self.rules.may_be_final
        if self.pod_lingers is None:
            self.restart_container(pod)
        elif pod.is_deleted or (code == 0 and not state.terminated):
            self.faults.until(self.pod_lingers, pod.shut_down)
            self.faults.until(8, pod.die)
        elif state.terminated or is_hasty or is_retried:
            self.restart_container(pod)

    # What can happen to a command.

    def crash(self, pod, code=None):
        if pod.waiter and pod.waiter.tree.command_lives:
            code = code or (FATAL if self.chance.random() < 0.05 else 1)
            self.rules.note_failure(pod, code=code)
            pod.waiter.tree.end(code)

    def raise_and_go_on(self, pod):
        if is_healthy(pod.waiter) and not pod.waiter.tree.raised:
            self.reached["a worker raises, and its command goes on"] = 1
            self.rules.note_failure(pod)
            pod.waiter.tree.raised = self.clock.now, self.chance.random() < 0.5
            pod.waiter.handle(Event.TICK)
            self.faults.until(pod.role.stop_grace + 2, lambda: None)

    def crash_during_a_write(self, pod):
        if is_healthy(pod.waiter):
            self.reached["a rank is writing when another fails"] = 1
            seconds = pod.role.stop_grace * self.chance.uniform(0.3, 1.5)
            pod.waiter.tree.writes_until = self.clock.now + seconds
            self.crash(self.group.pods[self.faults.victim()])

    def kill_supervisor(self, pod):
        if pod.waiter and pod.disk == "sound":
            self.rules.note_failure(pod)
            self.reached["a supervisor dies while its sidecar is down"] |= not pod.sidecar
            pod.waiter.die()
            self.restart_container(pod)

    def lose_pod(self, pod):
        if not pod.alive or not pod.waiter:
            return
        self.rules.note_failure(pod, is_disruption=True)
        self.reached["the leader's pod is lost"] |= pod.rank == 0
        if self.chance.random() < 0.3 and self.timeout == LONG_TIMEOUT:
            self.faults.count += 1
            self.faults.stale_record(pod.rank)
        is_silent = self.chance.random() < 0.3 and self.timeout == LONG_TIMEOUT
        pod.die(is_silent)
        self.replace(pod)
        for other in self.group.pods.values():
            if other.waiter and self.chance.random() < 0.4:
                self.faults.until(self.chance.uniform(0.1, 0.5), self.break_collective(other))

    def break_collective(self, pod):
        tree = pod.waiter.tree

        def fail():
            if tree.command_lives:
                self.rules.note_failure(pod, is_disruption=True)
                tree.end(1)

        return fail

    def delete_pod(self, pod, number=SIGTERM):
        if (waiter := pod.waiter) and not pod.is_deleted:
            self.reached["a replacement comes while the old pod runs"] |= waiter.tree.is_alive
            if self.chance.random() < 0.3:
                waiter.tree.stop_time = self.chance.uniform(2, 5)
            self.rules.note_failure(pod, is_disruption=True)
            self.rules.note_deletion(waiter)
            pod.say_goodbye()
            waiter.signal(number)
            self.faults.until(12, pod.die)
            if waiter not in self.rules.finished_first:
                self.replace(pod)

    def ambush(self, pod):
        """Bring a waiter into some stage, and give it a signal there."""
        stage = self.chance.choice(STAGES)
        if not (waiter := pod.waiter):
            return
        if waiter.state.stage is stage:
            self.signal(waiter)
            return
        self.ambushes[waiter] = stage
        if stage is Stage.SHUTTING_DOWN:
            self.delete_pod(pod)
        elif stage is Stage.ENDED:
            self.finish(pod)
        elif stage is Stage.KILLING:
            self.freeze_a_process(pod, pod.role.stop_grace + 2)
        else:
            self.crash(self.group.pods[self.faults.victim()])

    def signal(self, waiter):
        pod, number = waiter.pod, self.chance.choice([SIGTERM, SIGINT, SIGHUP, SIGUSR1])
        if pod.waiter is not waiter:
            return
        self.reached[f"{number.name} comes in the stage {waiter.state.stage.name}"] = 1
        if not pod.is_deleted and (number == SIGTERM or self.chance.random() < 0.5):
            self.delete_pod(pod, number)
        elif pod.is_deleted or number != SIGUSR1:
            self.rules.note_failure(pod, is_disruption=pod.is_deleted)
            waiter.signal(number)
        else:
            waiter.signal(SIGUSR2)  # The command takes no notice of this one.

    def finish(self, pod):
        if not is_healthy(pod.waiter):
            return
        if self.timeout == LONG_TIMEOUT and self.chance.random() < 0.4:
            self.faults.count += 1
            self.chance.choice([self.faults.cut, self.faults.restart, self.sidecar_is_away])(
                pod.rank
            )
        self.reached["a rank finishes during a partition"] |= bool(self.group.network.cuts)
        self.reached["a rank finishes while its sidecar is down"] |= not pod.sidecar
        self.succeed(pod)
        if self.chance.random() < 0.5:
            fail, other = self.chance.choice([self.crash, self.lose_pod]), self.faults.victim()
            self.faults.until(self.chance.uniform(0, 3), lambda: fail(self.group.pods[other]))

    def succeed(self, pod):
        self.reached["a rank finishes"] = 1
        self.rules.note_finish(pod)
        pod.waiter.tree.end(0)

    def sidecar_is_away(self, rank):
        """For longer than a command that has ended will wait, but before the pod is gone."""
        pod = self.group.pods[rank]
        pod.stop_sidecar()
        self.faults.until(self.chance.uniform(10, 10.5), pod.start_sidecar, rank)

    def stop_slowly(self, pod):
        if pod.waiter:
            self.reached["a rank is slow to stop"] = 1
            pod.waiter.tree.stop_time = pod.role.stop_grace * self.chance.uniform(0.7, 1.1)
            self.crash(self.group.pods[self.faults.victim()])

    def freeze_a_process(self, pod, seconds=None):
        if pod.waiter and pod.waiter.tree.is_alive:
            self.reached["a process cannot be killed"] = 1
            is_for_good = not seconds and self.timeout == SHORT_TIMEOUT
            self.rules.may_time_out |= is_for_good
            seconds = 1e6 if is_for_good else seconds or pod.role.stop_grace + 4
            pod.waiter.tree.frozen_until = self.clock.now + seconds
            self.crash(self.group.pods[self.faults.victim()])

    def spoil_disk(self, pod):
        """The state cannot be stored, the group restarts, and then that pod's sidecar does."""
        if pod.state.phase is not Phase.RELEASED or not is_healthy(pod.waiter):
            return
        self.reached["a write of the state fails"] = 1
        self.faults.count += 1
        pod.disk = self.chance.choice(["full", "read-only"])
        self.crash(self.group.pods[self.faults.victim()])
        self.faults.until(self.chance.uniform(0.5, 5), lambda: self.faults.restart(pod.rank))
