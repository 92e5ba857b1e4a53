"""Waiting for Dask workers. The marked tests run a real scheduler."""

import json
import sys
from pathlib import Path

import pytest

from tests.rig.job import Process, eventually, free_port


class Cluster:
    """Every address is given, so that Dask does not go looking for this machine's own."""

    def __init__(self, job):
        self.job = job
        self.file = job.directory / "scheduler.json"
        self.http_port = free_port()
        self.processes = []

    def start(self, *arguments):
        """Kept apart from the job's processes, whose logs may hold no traceback: Dask's do."""
        directory = self.job.directory
        env = self.job.env | {"DASK_TEMPORARY_DIRECTORY": str(directory), "HOME": str(directory)}
        log_path = directory / f"dask-{len(self.processes)}.log"
        self.processes.append(Process([sys.executable, *arguments], env, log_path))
        return self.processes[-1]

    def start_scheduler(self, file=None):
        file = file or self.file
        command = ["-m", "dask", "scheduler", "--host", "127.0.0.1", "--port", 0]
        command += ["--no-dashboard", "--dashboard-address", f"127.0.0.1:{self.http_port}"]
        scheduler = self.start(*command, "--scheduler-file", file)
        eventually(lambda: file.read_text().endswith("}"), 60)
        return scheduler

    def add_workers(self, count):
        script = Path(__file__).with_name("dask_workers.py")
        return self.start(script, self.file, count)

    def wait_dask(self, *arguments, env=None):
        line = ["compat", "wait-dask", "--scheduler-file-path", self.file, *arguments]
        return self.job.muster(*line, env=env)


@pytest.fixture
def cluster(make_job):
    cluster = Cluster(make_job(1))
    yield cluster
    for process in cluster.processes:
        process.kill()
        print(process.log)


def says(process, text):
    return eventually(lambda: text in process.log, 60)


@pytest.mark.dask
def test_eight_workers_release_every_kind_of_waiter_and_seven_do_not(cluster):
    run = ["run", "--peers", "none", "--listen"]
    urls = [f"dask+file://{cluster.file}", f"dask://127.0.0.1:{cluster.http_port}"]
    waiters = [
        cluster.wait_dask("--communication-type", "ucx-ib", env={"NUM_WORKERS": "8"}),
        *(
            cluster.job.muster(*run, f"127.0.0.1:{free_port()}", "--require", f"{url}?workers=8")
            for url in urls
        ),
    ]
    says(waiters[0], "no such file")

    scheduler = cluster.start_scheduler()
    cluster.add_workers(7)
    for waiter in waiters:
        says(waiter, "7 of 8 workers")
    assert all(waiter.running for waiter in waiters)
    cluster.add_workers(1)

    assert [waiter.exit_code(60) for waiter in waiters] == [0, 0, 0]
    assert "handshake" not in scheduler.log  # what Dask logs for a bare connection


@pytest.mark.dask
def test_the_file_of_a_killed_scheduler_means_not_yet(cluster):
    cluster.start_scheduler().kill()
    waiter = cluster.wait_dask("--num-expected-workers", 0)
    says(waiter, "connection refused")

    successor = cluster.job.directory / "successor.json"
    cluster.start_scheduler(successor)
    says(waiter, "stale")
    assert json.loads(successor.read_text())["id"] not in cluster.file.read_text()
    successor.replace(cluster.file)

    assert waiter.exit_code() == 0


@pytest.mark.parametrize(
    ("arguments", "env", "count"),
    [
        ([], {}, 16),
        ([], {"NUM_WORKERS": "8"}, 8),
        (["--num-expected-workers", 3], {"NUM_WORKERS": "junk"}, 3),
    ],
)
def test_the_count_it_waits_for_until_it_exits_1(cluster, arguments, env, count):
    cluster.file.write_text('{"type": "Sched')

    waiter = cluster.wait_dask("--timeout-after", 1, *arguments, env=env)

    assert waiter.exit_code() == 1
    assert f"needs {count} Dask workers" in waiter.log
    assert "timed out after 1s" in waiter.log


def test_a_bad_count_exits_2(cluster):
    waiter = cluster.wait_dask(env={"NUM_WORKERS": "many"})

    assert waiter.exit_code() == 2
    assert "NUM_WORKERS: 'many'" in waiter.log
