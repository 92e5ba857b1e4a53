"""The promises of --restarts, with real processes. The simulator tries them in any order."""

import signal
import time

import pytest

from tests.api.scenes import metric
from tests.rig.job import eventually
from tests.rig.supervised import TRAINER, Supervised, is_alive, running

BOTH = pytest.mark.parametrize("run", [False, True], ids=["serve and wait", "run"])


@BOTH
def test_a_crash_restarts_every_rank_and_every_pod_names_it(make_job, run):
    pods = running(make_job(3), "--restarts", 3, run=run)

    pods.end(2, 7)

    pods.await_attempt(1)
    line = "rank 2 on node gpu-2 failed first (exit 7) after "
    for rank, sidecar in pods.sidecars.items():
        assert "; restarted, 1 of 3" in sidecar.says(f"3/3 present; released; {line}")
        group = sidecar.get("/peers").json
        (failure,) = group["failures"]
        assert (group["attempt"], failure["attempt"], failure["exit_code"]) == (1, 0, 7)
        assert (failure["rank"], failure["node"]) == (2, "gpu-2")
        assert line in sidecar.log
        assert line in pods.waiters[rank].log
    assert not any(is_alive(start.pid) for start in pods.starts(0))
    leader = pods.sidecars[0]
    assert metric(leader, "muster_attempt") == metric(leader, "muster_failures_total") == 1
    assert metric(leader, "muster_failure_info", "peer", "peer_node") == {("2", "gpu-2"): 1}
    assert metric(leader, "muster_recovery_seconds") > 0


@BOTH
@pytest.mark.parametrize(
    ("options", "crashes", "why"),
    [
        (["--restarts", 0], 1, "--restarts is 0"),
        (["--restarts", 1], 2, "1 of 1 restarts are used"),
        (["--restarts", 5, "--fatal-exit-codes", "2,5-9"], 1, "exit 7 is fatal"),
    ],
)
def test_giving_up_has_one_culprit_and_one_message(make_job, run, options, crashes, why):
    pods = running(make_job(3), *options, run=run)

    for attempt in range(crashes):
        pods.await_attempt(attempt)
        pods.end(1, 7)

    assert [waiter.exit_code() for waiter in pods.waiters.values()] == [125, 7, 125]
    (message,) = {pods.message(rank) for rank in range(3)}
    assert message.startswith("rank 1 on node gpu-1 failed first (exit 7)")
    assert f"gave up: {why}" in message
    assert len(pods.starts()) == 3 * crashes


def test_no_attempt_starts_while_a_stubborn_process_of_the_last_one_lives(make_job):
    job = make_job(2)
    stubborn = """[ "$NODE_RANK$MUSTER_ATTEMPT" = 10 ] &&
        (setsid sh -c 'trap "" TERM; echo $$ >"$0/stray"; exec sleep 600' "$0" &)
        [ "$MUSTER_ATTEMPT" = 1 ] && kill -0 "$(cat "$0/stray")" && touch "$0/overlap"
    """
    pods = running(job, "--restarts", 1, "--stop-grace", 1.5, script=stubborn + TRAINER)
    stray = int(eventually(lambda: (job.directory / "stray").read_text()))

    pods.end(0, 1)

    pods.sidecars[0].says("restarting, 1 of 1; rank 1 is still stopping")
    assert pods.sidecars[0].get("/ready").status == 503
    pods.await_attempt(1)
    assert not is_alive(stray)
    assert not (job.directory / "overlap").exists()


@BOTH
@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.faults
def test_a_lost_pod_stops_nobody_until_it_is_replaced_and_the_budget_survives(make_job, run, rank):
    pods = running(make_job(3), "--restarts", 2, run=run)
    pods.end(1, 1)
    pods.await_attempt(1)

    pods.lose(rank)
    pods.sidecars[1].sees(rank, "refused")
    assert all(is_alive(start.pid) for start in pods.starts(1) if start.rank != rank)
    pods.start(rank)

    pods.await_attempt(2)
    failures = pods.sidecars[rank].get("/peers").json["failures"]
    assert [(each["attempt"], each["rank"]) for each in failures] == [(0, 1), (1, rank)]
    assert "its pod was replaced" in failures[1]["what"]
    assert {start.master for start in pods.starts(2)} == {f"{pods.sidecars[0].host}:29500"}
    pods.end(1, 3)
    pods.await_attempt(3)  # The lost pod has cost no restart.
    pods.end(1, 3)
    assert [waiter.exit_code() for waiter in pods.waiters.values()] == [125, 3, 125]


