"""`muster status`, run against real sidecars, and a stand-in for their rarer answers."""

import fcntl
import json
import os
import pty
import select
import signal
import socket
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager

import pytest

from sidecar.cli import status as status_command
from tests.api.scenes import status, stuck
from tests.api.simulated import failed_twice, held_by_warnings, leaderless, mark, stalled, whole
from tests.api.stand_in import NOT_FOUND, StandIn
from tests.rig.job import MUSTER, eventually
from tests.rig.supervised import Supervised

HEALTHY = """import os, time
def step(): time.sleep(600)
def save(): time.sleep(600)
print("running", flush=True)
save() if os.environ["NODE_RANK"] == "1" else step()
"""


@pytest.fixture
def status_of(make_job):
    """Runs the command on a stand-in below a path, as under `kubectl proxy`."""

    def status_of(body, *args, code=200):
        with StandIn(body, code) as sidecar:
            return status(make_job(1), "--url", sidecar.url, *args)

    return status_of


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


def test_2000_ranks_fit_on_a_screen(status_of):
    body = mark(whole(2000), [7, *range(1200, 1212)], "no_dns_record")

    lines = status_of(body).stdout.splitlines()

    assert len(lines) < 15
    assert lines[4].split()[:2] == ["7", "no_dns_record"]
    assert lines[-2].endswith("8 more: 1204-1211")
    assert lines[-1].endswith("1987 ranks: 0-6,8-1199,1212-1999")


def test_a_rare_detail_is_not_hidden_behind_a_common_one(status_of):
    body = mark(whole(100), range(100), "blocked", "has no waiter")

    rows = status_of(mark(body, [77], "blocked", "waits on file:///data")).stdout.splitlines()

    assert any(row.startswith("77 ") and row.endswith("waits on file:///data") for row in rows)
    assert rows[-1].endswith("95 more: 4-76,78-99")


def test_any_rank_can_be_asked_for_and_its_node_is_named_in_full(status_of):
    body = whole(2000, node=lambda rank: f"{'n' * 60}.{'m' * 60}.{rank}")

    *_, headings, row = status_of(body, "--rank", "1999").stdout.splitlines()
    as_json = json.loads(status_of(body, "--rank", "0", "--json").stdout)
    beyond = status_of(body, "--rank", "2000")

    assert headings.startswith("RANK")
    assert row.split()[:2] == ["1999", "ready"]
    assert body["peers"][1999]["node"] in row.split()
    assert as_json == body | {"peers": body["peers"][:1]}
    assert (beyond.returncode, beyond.stdout) == (2, "")
    assert beyond.stderr == "muster: --rank: this group has no rank 2000; give one from 0 to 1999\n"


def test_attempts_failures_and_warnings_are_one_timeline(status_of):
    head, timeline, _ = status_of(failed_twice()).stdout.split("\n\n")

    assert head.endswith("; attempt 2; 2 of 5 restarts used")
    assert timeline.splitlines() == [
        "15m ago  attempt 0  rank 2 on node gpu-3 failed first (exit 1) after 59s",
        "5m ago   warning    rank 5 on node gpu-6: /dev/shm is 64 MiB (mount more)",
        "40s ago  attempt 1  rank 2 on node gpu-3 failed first (exit 1) after 14m",
        "now      attempt 2  Released",
    ]


def test_a_missing_leader_comes_right_after_the_summary(status_of):
    second = status_of(leaderless()).stdout.splitlines()[1]

    assert second == "! The leader (rank 0) is missing, so this pod knows only its neighbours."


def test_warnings_that_the_summary_leaves_out_are_all_listed(status_of):
    report = status_of(held_by_warnings(strict=False)).stdout

    assert report.count("(correct it)") >= 10
    assert "\n  and " not in report
    assert "problem" not in report
    assert report.splitlines()[-2].split()[:2] == ["10", "warning"]


def test_stacks_are_grouped_with_the_odd_one_first(status_of):
    body = stalled()

    summary, _, _, *stacks = status_of(body, "--stacks").stdout.splitlines()

    assert summary == (
        "8/8 present; 7 ranks have waited 5m in all_reduce for rank 1 on node gpu-2, "
        "which is idle in read_batch (train.py:12)"
    )
    assert stacks == [
        "rank 1: in read_batch (train.py:12)  <- differs from the others",
        "    read_batch (train.py:12)",
        "    <module> (train.py:40)",
        "",
        "ranks 0,2-7 (14 workers): in all_reduce",
        "    step (train.py:12)",
        "    <module> (train.py:40)",
    ]
    assert "read_batch (" not in status_of(body, "--stacks", "--rank", "2").stdout.split("\n\n")[1]
    assert "there are no stacks" in status_of(whole(2), "--stacks").stdout


