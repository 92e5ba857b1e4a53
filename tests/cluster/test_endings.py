"""What is left when a job ends: the page's last screen, the Events and the record."""

import json
import re
from contextlib import contextmanager

import pytest

from tests.cluster.namespace import until
from tests.cluster.supervised import crash, finish, manifest, start_times
from tests.cluster.test_looking_in import tunnel
from tests.cluster.workloads import injected

pytestmark = pytest.mark.cluster


@contextmanager
def watched_job(namespace, page, expect, *options):
    """Three running pods, with the page of the last one open through `kubectl proxy`."""
    namespace.apply(*injected(manifest("job", 3), *options))
    pods = namespace.pods(3)
    start_times(namespace, pods, 0)
    with tunnel(namespace, "proxy", "--port=0") as url:
        page.goto(f"{url}/api/v1/namespaces/{namespace.name}/pods/{pods[2]}:7411/proxy/")
        expect(page.locator("#gate")).to_have_text("Released")
        yield pods


def warnings(namespace):
    found = namespace.get("events", "--field-selector", "type=Warning,involvedObject.kind=Pod")
    return [each["message"] for each in found["items"]]


def test_a_give_up_ends_on_the_culprit(namespace, page, expect):
    with watched_job(namespace, page, expect, "--restarts", "0") as pods:
        crash(namespace, pods[1])

        expect(page.locator("#notice")).to_contain_text("no longer answers", timeout=120_000)

    expect(page.locator("#gate")).to_have_text("Given up")
    expect(page.locator(".tile span:nth-child(2)")).to_have_text(["ended", "failed", "ended"])
    told = until(lambda: [text for text in warnings(namespace) if "Gave up" in text], "the Event")
    assert re.search(
        r"Gave up after failure 1: .*rank 1 on node \S+ failed first \(exit 7", told[0]
    )


def test_a_finish_ends_on_finished_with_a_record_and_no_warning(namespace, page, expect):
    with watched_job(namespace, page, expect, "--restarts", "1") as pods:
        for pod in pods:
            finish(namespace, pod)

        expect(page.locator("#notice")).to_contain_text("no longer answers", timeout=120_000)

    expect(page.locator("#gate")).to_have_text("Finished")
    expect(page.locator("h1")).to_have_text("3/3 finished")
    namespace.await_job("train", "Complete")
    logs = "".join(namespace.kubectl("logs", pod, "--container", "muster") for pod in pods)
    assert [json.loads(t)["outcome"] for t in re.findall("record=(.*)", logs)] == ["finished"]
    assert warnings(namespace) == []