@pytest.mark.parametrize("rank", [0, 2])
def test_a_pod_that_vanished_first_is_blamed_and_not_those_who_failed_for_it(make_job, rank):
    pods = running(make_job(3), "--restarts", 2)

    pods.lose(rank)
    pods.sidecars[1].sees(rank, "refused")
    time.sleep(0.3)
    pods.end(1, 1)
    pods.sidecars[1].says("(exit 1)")
    pods.start(rank)

    pods.await_attempt(1)
    assert pods.sidecars[1].says(f"rank {rank} on node gpu-{rank} failed first (its pod was rep")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_restart_of_every_sidecar_stops_nobody_and_loses_no_exit_code(make_job, how):
    pods = running(make_job(2), "--restarts", 1)

    for rank in (1, 0):
        pods.sidecars[rank].signal(how)
        pods.sidecars[rank].exit_code()
        pods.start_sidecar(rank)
        assert pods.sidecars[rank].up().get("/ready?live=true&wait=20").status == 200
    assert all(is_alive(start.pid) for start in pods.starts())
    pods.sidecars[1].kill()
    pods.end(1, 9)
    pods.start_sidecar(1)

    pods.await_attempt(1)
    assert pods.sidecars[0].says("rank 1 on node gpu-1 failed first (exit 9)")


@pytest.mark.parametrize("sidecar_is_up", [True, False])
def test_a_supervisor_that_is_killed_takes_its_tree_along_and_is_a_failure(make_job, sidecar_is_up):
    pods = running(make_job(2), "--restarts", 1)
    (old,) = (start.pid for start in pods.starts() if start.rank == 1)

    if not sidecar_is_up:
        pods.sidecars[1].kill()
    pods.waiters[1].kill()
    eventually(lambda: not is_alive(old))
    if not sidecar_is_up:
        pods.start_sidecar(1)

    pods.sidecars[0].says("(its supervisor died)" if sidecar_is_up else "its exit was not seen")
    pods.start_waiter(1)
    pods.await_attempt(1)
    assert pods.sidecars[0].get("/peers").json["failures"][0]["rank"] == 1


@pytest.mark.faults
def test_a_deleted_pod_keeps_its_own_grace_period_and_the_next_attempt_waits_for_it(make_job):
    slow = '[ "$NODE_RANK$MUSTER_ATTEMPT" = 10 ] && trap "wait" TERM\n'
    pods = running(make_job(2), "--restarts", 1, "--stop-grace", 0.1, script=slow + TRAINER)
    old = pods.waiters[1]
    (pid,) = (start.pid for start in pods.starts() if start.rank == 1)

    (pods.state_dir(1) / "leaving").touch()
    old.signal(signal.SIGTERM)
    pods.sidecars[0].says("rank 1 on node gpu-1 failed first")
    pods.start(1)

    assert pods.sidecars[1].stays_shut(2)
    assert is_alive(pid)
    pods.end(1, 0)
    assert old.exit_code() == 143  # with 0, a Job would make no replacement
    pods.await_attempt(1)


@BOTH
@pytest.mark.parametrize("finisher", [0, 2])
def test_after_a_rank_has_finished_a_failure_stops_the_rest(make_job, run, finisher):
    pods = running(make_job(3), "--restarts", 5, run=run)
    pods.end(finisher, 0)
    assert pods.waiters[finisher].exit_code() == 0
    pods.sidecars[1].says(f"rank {finisher} has finished")

    pods.end(1, 4)

    assert [pods.waiters[rank].exit_code() for rank in (1, 2 - finisher)] == [4, 125]
    assert pods.message(1) == pods.message(2 - finisher)
    assert pods.message(1).endswith("gave up: another rank has already finished")


