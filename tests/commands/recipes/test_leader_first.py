"""`--leader-first`: workers start once the master listens, and it hears from nobody else."""

import socket
import sys
from pathlib import Path

import psutil
import pytest

from tests.rig.job import free_port

# With no attempts, glibc sends none of the reverse lookups that torch makes for each connection.
TORCH_ENV = {"GLOO_SOCKET_IFNAME": "lo", "RES_OPTIONS": "attempts:0"}


def start_group(job, port):
    leader, *workers = job.start_all("--leader-first", "--master-port", port)
    assert leader.opens(60)
    assert all(worker.stays_shut() for worker in workers)
    return leader, workers


@pytest.mark.parametrize("host", ["0.0.0.0", "own"])
def test_a_launcher_that_counts_connections_sees_none_from_us(make_job, host):
    job, port = make_job(3), free_port()
    _, workers = start_group(job, port)
    assert all(worker.says(str(port)) for worker in workers)

    with socket.create_server((job.address(0) if host == "own" else host, port)) as master:
        assert all(worker.opens() for worker in workers)

        master.settimeout(1)
        with pytest.raises(TimeoutError):
            master.accept()


def test_the_leader_is_not_released_before_the_group_is_whole(make_job):
    leader = make_job(2).start(0, "--leader-first", "--master-port", free_port())

    assert leader.stays_shut()


def test_workers_that_never_retry_reach_a_slow_master_on_a_port_it_picked(make_job):
    job = make_job(3)
    program = """
import os, socket, time
master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["NODE_RANK"] == "0":
    time.sleep(2)
    server = socket.create_server(master)
    print("heard", sorted(server.accept()[0].recv(1).decode() for _ in range(2)))
else:
    socket.create_connection(master).sendall(os.environ["NODE_RANK"].encode())
"""

    options = ["--leader-first", "--master-port", "auto", "--", sys.executable, "-c", program]
    pods = job.start_all(*options, command="run")

    assert [pod.exit_code(60) for pod in pods] == [0, 0, 0]
    assert "heard ['1', '2']" in pods[0].log


@pytest.mark.torch
@pytest.mark.timeout(300)
def test_real_torch(make_job):
    job, port = make_job(3), free_port()
    leader, workers = start_group(job, port)

    def train(pod):
        trainer = [sys.executable, Path(__file__).with_name("all_reduce.py")]
        return job.muster("wait", "--url", pod.url, "--", *trainer, env=TORCH_ENV)

    trainers = [train(leader)]
    assert all(worker.opens(60) for worker in workers)
    ends = [
        end
        for end in psutil.net_connections("tcp")
        if end.raddr and port in (end.laddr.port, end.raddr.port)
    ]
    trainers += map(train, workers)

    # The master connects to its own store. A connection that came and went would be in TIME_WAIT.
    assert sum(end.raddr.port == port for end in ends) <= 1
    assert psutil.CONN_TIME_WAIT not in {end.status for end in ends}
    assert [trainer.exit_code(120) for trainer in trainers] == [0, 0, 0]
    assert all("total 6" in trainer.log for trainer in trainers)
