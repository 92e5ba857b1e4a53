"""Promise 5: no connection to the trainer, no cached miss, nothing needed from the platform."""

import time

from tests.rig.impostor import Impostor, hangs_up
from tests.rig.job import free_port

A, AAAA = 1, 28


def test_the_master_port_sees_no_connection(make_job):
    job, port = make_job(2), free_port()

    with Impostor(job.address(0), port, hangs_up) as trainer:
        pods = job.start_all("--master-port", port)
        assert all(pod.opens() for pod in pods)
        assert all(pod.get("/env?format=json").json["MASTER_PORT"] == str(port) for pod in pods)
        time.sleep(1)

    assert trainer.connections == 0


def test_nobody_asks_for_the_address_of_a_cluster_name_that_does_not_exist(make_job, dns):
    job = make_job(4)
    pods = [job.start(0), job.start(1)]

    pods[1].says("ranks 2-3 have no DNS record after 3s")

    assert any(name == job.name(2) for name, _, _ in dns.queries)
    asked = {name for name, kind, _ in dns.queries if kind in (A, AAAA)}
    assert {name for name in asked if name.endswith(".cluster.local")} <= set(dns.records)


def test_without_a_state_directory_nothing_is_written(make_job, tmp_path):
    job, home = make_job(2), tmp_path / "home"
    home.mkdir()

    pods = job.start_all(env={"HOME": str(home), "TMPDIR": str(home)})

    assert all(pod.opens() for pod in pods)
    assert list(home.iterdir()) == []