@pytest.mark.faults
def test_the_wait_for_a_replacement_ends_at_the_deadline(make_job):
    pods = running(make_job(2), "--restarts", 1, waiter=["--timeout", 4])

    pods.lose(1)
    pods.sidecars[0].sees(1, "refused")
    pods.end(0, 1)

    assert pods.waiters[0].exit_code() == 124
    assert "though rank 1 had gone silent before" in pods.message(0)


@pytest.mark.parametrize(
    ("options", "said"),
    [([], "no --restarts, and the leader --restarts 3"), (["--restarts", 2], "--restarts 2, and")],
)
def test_ranks_that_disagree_on_the_budget_are_held_and_named(make_job, options, said):
    pods = Supervised(make_job(2))
    pods.start(0, "--restarts", 3)
    pods.start(1, *options)

    assert "the settings disagree" in pods.sidecars[0].says(f"rank 1 has {said}")
    assert pods.starts() == []


@pytest.mark.parametrize(
    ("command", "options", "said"),
    [
        ("serve", ["--restarts", "-1"], "--restarts: -1 is out of range"),
        ("serve", ["--restarts", "1"], "set --state-dir"),
        ("serve", ["--stall-after", "5"], "--stall-after: the waiter reaches its sidecar"),
        ("serve", ["--fatal-exit-codes", "3"], "nothing is restarted without --restarts"),
        ("run", ["--restarts", "1"], "--restarts needs a command; give it after --"),
        ("run", ["--restarts", "1", "--fatal-exit-codes", "0"], "'0' is not a failure's exit code"),
        ("run", ["--restarts", "1", "--stop-grace", "soon"], "--stop-grace: 'soon' is not"),
        ("run", ["--restarts", "1", "--peer-check", "dns"], "drop --peer-check"),
    ],
)
def test_a_bad_setting_gets_one_line(make_job, command, options, said):
    pod = make_job(2).start(0, *options, command=command)

    assert (pod.exit_code(), pod.log.count("\n")) == (2, 1)
    assert said in pod.log


def test_a_waiter_that_cannot_supervise_gets_one_line(make_job):
    job = make_job(1)
    pod = job.start(0, "--check", "true", "--state-dir", job.state_dir(0)).up()

    without_command = job.muster("wait", "--state-dir", job.state_dir(0))
    without_directory = job.muster("wait", "--url", pod.url, "--", "true")

    for waiter in (without_command, without_directory):
        assert (waiter.exit_code(), waiter.log.count("\n")) == (2, 1)
        assert "give it --state-dir and the command" in waiter.log
    assert pod.stays_shut(0)


def test_only_a_second_supervisor_in_a_pod_is_told_that_there_is_another(make_job):
    pods = Supervised(make_job(2), "--restarts", 1)
    pods.generations[0] = 0
    pods.start_sidecar(0)
    pods.sidecars[0].up().signal(signal.SIGSTOP)
    pods.start_waiter(0)
    time.sleep(1.5)  # a waiter keeps what it hears in its first moments to itself
    pods.sidecars[0].signal(signal.SIGCONT)
    pods.start(1)
    pods.await_attempt(0)
    first = pods.waiters[0]

    pods.start_waiter(0)

    eventually(lambda: "another waiter supervises this pod" in pods.waiters[0].log)
    assert "another waiter" not in first.log
    assert len(pods.starts()) == 2


def test_an_exit_code_of_0_is_not_lost_to_a_later_sigterm(make_job):
    pods = running(make_job(1), "--restarts", 1)
    pods.sidecars[0].kill()
    pods.end(0, 0)
    eventually(lambda: "the sidecar has gone" in pods.waiters[0].log)

    assert pods.waiters[0].terminate() == 0


def test_a_hook_and_sigterm_for_the_sidecar_alone_stop_nobody(make_job):
    pods = running(make_job(2), "--restarts", 1)

    (pods.state_dir(1) / "leaving").touch()
    time.sleep(2)
    assert pods.sidecars[1].terminate() == 0
    pods.start_sidecar(1)

    assert pods.sidecars[1].up().get("/ready?live=true&wait=20").status == 200
    assert all(is_alive(start.pid) for start in pods.starts())
