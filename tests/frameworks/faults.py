"""Give one worker a fault, and judge whom Muster names."""

import re
import time
from typing import NamedTuple

from tests.rig.job import eventually

STALL_AFTER = 4
STUCK = ["stuck rank", "stuck loader"]  # These can be mended, and the training goes on.
LASTING = ["exception", "segfault", "kill", "dead loader", "mismatch"]
# The line should hold these words, so that its reader knows where to look.
WORDS = {
    "stuck rank": ["read_shard"],
    "stuck loader": ["loader", "read_shard"],
    "exception": ["FloatingPointError", "check_loss"],
    "segfault": ["SIGSEGV", "decode_image"],
    "kill": ["SIGKILL"],
    "dead loader": ["loader"],
    "mismatch": ["do not match"],
    "watchdog": ["read_shard"],
}
_TIME_TO_NAME, _TIME_TO_REVISE = STALL_AFTER + 20, 8


class Result(NamedTuple):
    verdict: str  # "true", "innocent" or "nobody"
    has_words: bool
    seconds: float  # from the fault to the first finding
    lines: list[str]  # each summary of the leader since the fault


def suffer(training, fault, worker, like_nccl=False):
    """An innocent rank counts even if it was named only for a moment.

    The fault `watchdog` is a stuck rank that is not mended, so that its waiters are aborted.
    """
    training.train()
    eventually(lambda: not _findings(training.group()), 60)
    training.start_fault("stuck rank" if fault == "watchdog" else fault, worker)
    seen, start = _Sightings(training), time.monotonic()
    seen.watch(_TIME_TO_NAME, until=lambda: seen.findings)
    seconds = time.monotonic() - start
    if fault in STUCK:
        seen.watch(1.5)
        training.mend()
    else:
        if like_nccl:
            (training.directory / "watchdog").touch()
        seen.watch(_TIME_TO_REVISE, until=lambda: not any(c.running for c in training.commands))
        seen.watch(_TIME_TO_NAME, until=lambda: seen.has_failure or fault == "mismatch")
        seen.watch(1.5)
    culprit = worker // training.workers
    last = set().union(*(ranks for ranks, _ in seen.findings))
    verdict = "innocent" if seen.named - {culprit} else "true" if last else "nobody"
    text = " ".join(what for _, what in seen.findings).lower()
    has_words = all(word.lower() in text for word in [f"gpu-{culprit}", *WORDS[fault]])
    return Result(verdict, has_words, seconds, list(seen.lines.values()))


class _Sightings:
    def __init__(self, training):
        self._training = training
        self.findings = []  # the latest that there were
        self.has_failure = False
        self.named, self.lines = set(), {}

    def watch(self, seconds, until=lambda: False):
        end = time.monotonic() + seconds
        while time.monotonic() < end and not until():
            time.sleep(0.25)
            group = self._training.group()
            self.findings = _findings(group) or self.findings
            self.has_failure = bool(group["failures"])
            self.named.update(*(ranks for ranks, _ in self.findings))
            self.named.update((group.get("waiting") or {}).get("ranks", ()))
            self.lines[re.sub(r"\d+s", "", group["summary"])] = group["summary"]


def _findings(group):
    """The stall and the failures in `/peers`, each as the ranks that it names and its text."""
    found = [([each["rank"]] * each["named"], each["what"]) for each in group["failures"]]
    stall = group["stall"]
    return [*found, (stall["ranks"], stall["what"])] if stall else found
