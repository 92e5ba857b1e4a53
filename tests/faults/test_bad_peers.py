"""Whatever answers at a peer's address, it costs little and does not count."""

import asyncio
import gzip
import json
import time

import psutil
import pytest
import uvloop
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_json

from sidecar.messages.observation import Symptom, identify
from sidecar.messages.states import Cause
from sidecar.messages.wire import Answer, Report
from sidecar.probes.peer import PeerProbe
from sidecar.roster import Endpoint, parse_peers
from tests.rig.impostor import Impostor, answers, hangs_up
from tests.rig.job import free_port


def endless(opening, piece, pause=0):
    def behave(connection):
        connection.recv(4096)
        connection.sendall(opening)
        for _ in range(100_000):
            connection.sendall(piece)
            time.sleep(pause)

    return behave


def in_pieces(*pieces):
    def behave(connection):
        connection.recv(4096)
        for piece in pieces:
            connection.sendall(piece)
            time.sleep(0.01)

    return behave


def greets(connection):
    connection.sendall(b"220 mail\r\n")
    connection.recv(4096)


OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"transfer-encoding: chunked\r\n\r\n"
BEHAVIOURS = {
    "endless body": (endless(OK + b"\r\n", b"x" * 65536), "a reply of over"),
    "endless chunks": (endless(CHUNKED, b"100\r\n%b\r\n" % (b"x" * 256) * 99), "a reply of over"),
    "endless headers": (endless(OK, b"x: y\r\n" * 9000), "not HTTP"),
    "one endless header": (endless(OK + b"x: ", b"y" * 9000), "not HTTP"),
    "endless trailers": (endless(CHUNKED + b"0\r\n", b"x: y\r\n" * 9000), "not HTTP"),
    "endless interim replies": (endless(b"", b"HTTP/1.1 100 Continue\r\n\r\n"), "HTTP 100"),
    "an upgrade": (answers(b"", 101, "upgrade: x\r\nconnection: upgrade\r\n"), "HTTP 101"),
    "compressed": (
        answers(gzip.compress(b"0" * 20_000_000), headers="content-encoding: gzip\r\n"),
        "not a report",
    ),
    "deeply nested": (answers(b'{"report":' + b"[" * 30_000), "not a report"),
    "a redirect": (answers(b"", 302, "location: http://127.0.0.1:1/\r\n"), "HTTP 302"),
    "not HTTP": (endless(b"SSH-2.0-x\r\n\r\n", b"", 0.2), "not HTTP"),
    "speaks first": (greets, "not HTTP"),
    "hangs up": (hangs_up, Symptom.CLOSED),
    "cut short": (in_pieces(OK + b"content-length: 9\r\n\r\n{}"), Symptom.CLOSED),
}
ROSTER = parse_peers("job-{rank}.svc", 2, 7411)
REPORT = to_json(Answer(Report(identify(ROSTER, 1, "", "ml"), "abc")))
SIZED = OK + b"content-length: %d\r\n\r\n%b" % (len(REPORT), REPORT)


def ask(behave, times=1, patience=20):
    """What the leader's probe makes of it each time, and how many connections that took."""
    port = free_port()

    async def ask():
        probe = PeerProbe(identify(ROSTER, 0, "", "ml"), 1, Endpoint("job-1.svc", port))
        try:
            return [await probe.ask("127.0.0.1", "", patience) for _ in range(times)]
        finally:
            probe.hang_up()

    with Impostor("127.0.0.1", port, behave) as impostor:
        return uvloop.run(ask()), impostor.connections


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_it_is_named(name):
    behave, detail = BEHAVIOURS[name]

    (seen,), _ = ask(behave)

    assert seen.answer is None
    assert detail in seen.detail


def test_a_trickle_does_not_extend_the_time_limit():
    (seen,), _ = ask(endless(OK + b"\r\n", b"x", 0.02), patience=0.2)

    assert seen.detail == Symptom.SILENT


@pytest.mark.parametrize(
    "pieces",
    [
        [SIZED[:9], SIZED[9:40], SIZED[40:]],
        [CHUNKED, b"%x\r\n%b\r\n" % (len(REPORT), REPORT), b"0\r\n\r\n"],
        [b"HTTP/1.0 200 OK\r\n\r\n", REPORT],
    ],
    ids=["split", "chunked", "ended by closing"],
)
def test_a_mesh_may_frame_a_report_in_any_way(pieces):
    (seen,), _ = ask(in_pieces(*pieces))

    assert seen.answer.report.incarnation == "abc"


@pytest.mark.parametrize(
    ("extra", "connections"), [(b"", 1), (OK + b"content-length: 0\r\n\r\n", 3), (b"junk", 3)]
)
def test_a_connection_is_kept_only_while_it_says_no_more_than_was_asked(extra, connections):
    def behave(connection):
        while connection.recv(4096):
            connection.sendall(SIZED + extra)

    seen, made = ask(behave, times=3)

    assert [each.cause for each in seen] == [None] * 3
    assert made == connections


def test_the_real_pod_is_released_after_an_impostor(make_job):
    behave, detail = BEHAVIOURS["endless body"]
    job = make_job(2)
    job.publish(1)

    with Impostor(job.address(1), job.port, behave):
        leader = job.start(0)
        leader.says(detail, 40)
        assert psutil.Process(leader.popen.pid).memory_info().rss < 100 << 20
        assert leader.stays_shut(0.1)
    job.start(1)

    assert leader.opens()


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=4,
)


def places(value):
    """Every (container, key) in a JSON value."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    )
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@pytest.mark.faults
def test_any_corruption_of_a_real_answer_is_survived(make_job):
    job, port = make_job(3), free_port()
    leader = job.start(0)
    leader.says("no DNS record after 1s")
    genuine, sent = leader.get("/v1/report?rank=1").text, []
    ours = identify(parse_peers("job-{rank}.svc", 3, job.port), 1, "", "ml")

    async def ask(answer):
        sent[:] = [json.dumps(answer).encode()]
        probe = PeerProbe(ours, 0, Endpoint("job-0.svc", port))
        return await probe.ask("127.0.0.1", "", 20)

    @settings(max_examples=100)
    @given(st.integers(0, 1000), junk)
    def corrupt(index, value):
        answer = json.loads(genuine)
        container, key = (found := places(answer))[index % len(found)]
        container[key] = value

        seen = asyncio.run(ask(answer))

        assert seen.cause or seen.answer.report.identity.group == ours.group
        assert seen.detail.isprintable()

    with Impostor("127.0.0.1", port, lambda connection: answers(sent[0])(connection)):
        other_release = json.loads(genuine) | {"protocol": 1}
        assert asyncio.run(ask(other_release)).cause is Cause.OTHER_RELEASE
        corrupt()
