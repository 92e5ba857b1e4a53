import signal
import sys

import pytest

from tests.rig.job import MUSTER, eventually


def alone(job, *args, env=None):
    return job.muster("run", "--peers", "none", "--listen", f"127.0.0.1:{job.port}", *args, env=env)


def test_without_a_command_it_exits_0_once_released(make_job):
    pods = make_job(3).start_all(command="run")

    assert [pod.exit_code(60) for pod in pods] == [0, 0, 0]
    assert all("released" in pod.log for pod in pods)


def test_members_that_finish_first_are_seen_to_have_finished(make_job):
    job = make_job(4)
    leader = job.start(0)

    members = [job.start(rank, "--", "true", command="run") for rank in (1, 2, 3)]

    assert [member.exit_code(60) for member in members] == [0, 0, 0]
    assert leader.says("1/4 present; released; ranks 1-3 have finished", 5)
    assert leader.peer(2)["reason"] == "leaving"


@pytest.mark.parametrize(("script", "code"), [("exit 3", 3), ("kill -KILL $$", 137)])
def test_it_returns_the_commands_exit_code(make_job, script, code):
    assert alone(make_job(1), "--", "sh", "-c", script).exit_code() == code


@pytest.mark.parametrize(
    ("options", "cause"),
    [((), "failed first (ZeroDivisionError"), (("--no-diagnose",), "(exit 1)")],
)
def test_a_crash_is_explained_unless_watching_is_turned_off(make_job, tmp_path, options, cause):
    (tmp_path / "train.py").write_text("import sys; sys.tracebacklimit = 0; 1 / 0")

    run = alone(make_job(1), *options, "--", sys.executable, tmp_path / "train.py")

    assert run.exit_code() == 1
    assert cause in run.log


def test_a_missing_command_is_127(make_job):
    assert alone(make_job(1), "--", "no-such-trainer").exit_code() == 127


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_it_passes_signals_on(make_job, name):
    script = f"trap 'exit 42' {name}; echo listening; for i in $(seq 600); do sleep 0.1; done"
    pod = alone(make_job(1), "--", "sh", "-c", script)
    eventually(lambda: "listening" in pod.log)

    pod.signal(signal.Signals[f"SIG{name}"])

    assert pod.exit_code() == 42


def test_at_the_deadline_it_says_why_and_runs_nothing(make_job, tmp_path):
    job = make_job(2)

    pod = job.start(0, "--timeout", 1, "--", "touch", tmp_path / "ran", command="run")

    assert pod.exit_code() == 124
    assert (job.directory / "termination-log").read_text().startswith("1/2 present; rank 1")
    assert not (tmp_path / "ran").exists()


def test_sigterm_before_release_is_not_success(make_job):
    assert make_job(2).start(0, command="run").up().terminate() == 143


def test_the_command_gets_the_descriptor_limit_that_we_were_given(make_job):
    job = make_job(1)
    run = [*MUSTER, "run", "--peers", "none", "--listen", f"127.0.0.1:{job.port}", "--"]
    report = ["sh", "-c", "echo limit $(ulimit -n)"]

    pod = job.run(["sh", "-c", 'ulimit -Sn 200; exec "$@"', "sh", *run, *report])

    assert pod.exit_code() == 0
    assert "limit 200" in pod.log


def test_the_command_inherits_descriptors_and_ignored_signals(make_job):
    job = make_job(1)
    run = [*MUSTER, "run", "--peers", "none", "--listen", f"127.0.0.1:{job.port}", "--"]
    script = "kill -HUP $PPID $$; sleep 0.3; echo survived >&7; exit 5"

    pod = job.run(["bash", "-c", 'trap "" HUP CHLD; exec "$@" 7>&1', "-", *run, "sh", "-c", script])

    assert pod.exit_code() == 5
    assert "survived" in pod.log


def test_every_option_can_be_a_variable(make_job):
    job = make_job(2)
    job.publish(1)
    env = {
        "MUSTER_PEERS": "job-{rank}.svc",
        "MUSTER_SIZE": "2",
        "MUSTER_RANK": "1",
        "MUSTER_LISTEN": f"{job.address(1)}:{job.port}",
        "MUSTER_RUN_ID": "seven",
        "MUSTER_STATE_DIR": str(job.state_dir(1)),
        "MUSTER_TIMEOUT": "60",
    }

    member = job.muster("run", "--", "sh", "-c", "echo port $MASTER_PORT", env=env)
    job.start(0, "--run-id", "seven", env={"MUSTER_MASTER_PORT": "1234"})

    assert member.exit_code(60) == 0
    assert "port 1234" in member.log
    assert (job.state_dir(1) / "state.json").exists()


def test_on_timeout_start_runs_the_command_and_keeps_serving(make_job):
    job = make_job(2)
    script = "echo trained; exec sleep 60"

    pod = job.start(
        0, "--timeout", 0.5, "--on-timeout", "start", "--", "sh", "-c", script, command="run"
    )

    eventually(lambda: "trained" in pod.log)
    assert pod.get("/ready").status == 503
    assert job.start(1).opens()
