"""What becomes of a command in each situation, and proof that these tests need the whole table."""

from signal import SIGHUP, SIGINT, SIGTERM, SIGUSR1

import pytest

from sidecar.messages.order import Order, Policy
from sidecar.wait_client import lifecycle
from sidecar.wait_client.lifecycle import Action, Event, Stage, State

GRACE, TIMEOUT = 10, 100


class Waiter:
    """Each method tells `decide` of one thing, and returns the actions."""

    def __init__(self, restarts=True, may_start_anyway=False, after_init=False, **policy):
        self.state = State(TIMEOUT, may_start_anyway, 0, after_init)
        self._now, self.leaving = 0, False
        self._policy = Policy(restarts, stop_grace=GRACE, diagnose=True, **policy)
        self.order("wait", 0)

    def order(self, action, number, **more):
        order = Order(action, number, self._policy, **more)
        return self.tell(Event.TICK, order=order)

    def signal(self, number, **facts):
        return self.tell(Event.SIGNAL, last_signal=number, **facts)

    def command_ends(self, status):
        return self.tell(Event.COMMAND_ENDED, status=status)

    def all_end(self):
        return self.tell(Event.ALL_ENDED)

    def wait(self, seconds, **facts):
        self._now += seconds
        return self.tell(Event.TICK, **facts)

    def tell(self, event, **facts):
        facts.update(now=self._now, connected=True, leaving=self.leaving)
        self.state, actions = lifecycle.decide(self.state, event, **facts)
        return actions

    @property
    def says(self):
        return lifecycle.words(self.state)

    @property
    def exit_code(self):
        """None while the waiter lives."""
        return lifecycle.exit_code(self.state) if self.state.stage is Stage.EXITED else None


def running(**options):
    waiter = Waiter(**options)
    assert Action.START in waiter.order("start", 1)
    waiter.wait(1000)
    return waiter


def stopping():
    waiter = running()
    assert Action.ASK_COMMAND in waiter.order("stop", 1)
    return waiter


def between_attempts():
    waiter = running()
    waiter.command_ends(1)
    waiter.all_end()
    return waiter


def past_its_grace(status):
    """The command has ended, and has left a process that takes no notice of SIGTERM."""
    waiter = running()
    waiter.command_ends(status)
    assert Action.KILL in waiter.wait(GRACE)
    return waiter


def ended(status, **options):
    waiter = running(**options)
    waiter.command_ends(status)
    waiter.all_end()
    return waiter


def given_up():
    waiter = between_attempts()
    waiter.order("exit", 1, exit_code=125, delay=1)
    return waiter


def test_a_held_waiter_runs_its_checks_until_the_deadline():
    waiter = Waiter()

    assert waiter.wait(TIMEOUT - 1) == [Action.CHECK]
    assert waiter.wait(1) == [Action.TIME_OUT]
    assert waiter.exit_code == 124


def test_a_command_that_starts_anyway_joins_the_first_attempt_and_no_other():
    waiter = Waiter(may_start_anyway=True)
    assert Action.START_ANYWAY not in waiter.wait(TIMEOUT - 1)
    assert Action.START_ANYWAY in waiter.wait(1)

    assert Action.START not in waiter.order("start", 1)
    waiter.order("start", 2)

    assert waiter.says["round"] == 1


def test_a_later_attempt_never_starts_anyway():
    waiter = ended(1, may_start_anyway=True)

    waiter.wait(TIMEOUT + 2 * GRACE)

    assert waiter.exit_code == 124


def test_a_command_starts_once_in_each_attempt():
    waiter = between_attempts()

    assert Action.START not in waiter.order("start", 1)
    assert Action.START in waiter.order("start", 2)
    assert (waiter.says["running"], waiter.says["status"]) == (True, None)


def test_an_attempt_that_is_stopped_before_it_began_is_reported_and_keeps_its_deadline():
    waiter = Waiter()

    waiter.order("stop", 1)
    assert (waiter.says["round"], waiter.says["stopped"]) == (1, True)
    waiter.wait(TIMEOUT)
    waiter.order("stop", 1)
    waiter.wait(2 * GRACE)

    assert waiter.exit_code == 124


def test_the_deadline_does_not_count_the_time_that_others_may_take_to_stop():
    waiter = Waiter()
    waiter.order("wait", 0, delay=30)
    waiter.wait(TIMEOUT + 29)

    assert Action.START in waiter.order("start", 2)


def test_a_stop_asks_the_command_then_what_it_left_and_kills_only_after_the_grace():
    waiter = stopping()

    assert waiter.wait(GRACE - 2) == []
    assert waiter.command_ends(0) == [Action.ASK_LEFTOVERS]
    assert waiter.wait(1) == [Action.ASK_LEFTOVERS]
    assert waiter.wait(1) == [Action.KILL]
    waiter.all_end()

    assert not waiter.says["running"]
    assert Action.START in waiter.order("start", 2)


