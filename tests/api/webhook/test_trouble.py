"""Bad input, bad settings and an API server in trouble. Every object is admitted."""

import socket
import ssl
import time

import httpx
import pytest

from sidecar.webhook.app import MAX_BODY
from tests.api.webhook.workloads import load
from tests.rig.injector import IMAGE, make_certificate
from tests.unit.manifests.command import muster


def test_a_job_whose_service_cannot_be_made_is_not_gated(injector, api):
    api.refusal = "exceeded quota:\nservices"
    before = injector.counts()

    admitted = injector.admit(load("job"))

    assert admitted.manifest == load("job")
    assert "could not create the Service 'muster': exceeded quota:\\nservices" in admitted.warnings
    assert injector.counts() == before | {"failed api": before["failed api"] + 1}


def test_a_slow_api_server_gates_nothing(injector, api):
    api.pause = lambda: time.sleep(5)

    admitted = injector.admit(load("job"), timeout="1s")

    assert admitted.manifest == load("job")
    assert admitted.warnings.endswith("(left as it is)")


@pytest.mark.parametrize(
    ("manifest", "told"),
    [
        (load("job") | {"spec": 3}, "no spec"),
        (load("job", labels=[]), "metadata.labels: must be a mapping"),
        (load("jobset") | {"spec": {"replicatedJobs": "x"}}, "must be a list"),
        (load("job", annotations={"muster/gate": "a\x1b[2Jb"}), "is not one of"),
        (load("job", annotations={"muster/inject": "yes"}), 'must be "true" or "false"'),
        (load("job", annotations={"notes": "x" * ((256 << 10) - 200)}), "leave no room"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_read_is_admitted_as_it_is(injector, manifest, told):
    admitted = injector.admit(manifest)

    assert admitted.manifest == manifest
    assert told in admitted.warnings
    assert admitted.warnings.isprintable()


@pytest.mark.parametrize("body", [b"", b"\xff", b"{}", b"[" * 9999, b'{"kind": "AdmissionReview"}'])
def test_a_body_that_is_no_review_is_a_400(injector, body):
    reply = injector.client.post("/inject", content=body)

    assert reply.status_code == 400
    assert reply.json()["detail"].startswith("not an AdmissionReview: ")


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_past_the_limit_is_refused_before_it_ends(injector, is_chunked):
    size = MAX_BODY + 1
    rest = f"transfer-encoding: chunked\r\n\r\n{size:x}\r\n{' ' * size}"
    rest = rest if is_chunked else f"content-length: {size}\r\n\r\n"
    trust = ssl.create_default_context(cadata=injector.certificate)
    plain = socket.create_connection(("127.0.0.1", injector.port), 60)

    with trust.wrap_socket(plain, server_hostname="127.0.0.1") as sock:
        sock.sendall(f"POST /inject HTTP/1.1\r\nhost: a\r\n{rest}".encode())
        assert sock.recv(4096).startswith(b"HTTP/1.1 413 ")


def test_a_renewed_certificate_is_served_and_half_of_one_is_not(upgraded, tmp_path):
    def is_served(certificate):
        try:
            with upgraded.client_trusting(certificate) as client:
                return client.get("/healthz").is_success
        except httpx.ConnectError:
            return False

    renewed = make_certificate(tmp_path)

    (tmp_path / "tls.crt").rename(upgraded.directory / "tls.crt")
    assert (is_served(upgraded.certificate), is_served(renewed)) == (True, False)

    (tmp_path / "tls.key").rename(upgraded.directory / "tls.key")
    assert (is_served(upgraded.certificate), is_served(renewed)) == (False, True)
    upgraded.client = upgraded.client_trusting(renewed)


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--tls-dir", "/nowhere"], "--tls-dir: cannot use tls.crt"),
        (["--service-account", "/nowhere"], "--service-account: cannot read token"),
        (["--leader-first"], "these defaults would gate nothing"),
        (["--assume", "/nowhere"], "/nowhere: cannot be read"),
    ],
)
def test_a_bad_setting_stops_it_at_once(injector, flags, told):
    usual = ["--tls-dir", str(injector.directory), "--service-account", str(injector.directory)]
    usual += ["--image", IMAGE, "--api-server", "http://127.0.0.1:1", "--host", "127.0.0.1"]

    result = muster("", "webhook", *usual, *flags)

    assert result.code == 2
    assert told in result.err
