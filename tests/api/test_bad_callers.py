"""Bad traffic at the sidecar's own port."""

import contextlib
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from tests.rig.crowd import allow_many_files
from tests.rig.job import eventually

SO_TIMESTAMP = 29  # Linux; the socket module lacks it


@pytest.fixture
def job(make_job):
    allow_many_files()
    return make_job(2)


@pytest.fixture
def leader(job):
    return job.start(0).up()


@pytest.fixture
def call(leader):
    with contextlib.ExitStack() as stack:

        def call(data):
            sock = stack.enter_context(socket.create_connection((leader.host, leader.port), 20))
            with contextlib.suppress(ConnectionError):
                sock.sendall(data)
            return sock

        yield call


def request(path):
    return f"GET {path} HTTP/1.1\r\nhost: x\r\n\r\n".encode()


def reply(sock):
    with contextlib.suppress(ConnectionResetError):
        return sock.recv(4096)
    return b""


def arrival(sock):
    _, [(_, _, stamp)], _, _ = sock.recvmsg(1, socket.CMSG_SPACE(struct.calcsize("ll")))
    return struct.unpack("ll", stamp)


@pytest.mark.parametrize("released", [False, True])
def test_every_route_keeps_to_its_schema(leader, job, tmp_path, released):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{leader.url}/openapi.json"]
    command += ["--seed=1", "--max-examples=10", "--generation-database=none", "--checks=all"]
    # 503 is the documented answer before release, and unknown parameters are ignored.
    command += ["--exclude-checks=not_a_server_error,negative_data_rejection"]
    if released:
        job.start(1)
        assert leader.opens()
        # With no trainer to answer, each request for stacks would take four seconds.
        command += ["--exclude-path=/v1/stacks", "--exclude-path=/peers"]
    else:
        command += ["--exclude-path=/ready"]  # it would hold each request as long as asked

    run = subprocess.run(command, cwd=tmp_path, env=job.env, capture_output=True, text=True)

    assert run.returncode == 0, run.stdout
    assert "passed" in run.stdout


def test_every_route_that_it_describes_answers(leader):
    paths = leader.get("/openapi.json").json["paths"]

    refusing = {path: status for path in paths if (status := leader.get(path).status) != 200}

    assert refusing == {"/ready": 503, "/env": 503}
    assert "/v1/report" in paths


@pytest.mark.parametrize("query", ["wait=-1", "wait=nan", "wait=soon", "wait=", "live=perhaps"])
def test_a_bad_parameter_is_named(leader, query):
    refusal = leader.get(f"/ready?{query}")

    assert refusal.status == 422
    assert refusal.json["detail"][0]["loc"] == ["query", query[:4]]


def test_an_absurd_wait_is_held_like_any_other(job, call):
    held = [call(request(f"/ready?wait={wait}")) for wait in ("inf", "1e308", "9" * 400)]

    job.start(1)

    assert all(reply(sock).startswith(b"HTTP/1.1 200") for sock in held)


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"GET /ready HTTP/1.1\r\nx: " + b"a" * 17_000, b"431"),
        (b"GET /" + b"a" * 17_000, b"431"),
        (b"POST /ready HTTP/1.1\r\ncontent-length: 0\r\n\r\n", b"405"),
        (b"\x16\x03\x01\x02\x00", b"400"),
    ],
    ids=["huge header", "huge path", "post", "tls"],
)
def test_a_bad_request_gets_a_quick_refusal(call, data, status):
    assert reply(call(data)).startswith(b"HTTP/1.1 " + status)


def test_slow_requests_are_dropped(call):
    after_a_good_one = call(request("/healthz"))
    eventually(lambda: reply(after_a_good_one).endswith(b"ok\n"))
    after_a_good_one.sendall(b"GET /re")

    slow = [call(b""), call(b"\r\n\r\n"), call(b"GET /ready HTTP/1.1\r\nx:"), after_a_good_one]

    assert [reply(sock) for sock in slow] == [b""] * 4


def statuses(sock, count):
    """Those of the next `count` replies, or of as many as come before it is closed."""
    received = b""
    while len(found := re.findall(rb"HTTP/1.1 (\d+)", received)) < count and (data := reply(sock)):
        received += data
    return [int(status) for status in found]


