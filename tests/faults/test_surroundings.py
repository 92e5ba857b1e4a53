import shutil
import time
from pathlib import Path

import psutil
import pytest

from tests.api.scenes import metric
from tests.rig.impostor import Impostor, answers
from tests.rig.job import eventually, free_port

PROXIES = ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]


@pytest.mark.parametrize("junk", [False, True])
def test_proxy_variables_are_set(make_job, junk):
    job, port = make_job(2), free_port()
    env = dict.fromkeys(PROXIES, "://%%[" if junk else f"http://127.0.0.1:{port}")

    with Impostor("127.0.0.1", port, answers(b"", 502)) as proxy:
        pods = job.start_all(env=env)
        waiter = job.muster("wait", "--url", pods[1].url, "--", "true", env=env)
        assert waiter.exit_code(60) == 0
        assert job.muster("status", "--url", pods[1].url, env=env).exit_code() == 0

    assert proxy.connections == 0


def test_services_named_like_the_product_inject_link_variables(make_job):
    link = "tcp://10.96.0.7:7411"
    env = dict.fromkeys(["MUSTER_PORT", "MUSTER_MASTER_PORT", "MASTER_PORT"], link)
    env |= {"MUSTER_SERVICE_HOST": "10.96.0.7", "MUSTER_PORT_7411_TCP": link}

    pods = make_job(2).start_all("--", "sh", "-c", "echo port $MASTER_PORT", command="run", env=env)

    assert [pod.exit_code(60) for pod in pods] == [0, 0]
    assert all("port 29500" in pod.log for pod in pods)


def test_sigterm_arrives_while_a_dns_query_hangs(make_job, dns):
    dns.loss = 1.0
    pod = make_job(3).start(0).up()
    eventually(lambda: dns.queries)

    pod.popen.terminate()

    assert pod.exit_code(timeout=2) == 0


def test_retries_leave_no_descriptor_behind(make_job):
    job = make_job(2)
    job.publish(1)
    leader = job.start(0).up()
    leader.sees(1, "refused")
    process = psutil.Process(leader.popen.pid)
    descriptors, before = process.num_fds(), metric(leader, "muster_connect_failures_total")

    def has_retried():
        leader.get(f"/v1/report?rank=1&incarnation={time.time_ns():x}")  # a reason to look again
        return metric(leader, "muster_connect_failures_total") >= before + 10

    eventually(has_retried)

    assert eventually(lambda: process.num_fds() <= descriptors)


def test_path_is_empty(make_job):
    assert all(pod.opens() for pod in make_job(2).start_all(env={"PATH": ""}))


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_documented_snippets_go_through_no_proxy(make_job):
    job, port = make_job(1), free_port()
    pod = job.start(0)
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    lines = [line for line in manual.splitlines() if "curl " in line]
    script = " && ".join([*lines, "echo size $NNODES"]).replace("http://127.0.0.1:7411", pod.url)

    with Impostor("127.0.0.1", port, answers(b"", 502)) as proxy:
        shell = job.run(["sh", "-c", script], dict.fromkeys(PROXIES, f"http://127.0.0.1:{port}"))
        assert shell.exit_code(90) == 0

    assert "size 1" in shell.log
    assert (len(lines), proxy.connections) == (2, 0)
