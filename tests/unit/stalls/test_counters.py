"""What the hook reads of real gloo workers, and of a stand-in for NCCL's private functions."""

import itertools
import json
import pickle
import sys
import time
import types

import pytest

from sidecar.messages.stalls import StallCause
from sidecar.stalls import naming
from sidecar.stalls.wording import Wording
from sidecar.wait_client.hook import _muster_look
from sidecar.wait_client.trainer import COMPARE, LOOK
from tests.rig.watched import WatchedCommand

# It loads torch once. For each line that it reads, it forks three new workers that run that line.
WORKERS = """
import multiprocessing, os, sys, threading, time, torch, torch.distributed as dist
def read_shard(): time.sleep(600)
def evaluate():
    while True: pass
def log():
    while True: print("alive", flush=True); time.sleep(0.1)
def reduce(size=3, **options): return dist.all_reduce(torch.ones(size), **options)
class Shards(torch.utils.data.IterableDataset):
    def __init__(self, read): self.read = read
    def __iter__(self): self.read(); yield 0
def load(read): list(torch.utils.data.DataLoader(Shards(read), num_workers=1))
def work(rank, line, store):
    dist.init_process_group("gloo", "file://" + store, rank=rank, world_size=3)
    pair = dist.new_group([1, 2])
    for _ in range(5):  # Gloo's own sequence number counts these, so it is highest on rank 2.
        if rank: dist.send(torch.ones(1), 2) if rank == 1 else dist.recv(torch.ones(1), 1)
        reduce()
    print(os.path.basename(store), flush=True)
    exec(line)
workers = []
for number, line in enumerate(sys.stdin):
    for worker in workers: os.kill(worker.pid, 9)
    for worker in workers: worker.join()
    arguments = [(rank, line, os.path.abspath(f"store-{number}")) for rank in range(3)]
    workers = [multiprocessing.get_context("fork").Process(target=work, args=a) for a in arguments]
    for worker in workers: worker.start()
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    env = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = WatchedCommand(WORKERS, tmp_path_factory.mktemp("gloo"), stall_after=1.5, env=env)
    numbers = itertools.count()

    def run(line):
        word = f"store-{next(numbers)}"
        command.popen.stdin.write(line.encode() + b"\n")
        command.popen.stdin.flush()
        command.asked_at = time.monotonic()
        command.watch_until(lambda: command.output.read_text().count(word) == 3, 180)
        for old in set(command.watcher._trainers.by_pid.values()):
            old.is_dealt_with = old.ended_at is not None  # They are of the test before.
        command.watch_for(0.3)
        return command

    yield run
    command.close()


def finding(command):
    command.watch_until(lambda: (command.seen().waiting_since or 0) > command.asked_at)
    looks = {0: command.look()}
    return Wording(naming.find(looks, [], 1), looks, {})


@pytest.mark.torch
@pytest.mark.parametrize(
    ("line", "doing"),
    [
        ("read_shard() if rank == 2 else reduce()", "is idle in read_shard (train.py:3)"),
        ("evaluate() if rank == 2 else reduce()", "is in evaluate (train.py:5)"),
        (
            "[read_shard, lambda p=pair: reduce(group=p), reduce][2 - rank]()",
            "is idle in read_shard (train.py:3)",
        ),
        (
            "[reduce(async_op=True) for _ in range([1, 3, 0][rank])]; read_shard()",
            "is idle in read_shard (train.py:3)",
        ),
        (
            "threading.Thread(target=log).start(); read_shard() if rank == 2 else reduce()",
            "is idle in read_shard (train.py:3)",
        ),
        (
            "load(read_shard) if rank == 2 else reduce()",
            "is idle in a DataLoader, at read_shard (train.py:3)",
        ),
    ],
    ids=["stuck", "busy", "through another group", "as under NCCL", "a thread logs", "a loader"],
)
def test_the_worker_that_is_behind_is_found(run, line, doing):
    found = finding(run(line))

    assert found.found.cause is StallCause.BEHIND
    assert found.as_cause() == f"its worker 2 {doing}"


@pytest.mark.torch
def test_workers_that_wait_for_each_other_in_different_groups_are_a_mismatch(run):
    found = finding(run("reduce(group=pair) if rank == 2 else reduce()"))

    assert found.found.cause is StallCause.MISMATCH
    assert "a worker of rank 0 is in all_reduce of 3 float values in group 1" in found.as_cause()
    assert "2 workers are in all_reduce of 3 float values in group 0" in found.as_cause()


@pytest.mark.torch
def test_different_collectives_are_a_mismatch(run):
    found = finding(run("dist.barrier() if rank == 2 else reduce()"))

    assert found.found.cause is StallCause.MISMATCH
    assert [(worker.place, worker.count) for _, worker in found.found.odd] == [
        ("barrier", 1),
        ("all_reduce of 3 float values", 2),
    ]


@pytest.mark.torch
def test_silent_steps_are_progress_and_the_slow_worker_hardly_waits(run):
    command = run("while True: time.sleep(0.2 * (rank == 2)); reduce()")

    seen = command.watch_until(lambda: (seen := command.seen()).waits is not None and seen)

    assert (seen.quiet_since, seen.waiting_since) == (None, None)
    assert seen.waits <= 50


class ProcessGroupNCCL:
    """It stands for the group and for its backend."""

    _device_types = ("cuda",)

    def __init__(self, uid, number):
        self.uid, self._get_sequence_number_for_group = uid, lambda: number
        self.rank, self.size, self._get_backend = lambda: 0, lambda: 2, lambda _: self


def test_nccl_is_read_without_its_entries_until_they_are_asked_for(monkeypatch):
    counters, dumps = _muster_look.Counters(), []
    status = {
        uid: {"last_enqueued_collective": new, "last_completed_collective": done}
        for uid, new, done in [("0", "9", "9"), ("1", "4", "2")]
    }
    entry = {"process_group": ("7", ""), "profiling_name": "nccl:barrier", "is_p2p": False}
    entry |= {"retired": False, "collective_seq_id": 3}
    groups = {ProcessGroupNCCL(0, 9): "0", ProcessGroupNCCL(1, 4): "7"}
    private = types.SimpleNamespace(
        _dump_nccl_trace_json=lambda *_: json.dumps(
            {"pg_status": status}, separators=",:"
        ).encode(),
        _dump_nccl_trace=lambda *_: dumps.append(1) or pickle.dumps({"entries": [entry]}),
    )
    world = types.SimpleNamespace(default_pg=next(iter(groups)), pg_names=groups)
    monkeypatch.setitem(sys.modules, "torch._C._distributed_c10d", private)
    c10d = types.SimpleNamespace(_world=world)
    monkeypatch.setitem(sys.modules, "torch.distributed.distributed_c10d", c10d)

    counters.read(LOOK)

    assert counters.read(LOOK)["collectives"] == [("nccl 0", 9, None), ("nccl 7", 4, "")]
    assert not dumps
    assert counters.read(COMPARE)["collectives"][1] == ("nccl 7", 3, "barrier")