def test_a_command_that_exits_0_when_it_is_stopped_has_not_finished():
    waiter = stopping()
    waiter.command_ends(0)
    waiter.all_end()

    assert Action.START in waiter.order("start", 2)


def test_a_process_that_cannot_be_killed_does_not_outlast_the_deadline():
    waiter = past_its_grace(1)

    assert waiter.wait(TIMEOUT + GRACE - 1) == [Action.KILL]
    waiter.wait(1)

    assert waiter.exit_code == 124


def test_a_rank_that_finishes_exits_0_once_that_is_heard_or_after_a_wait():
    heard, unheard, killed = ended(0), ended(0), past_its_grace(0)
    killed.all_end()

    unheard.wait(9)
    assert (heard.exit_code, unheard.exit_code) == (None, None)
    heard.order("exit", 1)
    unheard.wait(1)
    killed.wait(10)

    assert (heard.exit_code, unheard.exit_code, killed.exit_code) == (0, 0, 0)


def test_a_rank_that_finishes_after_its_attempt_has_failed_runs_again():
    for order in ("wait", "stop"):
        waiter = ended(0)

        waiter.order(order, 1)
        waiter.wait(30)

        assert Action.START in waiter.order("start", 2)


def test_without_restarts_the_commands_exit_code_comes_back_whatever_the_order():
    for order in ("start", "wait", "stop"):
        waiter = running(restarts=False)
        assert Action.ASK_LEFTOVERS not in waiter.command_ends(-9)

        waiter.order(order, 1)
        waiter.wait(2)

        assert waiter.exit_code == 137


def test_giving_up_is_final_and_lets_the_culprit_exit_first():
    waiter = given_up()

    waiter.order("start", 2)
    assert waiter.exit_code is None
    waiter.wait(1)

    assert waiter.exit_code == 125


def test_a_deleted_pod_exits_143_in_every_stage():
    stages = [Waiter, running, stopping, between_attempts, lambda: past_its_grace(1), given_up]
    for make in stages:
        for number, has_mark in [(SIGTERM, False), (SIGINT, True), (SIGUSR1, True)]:
            waiter = make()
            waiter.leaving = has_mark

            waiter.signal(number)
            assert waiter.says["terminated"]
            if waiter.says["running"]:
                waiter.command_ends(0)
                waiter.all_end()

            assert waiter.exit_code == 143


def test_a_command_that_ends_while_its_pod_is_leaving_has_not_finished():
    waiter = running()
    waiter.leaving = True

    waiter.command_ends(0)
    waiter.all_end()

    assert waiter.exit_code == 143


def test_a_rank_that_finished_before_its_deletion_keeps_its_0():
    with_leftover = running()
    with_leftover.command_ends(0)

    for waiter in (with_leftover, past_its_grace(0), ended(0)):
        waiter.signal(SIGTERM)

        assert waiter.exit_code == 0


def test_only_the_kubelet_kills_the_command_of_a_deleted_pod():
    waiter = running()

    assert Action.PASS_SIGNAL in waiter.signal(SIGTERM)
    assert waiter.order("stop", 1) == waiter.wait(3600) == []
    assert waiter.command_ends(-15) == waiter.wait(3600) == [Action.ASK_LEFTOVERS]


def test_a_command_that_is_already_saving_gets_no_second_sigterm_but_other_signals():
    waiter = stopping()

    assert Action.PASS_SIGNAL in waiter.signal(SIGUSR1)
    assert Action.PASS_SIGNAL not in waiter.signal(SIGTERM)
    assert Action.PASS_SIGNAL in waiter.signal(SIGUSR1)
    assert waiter.wait(3600) == []


def test_without_restarts_a_deleted_pod_exits_as_its_command_does():
    waiter = running(restarts=False)

    waiter.signal(SIGTERM)
    waiter.command_ends(3)
    waiter.all_end()

    assert waiter.exit_code == 3


def test_an_interrupt_that_ends_the_command_ends_the_waiter_and_its_leftovers():
    waiter = running()
    assert Action.PASS_SIGNAL in waiter.signal(SIGINT)

    assert Action.KILL not in waiter.command_ends(-SIGINT)
    assert Action.KILL in waiter.wait(GRACE)

    assert waiter.exit_code == 130


def test_an_interrupt_that_the_command_survives_is_forgotten():
    waiter = running()
    waiter.signal(SIGHUP)
    waiter.wait(GRACE)

    waiter.command_ends(1)
    waiter.all_end()

    assert Action.START in waiter.order("start", 2)


def test_an_interrupt_ends_a_waiter_whose_command_is_not_running():
    for waiter in (Waiter(), between_attempts(), stopping(), past_its_grace(1)):
        waiter.signal(SIGINT)
        if waiter.says["running"]:
            waiter.all_end()

        assert waiter.exit_code == 130

    waiter = given_up()
    waiter.signal(SIGINT)
    assert waiter.exit_code == 125


