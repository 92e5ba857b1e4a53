"""Who is named for rarer hangs and slow crashes of gloo training: `python -m tests.bench.hangs`.

`tests/frameworks/matrix.py` has the common faults. This needs root, for the network namespaces in
which links are cut. Faults that can be mended share a launch, and each launch ends with one that
cannot. Every run is printed.
"""

import contextlib
import itertools
import sys
from collections import Counter

from tests.bench.instruments import fresh_job
from tests.rig.faulty_training import CRASHES, RANKS, STALL_AFTER, FaultyTraining
from tests.rig.job import eventually
from tests.rig.namespaces import Network

PASSING, LASTING = ["endless loop", "SIGSTOP"], ["early exit", "dead child"]


@contextlib.contextmanager
def launch(torchrun, *options, in_namespaces=False, **settings):
    with fresh_job(RANKS) as job:
        job.forks, network = True, Network(job) if in_namespaces else None
        try:
            if network:
                network.wire()
            yield FaultyTraining(job, *options, torchrun=torchrun, network=network, **settings)
        finally:
            if network:
                network.close()


def judge(tally, training, fault, culprits, asked=0, words=""):
    try:
        found, took = training.finding(asked)
    except AssertionError:
        found, took = {"ranks": [], "what": "NOTHING WAS REPORTED"}, float("inf")
    named = found["ranks"] if "ranks" in found else [found["rank"]] * found["named"]
    verdict = "right" if named == sorted(culprits) else "wrong" if named else "nobody"
    if verdict == "right" and words not in found["what"]:
        verdict = "right rank only"
    tally.update(["runs", verdict, *["late"] * (took > STALL_AFTER + 5)])
    launcher = "torchrun" if training.workers > 1 else "plain"
    print(f"{verdict}\t{launcher}\t{fault}\t{culprits}\t{took:.1f}s\t{found['what']}", flush=True)


def recover(training):
    training.train_to(0)
    eventually(lambda: not training.group()["stall"])


def hangs(tally):
    options = ["--stall-after", STALL_AFTER]
    for torchrun, last, rank in itertools.product((False, True), LASTING, range(RANKS)):
        lives = last == "dead child"
        with launch(torchrun, *options, parent_lives=lives) as training:
            pod = rank // training.workers
            for fault in PASSING if last != "early exit" else ():
                recover(training)
                training.start_fault(fault, rank)
                judge(tally, training, fault, [pod])
                training.mend()
            recover(training)
            training.start_fault(last, rank)
            # A leader that has finished no longer follows the group.
            has_finished = last == "early exit" and rank == 0 and not torchrun
            judge(tally, training, last, [pod], asked=int(has_finished))


def cuts(tally):
    for torchrun in (False, True):
        with launch(torchrun, "--stall-after", STALL_AFTER, in_namespaces=True) as training:
            pods = training.pods
            for number in range(4 if torchrun else 8):  # gloo sends to the next rank in a ring
                ends = [pods[number % len(pods)], pods[(number + 1) % len(pods)]]
                recover(training)
                eventually(lambda: all(peer["ready"] for peer in training.group()["peers"]), 60)
                training.cut(*ends)
                judge(tally, training, "cut link", ends)
                training.mend_link(*ends)


def crashes(tally):
    for rank, fault, torchrun in itertools.product(range(RANKS), CRASHES, (False, True)):
        with launch(torchrun, "--diagnose", "--restarts", 0) as training:
            training.train_to(0)
            training.start_fault(fault, rank)
            eventually(lambda: "gave up" in training.sidecars[0].summary, 60)
            words = "FloatingPointError in check_loss"
            judge(tally, training, fault, [rank // training.workers], words=words)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["hangs", "cuts", "crashes"]:
        tally = Counter()
        {"hangs": hangs, "cuts": cuts, "crashes": crashes}[name](tally)
        print(name, dict(tally), flush=True)
