"""`muster compat wait-dns`, and the `muster run` line that its help offers instead."""

import pytest

from tests.rig.job import MUSTER, eventually


def wait_dns(job, name, *arguments, env=None):
    group = ["--expected-nodes", job.size, "--service-name", name, "--namespace", "ml"]
    return job.muster("compat", "wait-dns", *group, *arguments, env=env)


def publish(dns, pattern, ranks):
    for rank in ranks:
        dns.records[pattern.format(rank)] = ["127.0.0.1"]


@pytest.mark.parametrize(
    ("name", "domain", "pattern"),
    [
        ("gpt-job", "cluster.local", "gpt-job-{}.gpt-service.ml.svc.cluster.local"),
        ("gpt", "cluster.local", "gpt-{}.gpt-service.ml.svc.cluster.local"),
        ("a-job-b-job", "corp.test", "a-job-b-job-{}.a-b-service.ml.svc.corp.test"),
    ],
)
def test_waits_for_the_last_name_and_plants_no_cached_miss(make_job, dns, name, domain, pattern):
    job = make_job(3)
    (job.directory / "resolv.conf").write_text(dns.resolv_conf(f"other.svc.{domain} svc.{domain}"))
    dns.cache_seconds = 300
    publish(dns, pattern, [0, 2])

    process = wait_dns(job, name, "--sync-delay", 0, env={"JOB_COMPLETION_INDEX": "2"})
    eventually(lambda: "missing rank 1 " in process.log)
    assert process.running
    publish(dns, pattern, [1])

    assert process.exit_code() == 0
    assert "pod 2 " in process.log
    assert dns.plain_lookup(pattern.format(1)) == ["127.0.0.1"]


def test_names_that_queue_for_a_slow_server_are_not_called_missing(make_job, dns):
    publish(dns, "gpt-{}.gpt-service.ml.svc.cluster.local", range(700))
    dns.stalls, dns.stall_seconds = 1.0, 0.24

    process = wait_dns(make_job(700), "gpt", "--sync-delay", 0)

    assert process.exit_code(90) == 0
    assert "timed out" not in process.log


def test_a_timeout_of_0_looks_once_and_exits_1(make_job):
    process = wait_dns(make_job(4), "gpt", "--timeout", 0)

    assert process.exit_code() == 1
    assert "timed out after 0s: 0/4 names resolve; missing ranks 0-3" in process.log


def test_exits_1_at_the_timeout_while_dns_is_silent(make_job, dns):
    dns.loss = 1.0

    process = wait_dns(make_job(4), "gpt", "--timeout", 1)

    assert process.exit_code() == 1
    assert "DNS" in process.log.partition("timed out after 1s: ")[2]


def test_sleeps_30_seconds_by_default_and_can_be_stopped(make_job, dns):
    publish(dns, "gpt-{}.gpt-service.ml.svc.cluster.local", [0])

    process = wait_dns(make_job(1), "gpt")
    eventually(lambda: "starting in 30s" in process.log)

    assert process.terminate() == 143


@pytest.mark.parametrize(
    ("size", "name", "env", "message"),
    [
        (0, "gpt", {}, "--expected-nodes"),
        (1001, "j" * 55 + "-job", {}, "rank 1000"),
        (2, "gpt", {"JOB_COMPLETION_INDEX": "first"}, "JOB_COMPLETION_INDEX"),
    ],
)
def test_bad_input_exits_2(make_job, size, name, env, message):
    process = wait_dns(make_job(size), name, env=env)

    assert process.exit_code() == 2
    assert message in process.log


def test_the_barrier_that_its_help_offers(make_job, dns):
    job = make_job(2)
    peers = "NAME-{rank}.BASE-service"
    usage = job.muster("compat", "wait-dns", "--help")
    assert usage.exit_code() == 0
    assert f"muster run --peers '{peers}' --size N" in usage.log

    def start(rank):
        dns.records[f"name-{rank}.base-service.ml.svc.cluster.local"] = [job.address(rank)]
        line = ["run", "--peers", peers, "--size", 2, "--listen", f"{job.address(rank)}:{job.port}"]
        command = [*MUSTER, *line, "--", "sh", "-c", "echo started $NODE_RANK/$NNODES"]
        return job.sidecar(command, job.address(rank), {"JOB_COMPLETION_INDEX": str(rank)})

    second = start(1)
    assert second.stays_shut()
    first = start(0)

    for rank, pod in enumerate([first, second]):
        assert pod.exit_code() == 0
        assert f"started {rank}/2" in pod.log
