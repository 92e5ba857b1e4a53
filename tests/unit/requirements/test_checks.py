"""Each kind of requirement, checked once against a real server or file."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import threading

import pytest
from dns.rcode import SERVFAIL

from tests.rig.job import eventually, free_port
from tests.unit.requirements.servers import Listener, WebServer

DB = "db.ml.svc.cluster.local"


def test_dns_counts_pods_not_addresses(dns, why):
    assert why("dns://db") == "no DNS record"

    dns.records[DB] = ["127.0.0.1", "127.0.0.2", "::1"]

    assert why("dns://db?count=2") is None
    assert why("dns://db?count=3") == "2 of 3 addresses"


def test_dns_counts_more_than_fit_in_a_datagram(dns, why):
    dns.records[DB] = [f"127.0.0.{number}" for number in range(1, 201)]

    assert why("dns://db?count=200") is None


def test_broken_dns_is_not_a_missing_name(dns, why):
    dns.rcodes[""] = SERVFAIL

    assert why("dns://db").startswith("DNS failed")


@pytest.mark.parametrize("banner", [b"", b"220 ready\r\n"])
def test_tcp_sends_nothing_and_closes_normally(why, banner):
    with Listener(banner=banner) as listener:
        assert why(f"tcp://127.0.0.1:{listener.port}") is None

        assert eventually(lambda: listener.callers) == [b""]


def test_tcp_is_met_at_any_of_the_addresses(dns, why):
    dns.records[DB] = ["127.0.0.2", "127.0.0.3"]
    port = free_port()
    assert why(f"tcp://db:{port}") == "connection refused"

    with Listener("127.0.0.3", port):
        assert why(f"tcp://db:{port}") is None


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (200, None),
        (204, None),
        (503, "HTTP 503"),
        (302, "HTTP 302, and redirects are not followed"),
    ],
)
def test_http_needs_a_2xx(web, why, status, expected):
    web.pages["/up"] = (status, b"")

    assert why(f"http://127.0.0.1:{web.port}/up") == expected
    assert len(web.requests) == 1


def test_http_sends_its_name_and_credentials_past_any_proxy(dns, web, why, monkeypatch):
    dns.records[DB] = ["127.0.0.1"]
    web.pages["/up?token=t"] = (200, b"")
    for variable in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(variable, f"http://127.0.0.1:{free_port()}")

    assert why(f"http://me:pw@db:{web.port}/up?token=t") is None

    [(_, headers)] = web.requests
    assert (headers["Host"], headers["Authorization"]) == (f"db:{web.port}", "Basic bWU6cHc=")


def test_http_does_not_quote_what_answered(why):
    with Listener(banner=b"no such token: sesame\r\n\r\n") as listener:
        assert why(f"http://127.0.0.1:{listener.port}/?token=sesame") == "no HTTP reply"


def test_http_gives_up_on_a_silent_server(why):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert why(f"http://127.0.0.1:{silent.getsockname()[1]}") == "timed out"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_verifies_the_name_against_the_trusted_authorities(dns, make_job, why, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=db -addext subjectAltName=DNS:db"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    dns.records[DB] = ["127.0.0.1"]
    trusting = {"SSL_CERT_FILE": str(certificate)}

    with WebServer(tls) as server:
        server.pages["/"] = (200, b"")
        by_name, by_address = (
            make_job(1).start(0, "--require", f"https://{host}:{server.port}", env=trusting).up()
            for host in ("db", "127.0.0.1")
        )

        assert why(f"https://db:{server.port}").startswith("bad certificate: self")
        assert by_name.opens()
        assert by_address.says("bad certificate: IP address mismatch")


def test_file(why, tmp_path):
    assert why(f"file://{tmp_path}/a%20b") == "no such file or directory"

    (tmp_path / "a b").touch()

    assert why(f"file://{tmp_path}/a%20b") is None


def test_a_read_that_hangs_costs_one_thread(why, tmp_path):
    os.mkfifo(tmp_path / "stuck")
    before = set(threading.enumerate())

    answers = {why(f"dask+file://{tmp_path}/stuck?workers=1") for _ in range(2)}

    assert answers == {"the filesystem does not answer"}
    assert len(set(threading.enumerate()) - before) == 1
    (tmp_path / "stuck").write_text("")


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"workers": "9"}', b"[" * 100_000], ids=len)
def test_dask_is_not_met_by_another_server(web, why, body):
    web.pages["/json/counts.json"] = (200, body)

    assert why(f"dask://127.0.0.1:{web.port}?workers=1") == "the reply is not a Dask scheduler's"


def test_dask_behind_a_prefix(web, why):
    web.pages["/p/json/counts.json"] = (200, b'{"workers": 1}')

    assert "--dashboard-prefix" in why(f"dask://127.0.0.1:{web.port}?workers=1")
    assert why(f"dask://127.0.0.1:{web.port}/p?workers=1") is None


def scheduler_file(port):
    identity = {"id": "S-1", "address": "ucx://127.0.0.1:8786", "services": {"dashboard": port}}
    return json.dumps(identity, indent=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_scheduler_file_leads_to_http_whatever_the_workers_speak(web, why, tmp_path, encoding):
    web.pages["/json/counts.json"] = (200, b'{"workers": 2}')
    web.pages["/json/identity.json"] = (200, b'{"id": "S-1"}')
    (tmp_path / "s.json").write_text(scheduler_file(web.port), encoding, newline="\r\n")

    assert why(f"dask+file://{tmp_path}/s.json?workers=2") is None


def test_a_scheduler_file_cut_anywhere_means_not_yet(why, tmp_path):
    whole = scheduler_file(free_port())

    for length in range(0, len(whole), 7):
        (tmp_path / "s.json").write_text(whole[:length])
        assert "half-written" in why(f"dask+file://{tmp_path}/s.json?workers=1")