def test_any_pod_of_a_healthy_job_gives_every_stack(make_job):
    job = make_job(3)
    (job.directory / "train.py").write_text(HEALTHY)
    command = [sys.executable, job.directory / "train.py"]
    pods = Supervised(job, "--stall-after", 600, script=command).start_all()
    eventually(lambda: all("running" in waiter.log for waiter in pods.waiters.values()), 60)

    for asked in (2, 0):
        stacks = status(job, "--url", pods.sidecars[asked].url, "--stacks").stdout

        assert "rank 1: in save (train.py:3)\n    save (train.py:3)\n" in stacks
        assert "ranks 0,2: in step (train.py:2)\n" in stacks


def test_finished_ranks_are_listed_as_such_after_any_trouble(status_of):
    body = mark(whole(3), [0], "leaving", state="finished")

    rows = status_of(mark(body, [2], "leaving")).stdout.splitlines()[-3:]

    assert [row.split()[:2] for row in rows] == [
        ["2", "leaving"],
        ["0", "finished"],
        ["1", "ready"],
    ]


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
        body = json.loads(result.stdout)
        assert (body["rank"], len(body["peers"])) == (1, 2)


def test_no_sidecar_is_one_line_and_exit_1(make_job):
    job = make_job(1)
    url = f"http://{job.address(0)}:{job.port}"

    result = status(job, "--url", url)

    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == (
        f"muster: no sidecar at {url}: connection refused "
        "(is `muster serve` running? --url names another)\n"
    )


@pytest.mark.parametrize("url", ["https://127.0.0.1/x", "http://127.0.0.1/a b", "127.0.0.1/?x"])
def test_a_bad_url_is_exit_2(make_job, url):
    result = status(make_job(1), "--url", url)

    assert result.returncode == 2
    assert result.stderr.startswith(f"muster: --url: '{url}' is not a sidecar's")


@pytest.mark.parametrize(
    ("code", "body", "said"),
    [
        (200, b"<html>", "what answers is not Muster ("),
        (200, {}, "what answers is not Muster ("),
        (200, whole(2, problems=[3]), "what answers is not Muster ("),
        (200, whole(2, peers=[3]), "what answers is not Muster ("),
        (200, whole(2, rank="\x1b"), "what answers is not Muster ("),
        (200, whole(2, waited_seconds=float("inf")), "what answers is not Muster ("),
        (502, b"Bad gateway", "what answers is not Muster ("),
        (200, whole(2, version="0.1.0"), "is of another release than this one"),
        (429, {"detail": "too many"}, "is busy (HTTP 429); try again"),
        (404, NOT_FOUND, 'Kubernetes answers HTTP 404: pods "job-0" not found'),
    ],
)
def test_any_other_answer_is_one_plain_line(status_of, code, body, said):
    result = status_of(body, code=code)

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert said in result.stderr


def test_a_sidecar_that_accepts_and_says_nothing_is_called_silent(monkeypatch):
    monkeypatch.setattr(status_command, "_PATIENCE", 0.2)

    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(status_command.NoAnswer, match="is silent"),
    ):
        status_command.fetch(f"127.0.0.1:{server.getsockname()[1]}")


def test_watch_outlasts_the_sidecar_and_prints_only_news(make_job):
    def at(seconds):
        return whole(8) | {
            "waited_seconds": seconds,
            "lost_seconds": {"start": seconds},
            "summary": f"waits for {seconds}s",
        }

    with StandIn(at(1)) as sidecar:
        command = [*MUSTER, "status", "--watch", "--json", "--url", sidecar.url]
        # A background shell ignores the signal.
        watch = make_job(1).run(["env", "--default-signal=INT", *command])
        for body in (at(1), at(2), at(3) | {"attempt": 4}):
            sidecar.body, asked = body, sidecar.asked
            eventually(lambda asked=asked: sidecar.asked > asked)
        eventually(lambda: '"attempt": 4' in watch.log)
    eventually(lambda: "no sidecar at" in watch.log)
    watch.signal(signal.SIGINT)

    assert watch.exit_code() == 130
    reports = [json.loads(line) for line in watch.log.splitlines() if line.startswith("{")]
    assert [report["waited_seconds"] for report in reports] == [1, 3]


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
    with (
        StandIn(mark(whole(2), [1], "no_dns_record")) as sidecar,
        on_a_terminal(make_job(1), "--url", sidecar.url, env=env) as read,
    ):
        eventually(lambda: "job-0.svc" in read())

        assert ("\x1b[31mno_dns_record" in read()) == ("\x1b" in read()) == coloured


def test_watch_redraws_a_terminal_and_keeps_the_summary_and_any_notice_on_it(make_job):
    def screens():
        return [screen.splitlines() for screen in read().split("\x1b[H\x1b[J")[1:]]

    with (
        StandIn(whole(16)) as sidecar,
        on_a_terminal(make_job(1), "--watch", "--url", sidecar.url, rows=10) as read,
    ):
        eventually(screens)
        sidecar.status = 429
        first, *_, last = eventually(
            lambda: "busy" in read() and (seen := screens())[-1][-1:] == ["..."] and seen
        )

    assert "16/16 present" in first[0]
    assert (len(first), first[-1]) == (9, "...")
    assert "is busy (HTTP 429)" in last[0]
    assert "below is what it said" in last[1]
    assert "16/16 present" in last[2]
