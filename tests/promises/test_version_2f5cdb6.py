"""The release that brought --restarts, from this repository's history, beside this one."""

import sys

import pytest

from tests.rig.history import extract
from tests.rig.job import MUSTER
from tests.rig.supervised import Supervised, is_alive

pytestmark = pytest.mark.faults


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return extract("2f5cdb6", tmp_path_factory.mktemp("release"))


class Mixed(Supervised):
    def __init__(self, job, release, old_sidecars, old_waiters, *options):
        super().__init__(job, *options)
        self.old_sidecars, self._old_waiters = set(old_sidecars), old_waiters
        self._old = ["env", "--chdir", release, f"PYTHONPATH={release}"]

    def start_sidecar(self, rank):
        job, is_old = self.job, rank in self.old_sidecars
        options = ["--state-dir", self.state_dir(rank), "--needs-waiter", *self.options]
        host = job.address(rank, self.generations[rank])
        self.sidecars[rank] = job.start(
            rank, *options, host=host, env=self._env(rank), wrapper=self._old * is_old
        )
        assert ("headline" not in self.sidecars[rank].up().get("/peers").json) == is_old

    def start_waiter(self, rank):
        wait = [*MUSTER, "wait", "--state-dir", self.state_dir(rank), "--", *self.command]
        line = [*self._old * (rank in self._old_waiters), *wait]
        self.waiters[rank] = self.job.run(line, self._env(rank))


@pytest.mark.parametrize(
    ("old_sidecars", "old_waiters"),
    [({0}, {0}), ({1, 2}, {1, 2}), ({0, 1}, {1, 2})],
    ids=["old leader", "old members", "old and new in one pod"],
)
def test_a_mixed_group_restarts_and_gives_up_together(make_job, release, old_sidecars, old_waiters):
    options = ["--restarts", 9, "--fatal-exit-codes", 42, "--agree", f"{sys.executable} -V"]
    pods = Mixed(make_job(3), release, old_sidecars, old_waiters, *options).start_all()
    pods.await_attempt(0)

    pods.end(0, 7)
    pods.await_attempt(1)
    pods.end(2, 7)
    pods.await_attempt(2)
    assert pods.evict(1).exit_code() == 143
    pods.start(1)
    pods.await_attempt(3)
    for sidecar in pods.sidecars.values():
        assert [each["rank"] for each in sidecar.get("/peers").json["failures"]] == [0, 2, 1]
    pods.end(2, 42)

    assert [waiter.exit_code() for waiter in pods.waiters.values()] == [125, 125, 42]
    assert len(pods.starts()) == 12


def test_its_state_directories_open_with_their_history(make_job, release):
    pods = Mixed(make_job(2), release, {0, 1}, {0, 1}, "--restarts", 2).start_all()
    pods.await_attempt(0)
    pods.end(1, 7)
    pods.await_attempt(1)

    pods.old_sidecars.clear()
    for rank in range(2):
        pods.sidecars[rank].kill()
    for rank in range(2):
        pods.start_sidecar(rank)

    for sidecar in pods.sidecars.values():
        assert "restarted, 1 of 2" in sidecar.says("2/2 present; released; rank 1 on node gpu-1")
    assert all(is_alive(start.pid) for start in pods.starts(1))
    pods.end(0, 3)
    pods.await_attempt(2)
    pods.end(0, 3)
    assert [waiter.exit_code() for waiter in pods.waiters.values()] == [3, 125]
