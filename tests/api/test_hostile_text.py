"""HTML, quotes and control characters from a peer are plain text wherever they are shown."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from pydantic_core import to_json

from sidecar.messages.observation import identify
from sidecar.messages.states import Cause
from sidecar.messages.status import Arrival, GroupStatus, Problem, RankStatus
from sidecar.messages.wire import Answer, Blocker, Report
from sidecar.roster import parse_peers
from tests.api.scenes import metric, status
from tests.rig.job import eventually

MARKUP = "\"'><img src=x onerror=alert(1)>"
HOSTILE = MARKUP + "\x1b[2J\n\u202e\\"
SPELLED_OUT = MARKUP + r"\x1b[2J\n\u202e" + "\\"


def as_a_member(identity, asker):
    blockers = (Blocker(Cause.REQUIREMENT, HOSTILE, HOSTILE),)
    return Report(identity, "abc", node=HOSTILE, blockers=blockers, leader=asker)


def as_the_leader(identity, asker):
    findings = (Problem(Cause.REQUIREMENT, HOSTILE, HOSTILE, 0),)
    progress = GroupStatus(1, False, {HOSTILE: 1}, findings, last_arrival=Arrival(0, 1, HOSTILE))
    return Report(identity, "abc", node=HOSTILE, status=progress)


@pytest.fixture(params=["member", "leader"])
def beside_a_hostile_peer(request, make_job):
    """`(job, pod)`. The other rank of two cleans nothing that it sends, unlike a real sidecar."""
    job, rank = make_job(2), int(request.param == "member")
    identity = identify(parse_peers("job-{rank}.svc", 2, job.port), rank, "", "ml")
    report = as_a_member if rank else as_the_leader
    ranks = (RankStatus(Cause.REQUIREMENT, "", HOSTILE, HOSTILE), RankStatus(None))
    table = to_json(
        {"incarnation": "abc", "ranks": ranks, "group": as_the_leader(identity, "").status}
    )

    class Peer(BaseHTTPRequestHandler):
        def do_GET(self):
            query = dict(parse_qsl(urlsplit(self.path).query))
            time.sleep(0.3 * ("since" in query))
            answer = Answer(report(identity, query.get("incarnation", "")), tag="1")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(table if self.path == "/v1/ranks" else to_json(answer))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((job.address(rank), job.port), Peer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        job.publish(rank)
        pod = job.start(1 - rank, "--log-format", "json" if rank else "text").up()
        pod.says(SPELLED_OUT)
        pod.sees(rank, "blocked")
        yield job, pod
        server.shutdown()


def is_printable(text):
    return all(line.isprintable() for line in text.split("\n"))


def test_in_status(beside_a_hostile_peer):
    job, pod = beside_a_hostile_peer

    table = status(job, "--url", pod.url).stdout
    line = status(job, "--url", pod.url, "--json").stdout

    assert is_printable(table + line)
    assert len(table.splitlines()) == 6
    assert table.splitlines()[4].count(SPELLED_OUT) >= 2
    assert SPELLED_OUT in [peer["node"] for peer in json.loads(line)["peers"]]


def test_in_metrics(beside_a_hostile_peer):
    _, pod = beside_a_hostile_peer

    text = pod.get("/metrics").text
    nodes = metric(pod, "muster_peer_absent_seconds", "peer_node")
    nodes |= metric(pod, "muster_last_arrival_lag_seconds", "peer_node")

    assert is_printable(text)
    assert all(line.startswith(("# ", "muster_")) for line in text.splitlines())
    assert list(nodes) == [SPELLED_OUT]


def test_in_the_log(beside_a_hostile_peer):
    _, pod = beside_a_hostile_peer

    log = eventually(lambda: "onerror" in (text := pod.log) and text.endswith("\n") and text)

    lines = log.splitlines()
    messages = [json.loads(line)["message"] for line in lines] if log[0] == "{" else lines
    assert is_printable(log)
    assert all(line.startswith("{") or " muster: " in line for line in lines)
    assert any(SPELLED_OUT in message for message in messages)


@pytest.mark.system
def test_in_the_page(beside_a_hostile_peer, page):
    _, pod = beside_a_hostile_peer

    page.goto(pod.url)
    page.hover('.tile[data-state="blocked"]')

    for part in ("#summary", "#problems", "#grid", "#pointed", "#rows"):
        assert SPELLED_OUT in page.text_content(part)
    assert page.locator("img").count() == 0


def test_a_run_id_and_a_requirement_from_real_sidecars(make_job):
    job, requirement = make_job(2), "file:///\"'><b>\\n"
    job.start(1, "--run-id", MARKUP)
    leader = job.start(0, "--require", requirement).up()

    leader.sees(1, "wrong_identity")
    table = status(job, "--url", leader.url).stdout

    assert f"run '{MARKUP}'" in table
    assert f"waits on {requirement} " in table
    assert metric(leader, "muster_requirement_met", "requirement") == {requirement: 0}
    eventually(lambda: MARKUP in leader.log)