def test_a_deletion_after_an_interrupt_leaves_the_killing_to_the_kubelet():
    waiter = stopping()
    waiter.signal(SIGINT)

    waiter.signal(SIGTERM)

    assert waiter.wait(3600) == []


def writing():
    waiter = running()
    waiter.wait(0, busy=True)
    assert Action.ASK_COMMAND not in waiter.order("stop", 1)
    return waiter


def test_a_stop_waits_for_a_write_and_then_gives_sigterm_its_whole_grace():
    waiter = writing()

    assert waiter.wait(GRACE - 1) == []
    assert Action.ASK_COMMAND in waiter.wait(0, busy=False)
    assert waiter.wait(GRACE - 1) == []
    assert waiter.wait(1) == [Action.KILL]


def test_a_write_that_outlasts_the_grace_is_asked_to_stop():
    assert Action.ASK_COMMAND in writing().wait(GRACE)


def test_a_pod_that_is_deleted_while_it_writes_gets_the_kubelets_sigterm():
    assert Action.PASS_SIGNAL in writing().signal(SIGTERM)


def test_a_sigterm_that_the_bare_command_would_have_ignored_waits_for_its_write():
    waiter = running()

    assert Action.PASS_SIGNAL not in waiter.signal(SIGTERM, unheeded=True, busy=True)
    assert waiter.wait(3600) == []
    assert waiter.wait(1, busy=False) == [Action.ASK_COMMAND]
    assert waiter.wait(1) == []


def test_with_no_kubelet_a_grace_that_was_given_follows_sigterm():
    waiter = running(restarts=False, kills_when_cancelled=True)
    waiter.signal(SIGTERM)

    assert waiter.wait(GRACE - 1) == []
    assert waiter.wait(1) == [Action.KILL]
    assert waiter.exit_code == 143


def test_an_exception_stands_once_its_worker_is_stuck_or_the_script_has_had_its_grace():
    for is_alive, seconds in [(True, 3), (False, GRACE)]:
        waiter = running()

        waiter.wait(seconds - 0.5, raised=(1000, is_alive))
        assert not waiter.says["raised"]
        waiter.wait(0.5)
        assert waiter.says["raised"]


def test_a_command_that_hides_an_exception_runs_again_or_keeps_its_exit_code():
    restarted, watched = running(), running(restarts=False)
    for waiter in (restarted, watched):
        waiter.wait(0, raised=(1000, False))
        waiter.command_ends(0)
        waiter.all_end()
        assert waiter.says["raised"]
        waiter.wait(20)

    assert Action.START in restarted.order("start", 2)
    assert not restarted.says["raised"]
    assert watched.exit_code == 0


def test_behind_an_init_container_only_a_restart_holds_the_command():
    watched, held = Waiter(restarts=False, after_init=True), Waiter(after_init=True)

    assert (watched.says["running"], held.says["running"]) == (True, False)
    assert Action.START_ANYWAY in held.order("wait", 0, gate_gave_way=True)


def test_behind_an_init_container_a_silent_sidecar_is_not_waited_for():
    state = State(TIMEOUT, False, 0, after_init=True, heard_by=2)

    assert lifecycle.decide(state, Event.TICK, now=1)[1] == [Action.CHECK]
    assert lifecycle.decide(state, Event.TICK, now=2)[1] == [Action.START_ANYWAY]


def test_a_command_that_is_only_watched_is_treated_as_a_first_process():
    waiter = Waiter(restarts=False, after_init=True)

    assert waiter.signal(SIGUSR1, unheeded=True) == []
    assert Action.PASS_SIGNAL not in waiter.signal(SIGTERM, unheeded=True)
    assert waiter.wait(20) == []
    assert waiter.command_ends(3) == []
    assert waiter.exit_code == 3


def test_an_event_that_cannot_happen_is_an_error():
    with pytest.raises(AssertionError, match="COMMAND_ENDED cannot happen in HELD"):
        Waiter().command_ends(0)


def fails(test):
    try:
        test()
    except (AssertionError, pytest.fail.Exception):
        return True
    return False


def test_no_row_and_no_condition_can_be_removed_unnoticed(monkeypatch):
    tests = [test for name, test in globals().items() if name.startswith("test_")][:-1]
    assert not any(map(fails, tests))
    unnoticed = []

    for stage, rows in list(lifecycle.TABLE.items()):
        for index, (event, condition, *rest) in enumerate(rows):
            changes = {"row": [], "condition": [(event, lambda _: True, *rest)]}
            for part in ["row"] if condition is lifecycle._always else changes:
                changed = [*rows[:index], *changes[part], *rows[index + 1 :]]
                monkeypatch.setitem(lifecycle.TABLE, stage, changed)
                if not any(map(fails, tests)):
                    unnoticed.append(f"{part} {index} of {stage.name}")
        monkeypatch.undo()

    assert unnoticed == []
