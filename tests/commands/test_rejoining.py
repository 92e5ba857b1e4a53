"""Without --restarts: a container that restarts in place, among trainers that still run."""

from tests.api.scenes import metric
from tests.rig.job import eventually
from tests.rig.supervised import Supervised, is_alive


def running(job, *options, waiter=("--supervise",)):
    pods = Supervised(job, *options, waiter=waiter).start_all()
    pods.await_attempt("none")
    return pods


def test_a_crashed_trainer_is_named_and_held_until_the_group_is_whole(make_job):
    pods = running(make_job(3))
    leader = pods.sidecars[0]

    pods.end(1, 3)
    assert pods.waiters[1].exit_code() == 3
    assert "rank 1 has exited" in leader.says("rank 1 on node gpu-1 failed first (exit 3)")
    assert metric(leader, "muster_whole") == 0
    pods.sidecars[2].kill()
    leader.sees(2, "refused")
    pods.start_waiter(1)
    eventually(lambda: "refuses" in pods.waiters[1].log)
    assert len(pods.starts()) == 3
    pods.start_sidecar(2)

    eventually(lambda: len(pods.starts()) == 4)
    assert "failed first (exit 3)" in leader.says("and started again")
    assert all(is_alive(start.pid) for start in pods.starts() if start.rank != 1)


def test_even_a_plain_waiter_gets_one_live_leaders_address_and_port(make_job):
    pods = running(make_job(2), "--master-port", "auto", waiter=())
    pods.lose(0)
    pods.waiters[1].kill()
    pods.sidecars[1].sees(0, "refused")

    pods.start_waiter(1)
    by_url = pods.job.muster("wait", "--url", pods.sidecars[1].url, "--", *pods.command)
    eventually(lambda: "refuses" in pods.waiters[1].log and "refuses" in by_url.log)
    pods.start(0)

    eventually(lambda: len(pods.starts()) == 5)
    (master,) = {start.master for start in pods.starts()[2:]}
    assert master.startswith(f"{pods.sidecars[0].host}:")


def test_a_trainer_that_restarts_after_another_has_finished_is_not_held_for_ever(make_job):
    pods = running(make_job(2))
    pods.end(1, 0)
    pods.sidecars[0].says("rank 1 has finished")

    pods.end(0, 1)
    assert pods.waiters[0].exit_code() == 1
    pods.start_waiter(0)

    assert eventually(lambda: len(pods.starts()) == 3)


def test_a_pod_that_started_anyway_still_counts_for_a_late_one(make_job):
    pods = Supervised(
        make_job(2), script="exec sleep 600", waiter=["--timeout", 0.3, "--on-timeout", "start"]
    )
    pods.start(0)
    eventually(lambda: "starting anyway" in pods.waiters[0].log)

    assert pods.job.start(1).opens()


def test_a_run_id_for_each_step_makes_two_barriers(make_job):
    job = make_job(2)
    slow = job.start(0, "--run-id", "one", "--", "sleep", 600, command="run")
    assert job.start(1, "--run-id", "one", "--", "true", command="run").exit_code() == 0

    quick = job.start(1, "--run-id", "two", "--", "true", command="run").up()

    quick.says("belongs to another run [run 'one']")
    slow.terminate()
    assert job.start(0, "--run-id", "two", "--", "true", command="run").exit_code() == 0
    assert quick.exit_code() == 0


def test_a_second_step_without_a_run_id_is_named_with_the_fix(make_job):
    job = make_job(2)
    leader = job.start(0, "--", "sleep", 600, command="run")
    assert job.start(1, "--", "true", command="run").exit_code() == 0

    job.start(1, "--", "sleep", 600, command="run")

    assert "give each step its own --run-id" in leader.says("rank 1 finished and started again")


def test_a_restarted_trainer_that_fails_its_check_is_named(make_job):
    job = make_job(2)
    pods = running(job, "--check", f"test ! -e {job.directory}/broken")
    pods.end(1, 1)
    pods.waiters[1].exit_code()

    (job.directory / "broken").touch()
    pods.start_waiter(1)

    assert pods.sidecars[0].says("1/2 present").count("started again") == 0
    assert eventually(
        lambda: "has not passed --check" in (pods.sidecars[0].peer(1)["detail"] or "")
    )
    assert len(pods.starts()) == 2


def test_a_second_container_that_supervises_starts_too(make_job):
    pods = running(make_job(1))

    pods.start_waiter(0)

    assert eventually(lambda: len(pods.starts()) == 2)
