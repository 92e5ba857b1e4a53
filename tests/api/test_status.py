"""`muster status`, run against real sidecars."""

import fcntl
import json
import os
import pty
import select
import signal
import socket
import struct
import subprocess
import termios
import threading
from contextlib import contextmanager

import pytest

from sidecar.cli import status_table
from tests.api.scenes import large, status, stuck
from tests.rig.job import MUSTER, eventually


def test_the_table_puts_problems_first(make_job):
    job = make_job(5)
    member = stuck(job)[1]

    result = status(job, "--url", member.url)

    head, table = result.stdout.split("\n\n")
    rows = [line.split() for line in table.splitlines()]
    assert result.returncode == 0
    assert head.startswith("2/5 present; ")
    assert "is that pod scheduled?" in head
    assert "is its sidecar down?" in head
    assert "this pod is rank 1, waiting for " in head
    assert [row[:2] for row in rows[1:]] == [
        ["2", "blocked"],
        ["3", "refused"],
        ["4", "no_dns_record"],
        ["0", "ready"],
        ["1", "ready"],
    ]
    assert rows[1][3:8] == ["job-2.svc", job.address(2), "gpu-2", "waits", "on"]
    assert "\x1b" not in result.stdout


def test_2000_ranks_fit_on_a_screen(make_job):
    job = make_job(2000)
    pod = large(job, missing=[7, *range(1200, 1212)])

    lines = status(job, "--url", pod.url).stdout.splitlines()

    assert len(lines) < 15
    assert lines[4].split()[:2] == ["7", "no_dns_record"]
    assert lines[-2].endswith("8 more: 1204-1211")
    assert lines[-1].endswith("1987 ranks: 0-6,8-1199,1212-1999")


def test_a_rare_detail_is_not_hidden_behind_a_common_one(make_job):
    group = make_job(1).start(0).up().get("/peers").json
    blocked = group["peers"][0] | {"reason": "blocked", "detail": "has no waiter"}
    group["peers"] = [blocked | {"rank": rank} for rank in range(100)]
    group["peers"][77]["detail"] = "waits on file:///data"

    rows = status_table.lines(group)

    assert any(row.startswith("77 ") and row.endswith("waits on file:///data") for row in rows)
    assert rows[-1].endswith("95 more: 4-76,78-99")


def test_it_finds_the_sidecar_as_the_waiter_does_and_heeds_no_proxy(make_job):
    job = make_job(2)
    pod = job.start(1, "--state-dir", job.state_dir(1)).up()
    nowhere = f"http://{job.address(9)}:{job.port}"
    proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], nowhere)

    results = [
        status(job, "--json", env=proxies | {"MUSTER_STATE_DIR": str(job.state_dir(1))}),
        status(job, "--json", env={"MUSTER_URL": pod.url}),
        status(job, "--json", "--url", pod.url, env={"MUSTER_URL": nowhere}),
    ]

    for result in results:
        group = json.loads(result.stdout)
        assert (group["rank"], len(group["peers"])) == (1, 2)


def test_no_sidecar_is_one_line_and_exit_1(make_job):
    job = make_job(1)
    url = f"http://{job.address(0)}:{job.port}"

    result = status(job, "--url", url)

    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == (
        f"muster: no sidecar at {url}: connection refused "
        "(is `muster serve` running? --url names another)\n"
    )


def test_a_bad_url_is_exit_2(make_job):
    result = status(make_job(1), "--url", "https://127.0.0.1/x")

    assert result.returncode == 2
    assert result.stderr.startswith("muster: --url: 'https://127.0.0.1/x' is not a sidecar's")


@pytest.mark.parametrize(
    "body",
    [
        "<html>",
        "{}",
        '{"summary": "", "problems": [3]}',
        '{"summary": "", "problems": [], "released": 1, "rank": "\\u001b"}',
        '{"summary": "", "problems": [], "released": 1, "rank": 0, "waited_seconds": 1e999}',
    ],
)
def test_another_program_on_the_port_is_named_as_such(make_job, body):
    def answer():
        with server.accept()[0] as caller:
            caller.recv(4096)
            caller.sendall(f"HTTP/1.0 200 OK\r\n\r\n{body}".encode())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        result = status(make_job(1), "--url", f"127.0.0.1:{server.getsockname()[1]}")

    assert result.returncode == 1
    assert "what answers is not Muster" in result.stderr


def test_watch_outlasts_the_sidecar_and_prints_only_news(make_job):
    job = make_job(2)
    command = [*MUSTER, "status", "--watch", "--json", "--url", f"{job.address(0)}:{job.port}"]
    watch = job.run(["env", "--default-signal=INT", *command])  # a background shell ignores it
    eventually(lambda: "no sidecar at" in watch.log)

    pods = job.start_all()
    eventually(lambda: '"whole": true' in watch.log, 60)
    with pytest.raises(subprocess.TimeoutExpired):
        watch.exit_code(timeout=4)
    pods[0].kill()
    eventually(lambda: watch.log.splitlines()[-1].startswith("muster: no sidecar"))
    watch.signal(signal.SIGINT)

    assert watch.exit_code() == 130
    reports = [json.loads(line) for line in watch.log.splitlines() if line.startswith("{")]
    assert sum(report["whole"] for report in reports) <= 2


@contextmanager
def on_a_terminal(job, *args, rows=40, env=None):
    """Gives a function that returns all the output so far."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", rows, 300, 0, 0))
    process = subprocess.Popen([*MUSTER, "status", *args], stdout=theirs, env=job.env | (env or {}))
    output = bytearray()

    def read():
        while select.select([ours], [], [], 0)[0]:
            output.extend(os.read(ours, 65536))
        return output.decode()

    try:
        yield read
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colours_unless_it_declines(make_job, env, coloured):
    job = make_job(2)
    pod = job.start(0).up()
    pod.sees(1, "no_dns_record")

    with on_a_terminal(job, "--url", pod.url, env=env) as read:
        eventually(lambda: "job-0.svc" in read())

        assert ("\x1b[31mno_dns_record" in read()) == ("\x1b" in read()) == coloured


def test_watch_redraws_a_terminal_and_keeps_the_summary_on_it(make_job):
    job = make_job(16)
    pod = job.start(0).up()

    with on_a_terminal(job, "--watch", "--url", pod.url, rows=10) as read:
        screens = eventually(lambda: read().split("\x1b[H\x1b[J")[1:-1][1:])

    lines = screens[0].splitlines()
    assert "1/16 present" in lines[0]
    assert (len(lines), lines[-1]) == (9, "...")
