"""Whatever answers at a peer's address, it costs little and does not count."""

import asyncio
import gzip
import json
import time

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.core.identity import identify
from sidecar.probes.peer import PeerProbe
from sidecar.roster import Endpoint, parse_peers
from tests.rig.impostor import Impostor, answers
from tests.rig.job import free_port


def endless(opening, piece, pause=0):
    def behave(connection):
        connection.recv(4096)
        connection.sendall(opening)
        for _ in range(100_000):
            connection.sendall(piece)
            time.sleep(pause)

    return behave


OK = b"HTTP/1.1 200 OK\r\n"
BEHAVIOURS = {
    "endless body": (endless(OK + b"\r\n", b"x" * 65536), "a reply of over"),
    "endless headers": (endless(OK, b"x: y\r\n" * 9000), "not HTTP"),
    "a trickle": (endless(OK + b"\r\n", b"x", 0.2), "stays silent"),
    "compressed": (
        answers(gzip.compress(b"0" * 20_000_000), headers="content-encoding: gzip\r\n"),
        "not a report",
    ),
    "deeply nested": (answers(b'{"report":' + b"[" * 30_000), "not a report"),
    "a redirect": (answers(b"", 302, "location: http://127.0.0.1:1/\r\n"), "HTTP 302"),
    "not HTTP": (endless(b"SSH-2.0-x\r\n\r\n", b"", 0.2), "not HTTP"),
    "a newer protocol": (answers(b'{"protocol": 2, "report": 7}'), "protocol 2, not 1"),
}


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_it_is_named_and_the_real_pod_is_released_after_it(make_job, name):
    behave, detail = BEHAVIOURS[name]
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

    @settings(max_examples=150)
    @given(st.integers(0, 1000), junk)
    def corrupt(index, value):
        answer = json.loads(genuine)
        container, key = (found := places(answer))[index % len(found)]
        container[key] = value

        seen = asyncio.run(ask(answer))

        assert seen.cause or seen.answer.report.identity.group == ours.group
        assert seen.detail.isprintable()

    with Impostor("127.0.0.1", port, lambda connection: answers(sent[0])(connection)):
        from_the_future = json.loads(genuine) | {"new_field": 1}
        from_the_future["report"]["progress"]["findings"][0]["cause"] = "new_cause"
        assert asyncio.run(ask(from_the_future)).cause is None
        corrupt()
