"""The documented ways to look into a waiting pod from outside the cluster."""

import re
import subprocess
from contextlib import contextmanager

import pytest

from tests.cluster.namespace import until
from tests.cluster.workloads import injected, unscheduled, workload

pytestmark = pytest.mark.cluster

SUMMARY = "2/4 present; ranks 2-3 have no DNS record"


def waiting_member(namespace, gate):
    namespace.apply(*injected(workload("job", **unscheduled()), "--gate", gate))
    leader, member, *_ = namespace.pods(4)
    namespace.schedule(leader, member)
    namespace.await_present(member, 2)
    return member


@contextmanager
def tunnel(namespace, *arguments):
    """The local URL that this kubectl command serves."""
    command = ["kubectl", "--namespace", namespace.name, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield "http://" + re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.kill()


@pytest.mark.long
def test_a_running_pods_page_through_port_forward(namespace, page, expect):
    pod = waiting_member(namespace, "exec")
    namespace.kubectl("wait", "pod", pod, "--for=jsonpath={.status.phase}=Running")

    with tunnel(namespace, "port-forward", pod, ":7411") as url:
        page.goto(url)

        expect(page.locator("#summary")).to_contain_text(SUMMARY)


def test_a_pending_pods_page_through_the_proxy_and_its_status_through_exec(namespace, page, expect):
    pod = waiting_member(namespace, "init")
    status = ["exec", pod, "--container", "muster", "--", "muster", "status"]

    with tunnel(namespace, "proxy", "--port=0") as url:
        page.goto(f"{url}/api/v1/namespaces/{namespace.name}/pods/{pod}:7411/proxy/")

        expect(page.locator("#summary")).to_contain_text(SUMMARY)
        expect(page.locator(".tile")).to_have_count(4)
    until(lambda: SUMMARY in namespace.kubectl(*status), "the summary")
