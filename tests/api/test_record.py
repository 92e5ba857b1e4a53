"""What a run has cost, in the metrics, on the dashboard and in the log."""

import json
import re
import sys
import time

import pytest

from tests.api.prometheus import Prometheus
from tests.api.scenes import metric, targets
from tests.rig.job import eventually
from tests.rig.supervised import Supervised, running

# It notes the time of everything that it does, and needs a second and a half to stop.
TRAINER = """
import os, signal, sys, time
os.chdir(sys.argv[1])
rank = os.environ["NODE_RANK"]
def note(what):
    with open("clock", "a") as file:
        print(what, time.time(), file=file)
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(1.5), os._exit(0)))
note("ready")
while True:
    if os.path.exists("crash-" + rank):
        os.remove("crash-" + rank)
        note("crash")
        os._exit(3)
    if os.path.exists("hang"):
        note("hang")
        time.sleep(6)
        note("go")
        break
    print("step", flush=True)
    time.sleep(0.1)
while not os.path.exists("exit"):
    print("step", flush=True)
    time.sleep(0.1)
"""


def records(pod):
    return [json.loads(text) for text in re.findall(r" muster: record=(.*)", pod.log)]


def close_to(seconds):
    return pytest.approx(seconds, rel=0.05, abs=1)


@pytest.mark.system
def test_a_late_start_two_crashes_and_a_hang_cost_what_the_clock_says(make_job):
    def times(what, count):
        def noted():
            rows = [line.split() for line in (job.directory / "clock").read_text().splitlines()]
            found = [float(when) for name, when in rows if name == what]
            return len(found) >= count and found

        return eventually(noted, 60)

    job = make_job(2)
    prometheus = Prometheus(job, {"a": targets(job)})
    prometheus.gives("count(up)", {"": 2})
    noting = 'date "+start %s.%N" >>"$3/clock"; exec "$0" "$@"'
    command = ["sh", "-c", noting, sys.executable, "-c", TRAINER, job.directory]
    pods = Supervised(job, "--restarts", 2, "--stall-after", 2, script=command)
    pods.env = {"MUSTER_ACCELERATORS": "8"}
    pods.start(0)
    leader = pods.sidecars[0].up()
    began = time.time()

    time.sleep(4)
    pods.start(1)
    for starts in (2, 4):
        times("ready", starts)
        (job.directory / "crash-1").touch()
    times("ready", 6)
    starts = times("start", 6)
    (job.directory / "hang").touch()
    eventually(lambda: prometheus.asks("Stalled jobs"), 30)
    went_on = times("go", 2)
    eventually(lambda: not leader.get("/peers").json["stall"])

    clock = {
        "start": starts[1] - began,
        "restart": starts[3] + starts[5] - sum(times("crash", 2)),
        "stall": went_on[0] - times("hang", 2)[1],
    }
    expected = {cause: close_to(seconds) for cause, seconds in clock.items()}
    for pod in pods.sidecars.values():
        assert metric(pod, "muster_lost_seconds_total", "cause") == expected
    # The late pod held no GPU while it was late, and each pod's first scrape may be a second late.
    held = {"start": 8, "restart": 16, "stall": 16}
    hours = {c: pytest.approx(clock[c] * held[c] / 3600, abs=40 / 3600) for c in clock}
    prometheus.shows({"GPU-hours lost": hours})
    assert list(prometheus.asks("Jobs that lose most")) == [f"job-0.svc:{job.port} a"]

    (job.directory / "exit").touch()
    assert [waiter.exit_code() for waiter in pods.waiters.values()] == [0, 0]
    ended = time.time()
    assert [pod.terminate() for pod in pods.sidecars.values()] == [0, 0]

    (record,) = records(leader) + records(pods.sidecars[1])
    assert record["lost_seconds"] == expected
    assert record["seconds"] == close_to(ended - began)
    assert (record["group"], record["size"]) == (f"job-0.svc:{job.port}", 2)
    assert record["outcome"] == "finished"
    assert [(f["rank"], f["node"], f["cause"]) for f in record["failures"]] == [
        (1, "gpu-1", "exit")
    ] * 2
    assert re.search(
        r"the run finished after \d+s; the group lost \ds waiting to start, \ds in restarts and "
        r"\ds in stalls; 2 failures, the last: rank 1 on node gpu-1 failed first \(exit 3\)",
        leader.log.splitlines()[-1],
    )


@pytest.mark.system
def test_a_node_is_counted_once_for_each_failure_through_new_leaders_and_new_jobs(make_job):
    job = make_job(2)
    new_leader = f"{job.address(0, 1)}:{job.port}"
    prometheus = Prometheus(job, {"a": [*targets(job), new_leader]})
    pods = running(job, "--restarts", 1, run=True)
    prometheus.gives("sum(up)", {"": 2})

    pods.end(1, 3)
    pods.await_attempt(1)
    prometheus.shows({"Nodes that fail most": {"gpu-1": 1}})
    pods.waiters[0].terminate()
    pods.start(0)
    pods.await_attempt(2)
    prometheus.gives(f'up{{instance="{new_leader}"}} * 1', {f"{new_leader} muster a": 1})
    pods.end(1, 3)
    assert [waiter.exit_code() for waiter in pods.waiters.values()] == [125, 3]

    prometheus.shows({"Nodes that fail most": {"gpu-1": 2}})
    prometheus.gives('count(ALERTS{alertname="MusterNodeFailing"})', {})

    (job.directory / "starts").unlink()
    running(job, "--restarts", 1, run=True).end(1, 3)

    prometheus.shows({"Nodes that fail most": {"gpu-1": 3}})
    prometheus.gives('count by (peer_node) (ALERTS{alertname="MusterNodeFailing"})', {"gpu-1": 1})


def test_a_member_logs_the_record_if_the_leader_is_gone(make_job):
    pods = running(make_job(3), "--diagnose", "--log-format", "json")
    pods.lose(0)

    for rank in (1, 2):
        pods.sidecars[rank].sees(0, "refused")
        pods.end(rank, 0)
        pods.waiters[rank].exit_code()
        pods.sidecars[rank].terminate()

    lines = [json.loads(line) for r in (1, 2) for line in pods.sidecars[r].log.splitlines()]
    (line,) = [line for line in lines if "record" in line]
    assert (line["rank"], line["record"]["outcome"]) == (1, "finished")
    assert line["message"].startswith("rank 1 finished after ")


def test_a_failure_after_the_leader_has_finished_is_recorded_too(make_job):
    pods = running(make_job(3), "--restarts", 1, run=True)
    pods.end(0, 0)
    assert pods.waiters[0].exit_code() == 0

    pods.end(2, 3)

    assert [pods.waiters[rank].exit_code() for rank in (1, 2)] == [125, 3]
    kept = [records(pod) for pod in pods.sidecars.values()]
    assert [[each["outcome"] for each in found] for found in kept] == [["finished"], ["failed"], []]
    assert kept[0][0]["began"] == kept[1][0]["began"]


def test_a_healthy_end_whose_exit_code_is_not_seen_suggests_no_eviction(make_job):
    pods = make_job(2).start_all(env={"JOB_COMPLETION_INDEX": "0"})
    assert all(pod.opens() for pod in pods)

    pods[1].terminate()
    pods[0].says("rank 1 has ended")
    pods[0].terminate()

    assert not re.search("evicted|deleted|warning", pods[0].log + pods[1].log)
    assert [each["outcome"] for each in records(pods[0])] == ["ended"]
