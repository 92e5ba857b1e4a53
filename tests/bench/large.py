"""Large groups: the leader and rank 1 are real processes, and a few others host the rest."""

import contextlib
import http.client
import signal
import sys
import threading
import time
from pathlib import Path
from statistics import median

from sidecar.manifests.patch.resources import need
from tests.bench.host import arrival
from tests.bench.instruments import Meter, Row, arrivals, connect, fresh_job, send, span
from tests.bench.one_process import bare_app
from tests.rig.dns_server import DnsServer
from tests.rig.job import eventually, get

ROOT = str(Path(__file__).parents[2])


def gather(job, first, seconds):
    """Start hosts for the ranks from `first`, and publish each record as its pod arrives."""
    count, start = max(2, job.size // 600), time.monotonic() + 3
    hosts = [
        job.run(
            [
                sys.executable,
                "-m",
                "tests.bench.host",
                job.size,
                job.port,
                rank,
                count,
                start,
                seconds,
            ],
            {"PYTHONPATH": ROOT},
        )
        for rank in range(first, first + count)
    ]
    for rank in sorted(range(first, job.size), key=lambda rank: arrival(rank, job.size)):
        time.sleep(max(0, start + seconds * arrival(rank, job.size) - time.monotonic()))
        job.publish(rank)
    return hosts


def answer_spread(sockets, release):
    time.sleep(1)  # until every poll is held
    release()
    times = arrivals(sockets)
    return max(times) - min(times)


def bare_fan_out(size):
    with fresh_job(1) as job, contextlib.ExitStack() as stack:
        app = bare_app(job)
        polls = [
            stack.enter_context(send(connect(app.host, job.port), "/hold")) for _ in range(size)
        ]
        trigger = stack.enter_context(connect(app.host, job.port))
        return answer_spread(polls, lambda: send(trigger, "/release"))


def leader_fan_out(size):
    """The members are frozen at the last moment and bare sockets take their places, so that the
    leader's answers are timed as the bare app's are, and not by hosts that share its CPU."""
    with fresh_job(size) as job, contextlib.ExitStack() as stack:
        go = job.directory / "go"
        leader = job.start(0, "--require", go.as_uri(), "--state-dir", job.state_dir(0)).up()
        hosts = gather(job, 1, 10)
        leader.says(f"{size - 1}/{size} present; rank 0 waits", 300)
        reports = [get(job.address(rank), job.port, "/v1/report").json for rank in range(1, size)]
        time.sleep(3)
        for host in hosts:
            host.signal(signal.SIGSTOP)
        tag = leader.get("/v1/report").json["tag"]
        polls = []
        for rank, answer in enumerate(reports, 1):
            query = f"rank={rank}&incarnation={answer['report']['incarnation']}&since={tag}"
            sock = stack.enter_context(connect(leader.host, job.port))
            polls.append(send(sock, f"/v1/report?{query}&wait=60"))
        spread = answer_spread(polls, go.touch)
        for sock in polls:
            response = http.client.HTTPResponse(sock)
            response.begin()
            assert b'"addresses"' in response.read()
        return spread


def fan_out():
    runs = [(leader_fan_out(1024), bare_fan_out(1024)) for _ in range(3)]
    ours, theirs = map(median, zip(*runs, strict=True))
    measure = "Spread of the leader's release answers, 1,024 pods"
    figure = f"{span(ours)} ({ours / theirs:.2f}x)"
    yield Row(measure, figure, f"bare app: {span(theirs)}", "2x", ours / theirs <= 2)


def growth(size):
    with fresh_job(size) as job, contextlib.closing(DnsServer()) as own_dns:
        own_dns.records = job.dns.records  # a server for rank 1 alone, to count its queries
        (job.directory / "own.conf").write_text(own_dns.resolv_conf())
        leader = job.start(0, "--state-dir", job.state_dir(0)).up()
        member = job.start(1, env={"MUSTER_RESOLV_CONF": str(job.directory / "own.conf")}).up()
        leaders, members = Meter(leader), Meter(member)
        idle = leaders.cpu()
        seconds = 10 if size <= 1024 else size // 50  # all that two cores can keep up with
        hosts = gather(job, 2, seconds)
        arrived = time.monotonic()
        assert leader.opens(900)
        took, queries = time.monotonic() - arrived, len(job.dns.queries) / size
        eventually(lambda: all("all released" in host.log for host in hosts), 300)
        start_cpu = leaders.cpu() - idle
        began = time.monotonic()
        env_bytes = len(member.get("/env").text)
        env_time = time.monotonic() - began
        time.sleep(5 + size / 100)

        def read():
            return leaders.cpu(), members.cpu(), members.traffic(), len(own_dns.queries)

        window = max(100, size / 10)  # two heartbeats
        before = read()
        time.sleep(window)
        lead_cpu, cpu, traffic, asked = (
            (after - earlier) / window for earlier, after in zip(before, read(), strict=True)
        )
        assert leader.get("/ready?live=true").status == 200, leader.summary

        pods = f"{size:,} pods"
        yield Row(
            f"{pods} over {seconds} s: DNS queries a pod",
            f"{queries:.0f}",
            "",
            "100",
            queries <= 100,
        )
        yield Row(f"{pods}: last arrival to release, with all members on these cores", span(took))
        yield Row(
            f"{pods}: the leader, until every member has its `/env`",
            f"{start_cpu:.2f} CPU-s ({start_cpu / size * 1000:.1f} ms a pod), "
            f"peak {leaders.mib('VmHWM'):.0f} MiB",
        )
        yield Row(
            f"{pods}: the leader, once released",
            f"{leaders.mib():.0f} MiB, {lead_cpu * 1000:.0f} millicores",
            "",
            *(("128 MiB, 100 m", leaders.mib() <= 128 and lead_cpu <= 0.1) if size == 1024 else ()),
        )
        yield Row(
            f"{pods}: a member, once released",
            f"{members.mib():.0f} MiB, {cpu * 1000:.1f} millicores, {asked:.2f} DNS queries/s, "
            f"{members.connections()} connections, {traffic:,.0f} B/s",
            "",
            "64 MiB, 10 m, 1/s",
            members.mib() <= 64 and cpu <= 0.01 and asked < 1,
        )
        yield Row(f"{pods}: a member's `/env`", f"{span(env_time)}, {env_bytes:,} B")


@contextlib.contextmanager
def throttled(process, millicores):
    """Like a CPU limit, without root: it may run for its share of every 100 ms."""
    done, share = threading.Event(), millicores / 10_000

    def throttle():
        while share < 0.1 and not done.wait(share):
            process.signal(signal.SIGSTOP)
            time.sleep(0.1 - share)
            process.signal(signal.SIGCONT)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def late_leader(size):
    """The leader's worst case: it meets every member at once, under the limit `inject` gives it."""
    millicores, mib = int(need("cpu", size) * 1000), int(need("memory", size) / 2**20)
    with fresh_job(size) as job:
        hosts = gather(job, 1, size // 20)
        time.sleep(size / 25)  # two rounds of retries, in which the members find their neighbours
        began = time.monotonic()
        leader = job.start(0, "--state-dir", job.state_dir(0))
        meter = Meter(leader)
        with throttled(leader, millicores):
            assert leader.opens(600), leader.summary
            took, cpu = time.monotonic() - began, meter.cpu()
            eventually(lambda: all("all released" in host.log for host in hosts), 300)
        peak = meter.mib("VmHWM")
        yield Row(
            f"{size:,} pods, the leader last and held to {millicores}m: its launch to release",
            f"{span(took)}, {cpu:.1f} CPU-s, peak {peak:.0f} MiB",
            "",
            f"{mib} MiB",
            peak < mib,
        )
