"""From a crash to the last rank's new start; what that costs a leader; and who is blamed."""

import importlib.util
import signal
import sys
import time
from statistics import median

import psutil

from tests.bench.instruments import Meter, Row, fresh_job, span
from tests.bench.large import gather
from tests.rig.job import eventually, free_port
from tests.rig.supervised import Supervised
from tests.rig.training import CRASHES, OFFLINE, Training

SIZE, JOBS, RUNS = 8, 2, 3  # A group gives up at the fourth early crash in a row.
HAS_TORCH = importlib.util.find_spec("torch") is not None
# It loads nothing, so that only the launcher is timed. torchrun would turn a `$$` into `$`.
STAMPED = 'read pid _ </proc/self/stat; echo "$pid $(date +%s.%N)" >>"$0/stamps"; exec sleep 600'


def stamps(job):
    path = job.directory / "stamps"
    rows = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
    return [(int(pid), float(moment)) for pid, moment in rows]


def recover(job, pause):
    """The time for each of some crashes, each `pause` after the last start."""
    took = []
    eventually(lambda: len(stamps(job)) >= SIZE, 200)
    for run in range(RUNS):
        time.sleep(pause)
        before = stamps(job)
        crashed = time.time()
        psutil.Process(before[-1 - run][0]).send_signal(signal.SIGKILL)
        time.sleep(1)  # without polling, which would take a core from them
        eventually(lambda before=before: len(stamps(job)) >= len(before) + SIZE, 200)
        took.append(max(moment for _, moment in stamps(job)) - crashed)
    return took


def torchrun(job):
    port = free_port()
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={SIZE}"]
    launcher += ["--max-restarts=99", "--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}"]
    launcher += ["--local-addr=127.0.0.1", "--no-python", "sh", "-c", STAMPED, job.directory]
    env = OFFLINE | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    agents = [job.run(launcher, env) for _ in range(SIZE)]
    try:
        return recover(job, 2)
    finally:
        for agent in agents:  # so that they stop their workers
            agent.signal(signal.SIGTERM)
        time.sleep(2)


def muster(job):
    Supervised(job, "--restarts", RUNS, script=STAMPED).start_all()
    return recover(job, 10)  # an attempt that dies younger is backed off from


def median_of_jobs(measure, size=SIZE):
    took = []
    for _ in range(JOBS):
        with fresh_job(size) as job:
            took += measure(job)
    return median(took)


def crash_to_start():
    ours = median_of_jobs(muster)
    measure = f"A crash to the last rank's new start, {SIZE} pods"
    if not HAS_TORCH:
        yield Row(
            measure, span(ours), "torchrun: run make test-torch first", "0.25 s", ours <= 0.25
        )
        return
    theirs = median_of_jobs(torchrun)
    beside = f"torchrun c10d: {span(theirs)} ({theirs / ours:.1f}x)"
    yield Row(measure, span(ours), beside, "0.25 s, 8x", ours <= 0.25 and theirs >= 8 * ours)


def leaders_cost(size):
    """The hosted members' commands are make-believe; the leader's is real, and crashes."""
    with fresh_job(size) as job:
        job.env["BENCH_RESTARTS"] = "9"
        hosts = gather(job, 1, size / 200)
        pods = Supervised(job, "--restarts", 9)
        pods.start(0)
        meter, took = Meter(pods.sidecars[0]), []
        for attempt in range(4):
            line = f"all started attempt {attempt}"
            eventually(lambda line=line: all(line in host.log for host in hosts), 600)
            time.sleep(2 + size / 200)  # until the last coalesced report has come
            took.append(meter.cpu())
            time.sleep(4)
            if attempt < 3:
                took.append(meter.cpu())
                pods.end(0, 1)
    cost = median(after - before for before, after in zip(took[1::2], took[2::2], strict=True))
    yield Row(
        f"{size:,} pods: the leader's CPU for a restart", span(cost), "", "1.5 s", cost <= 1.5
    )


def leaders_cost_of_a_stall(size):
    """From the moment that every hosted command hangs until the members have the finding."""
    took = []
    for _ in range(3):
        with fresh_job(size) as job:
            job.env |= {"BENCH_RESTARTS": "9", "BENCH_STALL": "2"}
            hosts = gather(job, 1, size / 200)
            waits = "def all_reduce(): __import__('time').sleep(600)\nall_reduce()"
            pods = Supervised(job, "--restarts", 9, "--stall-after", 2)
            pods.command = [sys.executable, "-c", waits]
            pods.start(0)
            eventually(lambda hosts=hosts: all("all started" in host.log for host in hosts), 600)
            time.sleep(4 + size / 200)
            leader = pods.sidecars[0]
            before = Meter(leader).cpu()
            for host in hosts:
                host.signal(signal.SIGUSR1)
            eventually(lambda leader=leader: "rank 7 is in read_batch" in leader.log, 120)
            time.sleep(2 + size / 200)
            took.append(Meter(leader).cpu() - before)
    cost = median(took)
    yield Row(f"{size:,} pods: the leader's CPU for a stall", span(cost), "", "1.5 s", cost <= 1.5)


def real_torch():
    """The same crash with gloo training, until every rank has taken a step again."""

    def measure(job):
        training = Training(job, under_torchrun)
        for run in range(RUNS):
            training.train_to(1)
            time.sleep(10)
            crashed = time.monotonic()
            training.crash("SIGKILL", run)
            training.train_to(1)
            yield time.monotonic() - crashed

    for under_torchrun in (False, True) * HAS_TORCH:
        took = median_of_jobs(measure, 3)
        launcher = "under torchrun" if under_torchrun else "plain"
        yield Row(f"A crash to the next step of real torch, 3 pods, {launcher}", span(took))


def culprits(crashes=25):
    """Real gloo training, where every other rank breaks moments after the one that crashed."""
    for under_torchrun in (False, True) * HAS_TORCH:
        named = dict.fromkeys(CRASHES, 0)
        for first in range(0, crashes, 3):  # a new job for every three, to keep out of back-off
            with fresh_job(3) as job:
                job.forks = True
                training = Training(job, under_torchrun)
                for number in range(first, min(first + 3, crashes)):
                    how, rank = CRASHES[number % 3], (number + number // 3) % 3
                    training.train_to(1)
                    training.crash(how, rank)
                    training.train_to(1)
                    named[how] += training.last_failure()["rank"] == rank
        hits = sum(named.values())
        measure = f"The true culprit named first, {'under torchrun' if under_torchrun else 'plain'}"
        by_kind = ", ".join(f"{how} {count}" for how, count in named.items())
        yield Row(measure, f"{hits} of {crashes}", by_kind, "95%", hits >= 0.95 * crashes)