def test_pipelined_requests_are_answered_in_order_up_to_a_limit(call):
    four = b"".join(map(request, ["/ready?wait=0.05", "/healthz", "/nothing", "/v1/report?rank=x"]))

    assert statuses(call(four * 4), 16) == [503, 200, 404, 422] * 4
    assert statuses(call(four * 5), 20) == []


def test_a_request_may_come_a_byte_at_a_time(leader, call):
    sock = call(b"")
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    for byte in request("/healthz") + request("/ready"):
        sock.send(bytes([byte]))
        leader.get("/healthz")  # so that it has read the byte

    assert statuses(sock, 2) == [200, 503]


def test_a_body_is_not_taken_for_a_request(call):
    post = b"POST /v1/report HTTP/1.1\r\nhost: x\r\ncontent-length: 2\r\n\r\n{}"

    assert statuses(call(post + request("/healthz")), 2) == [405, 200]


def test_a_caller_may_leave_with_requests_unanswered(leader, call):
    process = psutil.Process(leader.popen.pid)
    before = process.num_fds()

    for _ in range(50):
        call(request("/ready?wait=600") + request("/peers")).close()

    assert leader.get("/healthz").status == 200
    eventually(lambda: process.num_fds() <= before + 5)


def test_one_of_five_unread_lists_of_peers_is_dropped(make_job):
    leader = make_job(4000).start(0).up()
    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(socket.socket()) for _ in range(5)]
        for sock in callers:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            sock.connect((leader.host, leader.port))
            sock.sendall(request("/peers") * 16)  # more than the kernel will hold
        ours = {sock.getsockname() for sock in callers}

        def kept():
            ends = psutil.Process(leader.popen.pid).net_connections("tcp")
            return len(ours & {end.raddr for end in ends})

        assert all(sock.recv(1) for sock in callers)
        eventually(lambda: kept() == 4)


def test_abandoned_holds_are_freed(leader, call):
    process = psutil.Process(leader.popen.pid)
    before = process.num_fds()
    held = [call(request("/ready?wait=3000")) for _ in range(256)]
    eventually(lambda: process.num_fds() >= before + 250)
    assert reply(call(request("/ready?wait=3000"))).startswith(b"HTTP/1.1 503")

    for sock in held:
        sock.close()
    for _ in range(300):
        call(request("/ready?wait=3000")).close()

    eventually(lambda: process.num_fds() <= before + 5)
    again = call(request("/ready?wait=3000"))
    again.settimeout(0.5)
    with pytest.raises(TimeoutError):
        again.recv(1)


def test_costly_requests_beyond_the_queue_are_refused(leader, call):
    callers = [call(request("/healthz")) for _ in range(200)]
    for sock in callers:
        eventually(lambda sock=sock: reply(sock).endswith(b"ok\n"))
    leader.signal(signal.SIGSTOP)
    for sock in callers:
        sock.sendall(request("/peers"))
    leader.signal(signal.SIGCONT)

    assert {reply(sock).split()[1] for sock in callers} == {b"200", b"429"}


def test_a_health_check_overtakes_a_burst_of_requests(leader, call):
    """One thread makes every reply, so what the kernel has stamped tells their order."""
    callers = [call(request("/healthz")) for _ in range(600)]
    for sock in callers:
        eventually(lambda sock=sock: reply(sock).endswith(b"ok\n"))
        sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
    *others, kubelet = callers
    leader.signal(signal.SIGSTOP)
    for sock in others:
        sock.sendall(request("/ready"))
    kubelet.sendall(request("/healthz"))
    leader.signal(signal.SIGCONT)

    healthy = arrival(kubelet)

    assert sum(arrival(sock) < healthy for sock in others) < len(others) / 2


def test_a_real_group_is_released_through_a_flood(job, leader, call):
    stop = threading.Event()

    def knock():
        for number in range(200_000):
            if stop.is_set():
                return
            with contextlib.suppress(OSError):
                leader.get(f"/v1/report?rank=1&incarnation={number:x}")

    tag = leader.get("/v1/report").json["tag"]
    for number in range(700):
        call(request(f"/v1/report?rank=1&incarnation={number:x}&since={tag}&wait=600"))
        call(request("/ready?wait=600"))
        call(b"GET /slow")
    call(request("/peers") * 300)
    flood = threading.Thread(target=knock)
    flood.start()
    try:
        assert leader.get("/healthz").status == 200
        assert job.start(1).opens(40)
    finally:
        stop.set()
        flood.join()
    assert psutil.Process(leader.popen.pid).num_fds() < 1200
