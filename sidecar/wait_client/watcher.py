"""Watches one run of the command for --diagnose and --stall-after. It only reports what it sees;
`core/stalls` has the rules.

A healthy command is sent no signal. Its stacks are sampled only when the leader asks, or when one
of its workers has raised an error.
"""

import os
import time
from typing import Dict, List, Mapping, Optional

from sidecar.wait_client.kernel import dead_connections, process_stat, retransmits
from sidecar.wait_client.output import say
from sidecar.wait_client.progress import ProgressWatch
from sidecar.wait_client.request import Json
from sidecar.wait_client.stacks import StackFrame, StackRequest
from sidecar.wait_client.trainers import Trainer, Trainers
from sidecar.wait_client.tree import descendants

_SAMPLES, _BETWEEN_SAMPLES, _SAMPLING_TICK = 3, 0.35, 0.03
_MOST_SAMPLED, _SLOWEST_TICK, _SLOWEST_SCAN = 20, 1.0, 2.0
_SCAN_SHARE = 50  # Scans take at most one part in this many of a CPU.
_MOST_REPORTED = 60_000  # characters, so that a report always fits in the socket's buffer


class Sampling:
    """Several samples of each process's state, and of each Python process's stack."""

    def __init__(self, trainers: Trainers, question: int) -> None:
        self.question, self._trainers = question, trainers
        self.states: Dict[int, str] = {}
        self.stacks: Dict[int, List[List[StackFrame]]] = {}
        self._requests: List[StackRequest] = []
        self._begun, self._next_at = 0, 0.0

    @property
    def is_done(self) -> bool:
        return self._begun == _SAMPLES and not self._requests

    def step(self) -> None:
        for request in list(self._requests):
            frames = request.result()
            if frames is not None:
                self._requests.remove(request)
                known = self.stacks.setdefault(request.trainer.pid, [])
                if frames not in known:
                    known.append(frames)
        if self._requests or self.is_done or time.monotonic() < self._next_at:
            return
        self._begun, self._next_at = self._begun + 1, time.monotonic() + _BETWEEN_SAMPLES
        for pid in descendants():
            stat = process_stat(pid)
            self.states[pid] = self.states.get(pid, "") + (stat.state if stat else "X")
        self._requests = [StackRequest(trainer) for trainer in self._worth_asking()]

    def close(self) -> None:
        for request in self._requests:
            request.close()
        self._requests = []

    def _worth_asking(self) -> List[Trainer]:
        """Workers first. One that gave no stack is not waited for again."""
        asked = [
            trainer
            for trainer in self._trainers.living
            if trainer.role != "launcher" and all(self.stacks.get(trainer.pid, []))
        ]
        return sorted(asked, key=lambda trainer: trainer.role != "worker")[:_MOST_SAMPLED]


