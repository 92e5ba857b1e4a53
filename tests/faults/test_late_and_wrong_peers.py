import time

import pytest

from tests.rig.impostor import Impostor, answers, hangs_up, stays_silent
from tests.rig.job import eventually


def test_the_leader_is_still_pulling_its_image(make_job):
    job = make_job(4)
    members = [job.start(rank) for rank in (1, 2, 3)]
    assert all(pod.says("3/4 present; rank 0 has no DNS record") for pod in members)

    leader = job.start(0)

    assert all(pod.opens() for pod in [leader, *members])


@pytest.mark.parametrize("late", [0, 2])
def test_dns_caches_misses_and_a_record_appears_after_the_first_question(make_job, dns, late):
    """A cached miss would last ten minutes here, so any release shows that none was planted."""
    dns.cache_seconds = 600
    job = make_job(3)
    pods = [job.start(rank, publish=rank != late) for rank in range(3)]
    eventually(lambda: all(pod.up() for pod in pods) and pods[1].sees(late, "no_dns_record"))
    time.sleep(1)

    job.publish(late)

    assert all(pod.opens() for pod in pods)
    assert [dns.plain_lookup(job.name(r)) for r in range(3)] == [[job.address(r)] for r in range(3)]


def test_the_name_resolves_but_nothing_listens(make_job):
    job = make_job(2)
    job.publish(1)
    leader = job.start(0)

    assert leader.sees(1, "refused")["address"] == job.address(1)
    assert leader.stays_shut()


@pytest.mark.parametrize(
    "behave", [hangs_up, stays_silent, answers(b"no healthy upstream", 503)], ids=range(3)
)
@pytest.mark.faults
def test_a_mesh_proxy_accepts_every_connection(make_job, behave):
    job = make_job(2)
    job.publish(1)

    with Impostor(job.address(1), job.port, behave):
        leader = job.start(0)

        leader.sees(1, "not_muster", 40)
        assert "proxy" in leader.summary
        assert leader.stays_shut()


def test_a_pod_of_the_earlier_attempt_still_runs(make_job):
    job = make_job(3)
    old = job.start(2, "--run-id", "attempt-1")
    pods = [job.start(rank, "--run-id", "attempt-2") for rank in (0, 1)]

    assert "attempt-1" in pods[1].says("rank 2 (127.1.0.3) belongs to another run")
    assert pods[0].sees(2, "wrong_identity")
    assert old.stays_shut()

    pods.append(job.start(2, "--run-id", "attempt-2", host=job.address(2, generation=1)))
    assert all(pod.opens() for pod in pods)
    assert old.stays_shut()


def test_the_earlier_attempt_had_another_size(make_job):
    job = make_job(2)
    leader, old = job.start(0), job.start(1, "--size", 4)

    assert leader.sees(1, "size_mismatch")["detail"] == "has size 4, not 2"
    assert "--size" in old.says("has size 2, not 4")


def test_the_service_lists_only_ready_pods(make_job):
    pods = make_job(2).start_all(publish=False)

    assert all("publishNotReadyAddresses" in pod.says("no pod has a DNS record") for pod in pods)


def test_pods_are_started_in_order(make_job):
    assert "podManagementPolicy" in make_job(3).start(0).says("ranks 1-2 have no DNS record")


def test_host_network_without_cluster_dns(make_job, dns, tmp_path):
    (tmp_path / "node.conf").write_text(dns.resolv_conf("internal.example", ndots=1))
    env = {"MUSTER_RESOLV_CONF": str(tmp_path / "node.conf"), "KUBERNETES_SERVICE_HOST": "::1"}

    assert make_job(2).start(1, env=env).says("dnsPolicy: ClusterFirstWithHostNet")
