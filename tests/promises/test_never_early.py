"""Promise 1: no gate opens before every rank has answered as itself, where DNS says it is."""

from tests.rig.impostor import Impostor, answers
from tests.rig.job import free_port


def test_a_group_opens_only_when_its_last_pod_is_up(make_job):
    job = make_job(3)
    early = [job.start(2), job.start(0)]
    early[1].says("2/3 present")
    assert all(pod.stays_shut() for pod in early)
    assert early[0].get("/env").status == 503

    late = job.start(1)

    assert all(pod.opens() for pod in [*early, late])


def test_a_server_that_says_200_to_everything_does_not_count(make_job):
    job = make_job(2)
    job.publish(1)

    with Impostor(job.address(1), job.port, answers(b'{"ready": true}')):
        leader = job.start(0)

        leader.sees(1, "not_muster")
        assert leader.stays_shut()


def test_a_pod_that_is_up_does_not_count_while_dns_gives_another_address(make_job):
    job = make_job(2)
    job.publish(1, job.address(1, generation=1))
    leader, member = job.start(0), job.start(1, publish=False)

    assert "stale address" in member.says("rank 1 (127.2.0.2) has")
    assert leader.stays_shut()

    job.publish(1)
    assert leader.opens()
    assert member.opens()


def test_one_pod_cannot_stand_in_for_two_ranks(make_job):
    job = make_job(3)
    job.publish(2, job.address(1))
    leader, _ = job.start(0), job.start(1)

    assert "rank 1 is there" in leader.sees(2, "wrong_identity")["detail"]
    assert leader.stays_shut()


def test_the_same_job_in_another_namespace_does_not_count(make_job, dns, tmp_path):
    job = make_job(2)
    (tmp_path / "other.conf").write_text(dns.resolv_conf("other.svc.cluster.local"))
    leader = job.start(0)
    job.start(1, env={"MUSTER_RESOLV_CONF": str(tmp_path / "other.conf")})

    assert "namespace other" in leader.sees(1, "wrong_identity")["detail"]
    assert leader.stays_shut()


def test_a_members_requirement_holds_the_whole_group(make_job, tmp_path):
    job = make_job(2)
    leader, member = job.start(0), job.start(1, "--require", (tmp_path / "data").as_uri())
    leader.says("rank 1 waits on file://")
    assert leader.stays_shut()

    (tmp_path / "data").touch()

    assert leader.opens()
    assert member.opens()


def test_two_requirements_that_differ_only_in_a_hidden_part_are_both_needed(make_job):
    def shard_server(connection):
        ready = b"shard=1" in connection.recv(4096)
        connection.sendall(b"HTTP/1.1 %d X\r\ncontent-length: 0\r\n\r\n" % (200 if ready else 503))

    job, port = make_job(1), free_port()
    url = f"http://127.0.0.1:{port}/ready?shard="

    with Impostor("127.0.0.1", port, shard_server):
        pod = job.start(0, "--require", f"{url}1", "--require", f"{url}2")

        pod.says("HTTP 503")
        assert pod.stays_shut()


def test_a_pod_that_died_while_waiting_no_longer_counts(make_job):
    job = make_job(3)
    leader, doomed = job.start(0), job.start(1)
    leader.says("2/3 present")

    doomed.kill()
    job.start(2)

    leader.sees(2, None)
    assert leader.stays_shut()
    assert leader.sees(1, "refused")


def test_a_lone_pod_checks_its_own_name(make_job):
    job = make_job(1)
    pod = job.start(0, publish=False)
    assert pod.stays_shut()

    job.publish(0)

    assert pod.opens()
    assert pod.get("/env?format=json").json["MASTER_ADDR"] == job.address(0)
