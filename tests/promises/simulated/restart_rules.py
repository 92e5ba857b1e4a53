"""What must hold throughout a launch under --restarts, and at its end."""

from sidecar.core import history
from sidecar.messages.states import Phase
from sidecar.wait_client.lifecycle import TIMED_OUT, Action, Stage

FATAL = 42


def is_healthy(waiter):
    return bool(waiter) and waiter.state.stage is Stage.RUNNING and not waiter.tree.raised


class Rules:
    def __init__(self, group, faults):
        self.group, self.clock, self.faults = group, group.clock, faults
        self.reached = faults.reached
        self.failed = []  # The rank of each real failure.
        self.crashes = 0  # Those of them that may spend the budget.
        self.finished = set()  # Ranks.
        self.may_be_final = self.may_time_out = self.forgot = False
        self.finished_first = set()  # Waiters whose command had finished before their deletion.
        self.listened = set()  # Each leader's pod, with a round in which its master listened.
        self._started = set()  # Each pod, with a leader and a round that it started in.
        self._rounds = {}  # For a leader and a round, its pod and the incarnations admitted.
        self._fails_after_finish = False
        self._stopped_at = {}  # By waiter.

    def note_failure(self, pod, code=1, is_disruption=False):
        self.failed.append(pod.rank)
        self.crashes += not is_disruption
        self.may_be_final |= code == FATAL
        self._fails_after_finish |= bool(self.finished) and is_healthy(pod.waiter)
        is_restarting = any(p.state.phase is Phase.STOPPING for p in self.group.pods.values())
        self.reached["a rank fails during a restart"] |= is_restarting
        self.reached["a rank finishes, and then another fails"] |= self._fails_after_finish

    def note_deletion(self, waiter):
        state = waiter.state
        if state.status == 0 and not state.stopped and not state.terminated:
            self.finished_first.add(waiter)

    def note_finish(self, pod):
        # The others may not hear of it before they wait for that rank's next attempt.
        self.may_time_out |= not self.all_run() or len(self.finished) > 0
        self.finished.add(pod.rank)
        self.may_be_final = True

    def lost_its_state(self, pod):
        self.reached["a sidecar restarts with an old state, or none"] = self.forgot = True
        self.failed += [pod.rank] * 3

    def changed(self, pod, before):
        state, past = pod.state, pod.state.history
        if state.admitted and state.round != before.round:
            self._rounds[state.incarnation, state.round] = pod, {state.incarnation, *state.admitted}
            # A leader with an old state may use a number again, once nothing runs under it.
            if not any(each.waiter and each.waiter.tree.is_alive for each in self.group.every_pod):
                again = (state.incarnation, state.round)
                self._started = {each for each in self._started if each[1:] != again}
        assert self.failed or state.phase is not Phase.STOPPING, "a healthy job was stopped"
        assert past.failure_count <= len(self.failed), "a false restart"
        assert all(failure.rank in self.failed for failure in past.failures), "a false culprit"
        if past.given_up and not before.history.given_up:
            self.reached["the group gives up"] = 1
            has_cause = self.crashes or self.finished or not pod.role.restarts
            assert has_cause or self.faults.count, "an eviction spent the budget"

    def acted(self, waiter, action):
        pod, state = waiter.pod, waiter.state
        if action is Action.START:
            self._check_start(waiter, pod, state.round)
        elif action is Action.START_ANYWAY:
            self.reached["a command starts at its deadline"] = 1
        elif action is Action.ASK_COMMAND:
            has_had_grace = self.clock.now >= self._stopped_at[waiter] + pod.role.stop_grace
            assert has_had_grace or self.clock.now >= waiter.tree.writes_until, "a write was cut"
        elif action is Action.GIVE_UP_ATTEMPT:
            self._stopped_at[waiter] = self.clock.now
        elif action is Action.KILL:
            self.reached["a process is killed after its grace"] = 1
            is_ours = not pod.is_deleted or waiter in self.finished_first or waiter.tree.was_killed
            assert is_ours, "a deleted pod's command was killed"

    def _check_start(self, waiter, pod, number):
        past, leader = waiter.told.history, waiter.told.leader
        assert past.restarts_used <= pod.role.restarts, "the budget is overspent"
        assert not history.has_ended(past, number), "a rank started in an attempt that had failed"
        assert (pod, leader, number) not in self._started, "a rank started alone"
        assert waiter.has_passed_checks, "a command started before its checks had passed"
        self._started.add((pod, leader, number))
        self.reached["the group restarts"] |= past.attempt > 0
        self.reached["a restart spends no budget"] |= past.free > 0
        self.reached["checks run before an attempt"] |= bool(pod.role.checks)
        leaders_pod, counted = self._rounds[leader, number]
        if pod.role.leader_first and pod.rank:
            has_listened = {(leaders_pod, number), (leaders_pod, 0)} & self.listened
            assert has_listened, "a member started before the master listened"
        is_calm = not self.faults.count and len(self.failed) == 1
        for other in self.group.every_pod:
            is_counted = other.state.incarnation in counted or is_calm
            if is_counted and other.waiter and other.waiter.tree.is_alive:
                assert not 0 < other.waiter.state.round < number, "two attempts overlap"

    def exited(self, waiter):
        pod, state, code = waiter.pod, waiter.state, waiter.exit[0]
        if pod.is_deleted and state.order.policy.restarts:
            expected = 0 if waiter in self.finished_first else 143
            assert code == expected, f"a deleted pod exited {code}"
        if state.may_start_anyway and code:
            self.failed.append(pod.rank)
            self.crashes += 1
        elif code == TIMED_OUT:
            self.reached["a deadline passes"] = 1
            self.failed.append(pod.rank)
            is_unheard = (self.finished or self._has_given_up) and not self._is_simple
            assert self.may_time_out or is_unheard, f"a deadline passed: {self.summaries()}"

    @property
    def _is_simple(self):
        """One thing went wrong after a rank had finished, and everyone could hear of both."""
        is_heard = not self.faults.count and self.group.network.slowest < 0.01
        has_witness = 0 not in self.finished or 2 < self.group.size < 17
        is_late = self._fails_after_finish and len(self.failed) <= 2
        return is_heard and has_witness and is_late and self.failed[0] != 0

    @property
    def _has_given_up(self):
        return self.reached["the group gives up"]

    def all_run(self):
        waiters = [pod.waiter for pod in self.group.pods.values()]
        if len(waiters) < self.group.size or not all(map(is_healthy, waiters)):
            return False
        return len({waiter.state.round for waiter in waiters}) == 1

    def has_settled(self):
        pods = self.group.pods.values()
        left = [pod for pod in pods if pod.waiter]
        if len(left) == len(pods):
            return self.all_run() and all(
                pod.is_up and (pod.core.whole or self.forgot) for pod in pods
            )
        if self._is_simple or not self.finished:
            return not left or (self.forgot and all(is_healthy(pod.waiter) for pod in left))
        return all(is_healthy(pod.waiter) for pod in left)

    def check_the_end(self):
        pods = self.group.pods.values()
        if self._has_given_up and self.all_run():
            self.reached["the group runs again with a new budget"] = 1
        ends = [p.ended.exit for p in pods if p.ended and p.ended.state.order.action == "exit"]
        ends = [end for end in ends if end[0] not in (0, 143)]
        leaders = [pod for pod in self.group.every_pod if pod.rank == 0]
        is_one_verdict = len(leaders) == 1 and 0 not in self.finished and not self.forgot
        if is_one_verdict and not any(pod.waiter or pod.state.retries_after for pod in pods):
            assert len({message for _, message in ends}) <= 1, f"the messages differ: {ends}"
            assert sum(code != 125 for code, _ in ends) <= 1, f"there are two culprits: {ends}"

    def summaries(self):
        lines = [""]
        for rank, pod in sorted(self.group.pods.items())[:5]:
            stage = pod.waiter.state.stage.name if pod.waiter else pod.ended and pod.ended.exit[0]
            lines.append(f"{rank} {stage} {pod.is_up and (pod.core.phase, pod.summary)}")
        return "\n  ".join(lines)
