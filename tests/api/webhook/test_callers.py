"""With --configuration, only a caller who knows a path in that configuration is served."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.webhook.conftest import start
from tests.api.webhook.workloads import is_gated, load
from tests.rig.injector import review_of

PLURAL = "mutatingwebhookconfigurations"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, api_server):
    yield from start(tmp_path_factory, api_server, "--configuration", "own")


def configure(api, secret):
    paths = (f"/inject/{secret}", f"/audit/{secret}")
    webhooks = [{"clientConfig": {"service": {"path": path}}} for path in paths]
    kind = "MutatingWebhookConfiguration"
    api.add({"kind": kind, "metadata": {"name": "own"}, "webhooks": webhooks})


def call(injector, path):
    return injector.client.post(path, json=review_of(load("job")))


@pytest.mark.parametrize("path", ["/inject", "/audit", "/inject/righ", "/audit/%ff%C3%A9"])
def test_a_stranger_creates_nothing_and_learns_nothing(guarded, api, path):
    configure(api, "right")

    reply = call(guarded, path)

    assert reply.status_code == 403
    assert reply.json() == {"detail": "only the API server is served"}
    assert api.requests == [("GET", None, PLURAL, "own")]


def test_a_changed_path_is_served_at_its_first_call_and_the_old_one_no_more(guarded, api):
    for secret in ("first", "renewed"):
        configure(api, secret)

        assert is_gated(guarded.admit(load("job"), path=f"/inject/{secret}").manifest)
        assert not is_gated(guarded.admit(load("job"), path=f"/audit/{secret}").manifest)

    assert call(guarded, "/inject/first").status_code == 403
    assert "renewed" not in guarded.log + guarded.client.get("/metrics").text


def test_an_unreadable_configuration_lets_nobody_new_in_and_locks_nobody_out(guarded, api):
    configure(api, "known")
    guarded.admit(load("job"), path="/inject/known")
    api.forbidden = [PLURAL]

    refused = call(guarded, "/inject/other")

    assert (refused.status_code, PLURAL in refused.text) == (403, False)
    assert "could not read the webhook configuration" in guarded.log
    assert is_gated(guarded.admit(load("job"), path="/inject/known").manifest)


def test_many_strangers_cause_few_reads(guarded, api):
    configure(api, "right")
    began = time.monotonic()

    with ThreadPoolExecutor(20) as threads:
        replies = list(threads.map(lambda n: call(guarded, f"/inject/{n}"), range(40)))

    assert {reply.status_code for reply in replies} == {403}
    assert len(api.requests) <= 2 + 2 * (time.monotonic() - began)


def test_the_metrics_name_no_namespace(injector):
    injector.admit(load("job"), path="/audit", namespace="hidden")

    assert "hidden" not in injector.client.get("/metrics").text