class CommandWatcher:
    def __init__(self, stall_after: Optional[float], progress_file: Optional[str]) -> None:
        self._stall_after = stall_after or float("inf")
        self._progress = ProgressWatch(progress_file) if stall_after else None
        self._trainers = Trainers()
        self._sampling: Optional[Sampling] = None
        self._pids: List[int] = []
        self._watched_outputs: List[int] = []
        self._dead_since: Dict[str, float] = {}  # by address
        self._retransmits = ""
        self._checked_at = self._scanned_at = time.monotonic()
        self._is_quiet, self._progress_file = False, progress_file
        if self._progress and not self._progress.is_watching:
            say("--stall-after cannot watch this command's output; give it a --progress-file")

    @property
    def pipe(self) -> int:
        """Call `step` when this is readable, and at `next_step`."""
        return self._trainers.pipe

    @property
    def next_step(self) -> float:
        if self._sampling and not self._sampling.is_done:
            return time.monotonic() + _SAMPLING_TICK
        return self._checked_at + self._tick

    def environment(self, current: Mapping[str, str], hook_directory: str) -> Dict[str, str]:
        """The variables to set for the command."""
        path = os.pathsep.join(filter(None, [hook_directory, current.get("PYTHONPATH")]))
        changes = {"PYTHONPATH": path, "MUSTER_HOOK": self._trainers.address}
        if self._progress and self._progress.output and not current.get("PYTHONUNBUFFERED"):
            changes["PYTHONUNBUFFERED"] = "1"
        return changes

    def step(self, question: int, after_failure: bool) -> None:
        """`question` is the number of the leader's request for a look, or 0."""
        has_raised = self._trainers.read()
        if time.monotonic() >= self._checked_at + self._tick:
            self._check()
        question = question if after_failure or self._is_quiet else 0
        sampling = self._sampling
        if sampling and sampling.question and not question:
            sampling.question = 0
        # A launcher soon ends the other workers, and what they were doing may explain this error.
        is_needed = has_raised and not (sampling and not sampling.is_done)
        if is_needed or (question and not (sampling and sampling.question == question)):
            if sampling:
                sampling.close()
            self._sampling = sampling = Sampling(self._trainers, question)
            self._scan()
        if sampling:
            sampling.step()

    def report(self) -> Json:
        """While the command runs. It stays the same for as long as the command makes progress."""
        progress, sampling, now = self._progress, self._sampling, time.monotonic()
        is_answer = sampling and sampling.question and sampling.is_done
        return {
            "quiet_since": progress.last_progress if progress and self._is_quiet else None,
            "is_watched": bool(progress and progress.is_watching),
            "dead": sorted(self._dead_since)[:32] if self._is_quiet or is_answer else [],
            "is_cut": any(now - since >= self._stall_after for since in self._dead_since.values()),
            "question": sampling.question if sampling and is_answer else 0,
            "processes": self._processes() if is_answer else [],
        }

    def close(self) -> Json:
        """Once the command has ended. Returns what may explain its end."""
        self._trainers.read()
        self._trainers.review()
        if self._sampling:
            self._sampling.close()
        if self._progress:
            self._progress.close()
        self._trainers.close()
        return {"processes": self._processes()}

    @property
    def _tick(self) -> float:
        return min(_SLOWEST_TICK, max(0.05, self._stall_after / 20))

    def _check(self) -> None:
        now = self._checked_at = time.monotonic()
        progress, trainers = self._progress, self._trainers
        trainers.review()
        if not progress:
            return
        workers = [trainer.pid for trainer in trainers.living if trainer.role == "worker"]
        for pid in set(workers) - set(self._watched_outputs):
            progress.watch_output_of(pid)  # it may be redirected to a file
        self._watched_outputs = workers
        # A launcher that hosts the rendezvous store writes to every node all the time.
        launchers = {trainer.pid for trainer in trainers.living if trainer.role == "launcher"}
        progress.check(list(set(self._pids + workers) - launchers), self._is_quiet)
        idle, pause = now - progress.last_progress, min(_SLOWEST_SCAN, self._stall_after / 4)
        if idle < pause:
            self._dead_since = {}
        elif now - self._scanned_at >= pause:
            self._scan()
        was_quiet = self._is_quiet
        self._is_quiet = progress.is_watching and idle >= self._stall_after
        if self._is_quiet and not was_quiet and progress.file and not progress.file.exists:
            say(f"--progress-file: {self._progress_file} does not exist in this pod")

    def _scan(self) -> None:
        now = self._scanned_at = time.monotonic()
        began, self._pids = time.process_time(), descendants()
        before, self._retransmits = self._retransmits, retransmits()
        if self._dead_since or before != self._retransmits:
            self._dead_since = {
                address: self._dead_since.get(address, now - lasted)
                for address, lasted in dead_connections(self._pids).items()
            }
        # On a node's own network there may be very many sockets and processes to go through.
        self._scanned_at += _SCAN_SHARE * (time.process_time() - began)

    def _processes(self) -> List[Json]:
        """The Python processes, and any other that is stopped, blocked or dead."""
        states = self._sampling.states if self._sampling else {}
        stacks = self._sampling.stacks if self._sampling else {}
        found = [
            dict(trainer.describe(), states=states.get(pid, ""), stacks=list(stacks.get(pid, [])))
            for pid, trainer in self._trainers.by_pid.items()
        ]
        found.sort(key=lambda process: process["role"] == "child" and not process["error"])
        others = [
            {"pid": pid, "role": "other", "states": seen}
            for pid, seen in states.items()
            if pid not in self._trainers.by_pid and set(seen) <= set("TtDZ")
        ]
        found, room = found[:32], _MOST_REPORTED
        for process in found:
            room -= len(ascii(process))
            if room < 0:
                process.update(stacks=[], error=None)
        return found + others[:8]
