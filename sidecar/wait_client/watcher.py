"""Watches one run of the command. It only reports what it sees, and `stalls/` has the rules.

It asks the workers for their counters every few seconds. It takes a look at their stacks only when
the leader asks, or when a worker has failed. While the job is healthy, its report stays the same.
"""

import os
import random
import re
import time
from typing import Dict, List, Mapping, Optional, Tuple

from sidecar.messages.order import Policy
from sidecar.wait_client.kernel import dead_connections, retransmits
from sidecar.wait_client.output import say
from sidecar.wait_client.progress import PATIENCE, Effort, ProgressWatch
from sidecar.wait_client.request import Json
from sidecar.wait_client.sampling import Sampling, why_unhooked
from sidecar.wait_client.trainer import COMPARE, COUNT, LOOK, VERIFY, Trainer
from sidecar.wait_client.trainers import Trainers
from sidecar.wait_client.tree import descendants

_SLOWEST_TICK, _SLOWEST_SCAN = 2.0, 2.0
_SCAN_SHARE = 50  # Scans take at most one part in this many of a CPU.
_WINDOW, _FEWEST_MOVES, _LEAST_CHANGE = 45, 5, 20  # In ticks, in ticks, and in percent.
_SAVES = re.compile(r"_*save(_(?!for_).*)?")  # A function's name, but not save_for_backward.


class Waits:
    """The share of its time in which the pod's least waiting worker waits, while training runs."""

    def __init__(self) -> None:
        self.percent: Optional[int] = None  # It changes only when it has moved far.
        self._ticks: List[Tuple[bool, List[bool]]] = []

    def note(self, workers: List[Trainer], has_moved: bool, is_frozen: bool) -> None:
        if is_frozen or not workers:
            self._ticks, self.percent = [], None
            return
        self._ticks.append((has_moved, [worker.is_waiting for worker in workers]))
        if len(self._ticks) == _WINDOW:
            moves, waits = zip(*self._ticks)
            self._ticks, share = [], round(10 * min(map(sum, zip(*waits))) / _WINDOW) * 10
            if sum(moves) < _FEWEST_MOVES:
                self.percent = None
            elif self.percent is None or abs(share - self.percent) >= _LEAST_CHANGE:
                self.percent = share


class CommandWatcher:
    def __init__(self, policy: Policy, hook_directory: str) -> None:
        self._patience, self._hook = policy.stall_after or PATIENCE, hook_directory
        self._progress = ProgressWatch(policy.progress_file) if policy.stall_after else None
        self._trainers, self._waits = Trainers(), Waits()
        self._sampling: Optional[Sampling] = None
        self._effort: Optional[Effort] = None  # From when the counters had stopped for a while.
        self._answer: Json = {}
        self._state: Json = {}
        self._pids: List[int] = []
        self._dead_since: Dict[str, float] = {}  # By address.
        self._retransmits = self._unhooked = ""
        self._save_asked_at = 0.0
        self._started_at = self._moved_at = self._scanned_at = time.monotonic()
        self._next_check = self._next_search = self._started_at + min(0.5, self._tick)
        if self._progress and not self._progress.is_watching:
            say("--stall-after cannot watch this command's output; give it a --progress-file")

    @property
    def pipe(self) -> int:
        """Call `step` when this is readable, and at `next_step`."""
        return self._trainers.events.fileno()

    @property
    def next_step(self) -> float:
        sampling = self._sampling
        return sampling.next_step if sampling and not sampling.is_done else self._next_check

    def environment(self, current: Mapping[str, str]) -> Dict[str, str]:
        """The variables to set for the command. With --stall-after, plain Python answers too."""
        path = os.pathsep.join(filter(None, [self._hook, current.get("PYTHONPATH")]))
        address = self._trainers.address + ",always" * bool(self._progress)
        return {"PYTHONPATH": path, "MUSTER_HOOK": address}

    def raised(self, has_command_ended: bool = False) -> Optional[Tuple[float, bool]]:
        """When a worker failed, and whether it is still in its exit handlers, with no launcher."""
        failed = self._trainers.failed(has_command_ended)
        if not failed or not failed.error:
            return None
        has_launcher = failed.parent and failed.parent.is_launcher
        return failed.error["at"], not (failed.ended_at or failed.has_said_goodbye or has_launcher)

    def may_be_saving(self) -> bool:
        """Before a stop. It is true until every worker has shown that it is not in a save."""
        roles, now = self._trainers.roles(), time.monotonic()
        workers = [each for each in self._trainers.living if roles[each] == "worker"]
        workers = [each for each in workers if each.has_framework and not each.has_said_goodbye]
        if now > self._save_asked_at + 0.5:
            self._save_asked_at = now
            for each in workers:
                each.ask(LOOK)
        if any("stack" not in w.sample or w.sample["at"] < self._save_asked_at for w in workers):
            return True
        stacks = [each.sample["stack"] for each in workers if not each.is_waiting]
        return any(_SAVES.fullmatch(frame[0]) for stack in stacks for frame in stack)

    def step(self, question: int, compare: bool) -> None:
        """`question` is the number of the leader's request for a look, or 0."""
        has_failed, sampling = self._trainers.read(), self._sampling
        if sampling and not question:
            sampling.question = 0
        # A launcher soon ends the other workers, and what they were doing may explain a failure.
        is_needed = has_failed and not (sampling and not sampling.is_done)
        if is_needed or (question and not (sampling and sampling.question == question)):
            self._sampling = sampling = self._look(question, COMPARE if compare else LOOK)
        if sampling and not sampling.is_done:
            sampling.step(bool(self._progress))
            self._answer = self._evidence() if sampling.is_done else {}
        elif time.monotonic() >= self._next_check:
            self._check()

    def report(self) -> Json:
        sampling = self._sampling
        if sampling and sampling.question and sampling.is_done:
            return dict(self._state, question=sampling.question, **self._answer)
        return dict(self._state, **self._evidence()) if self.raised() else self._state

    def close(self) -> Json:
        """Once the command has ended. Returns what may explain its end."""
        for _ in range(100):  # Processes that were brief may still wait to be taken in.
            if not self._trainers.events.poll(0):
                break
            self._trainers.read()
        for trainer in self._trainers.living:
            trainer.check_end()
        if self._progress:
            self._progress.close()
        self._trainers.close()
        return self._evidence()

    @property
    def _tick(self) -> float:
        return min(_SLOWEST_TICK, max(0.05, self._patience / 20))

    def _evidence(self) -> Json:
        sampling = self._sampling or Sampling(self._trainers, 0, LOOK)
        has_moved = any(each.moved_at > self._moved_at for each in self._trainers.living)
        return {
            "processes": sampling.processes(),
            "dead": sorted(self._dead_since)[:32],
            "is_frozen": bool(self._effort) and not has_moved,
            "unhooked": self._unhooked,
        }

    def _look(self, question: int, request: int) -> Sampling:
        sampling, before = Sampling(self._trainers, question, request), self._effort
        self._scan()
        if before:
            effort = self._measure()
            has_worked = self._progress and self._progress.worked_at > before.at
            if effort.at - before.at >= self._patience / 4:
                self._effort = effort
                sampling.idle = [] if has_worked else effort.idle_since(before)
            elif self._sampling:
                sampling.idle = self._sampling.idle
        return sampling

    def _measure(self) -> Effort:
        return Effort([each.pid for each in self._trainers.living if each.joined], descendants())

    def _check(self) -> None:
        now, progress, patience = time.monotonic(), self._progress, self._patience
        # The ticks are uneven, so that they do not always fall on the same part of a step.
        self._next_check = now + self._tick * random.uniform(0.8, 1.2)
        self._trainers.review(max(progress.worked_at, progress.printed_at) if progress else now)
        roles = {each: role for each, role in self._trainers.roles().items() if not each.ended_at}
        workers = [each for each, role in roles.items() if role == "worker"]
        launchers = [each for each, role in roles.items() if role == "launcher"]
        before = self._moved_at
        self._moved_at = max([before, *(max(each.moved_at, each.started_at) for each in workers)])
        frozen_for = now - self._moved_at
        counted = [each for each in workers if "count" in each.sample]
        self._waits.note(counted, self._moved_at > before, frozen_for >= patience)
        if frozen_for < patience / 2:
            self._effort = None
        elif not self._effort:
            self._effort = self._measure()
        for each, role in roles.items():
            # Any other process may yet join a group, but that grows unlikely as it ages.
            asked_at = each.sample.get("at", each.started_at)
            is_due = now - asked_at >= min(PATIENCE, (now - each.started_at) / 4)
            is_watched = role == "worker" or (role == "launcher" and not workers)
            if (progress or each.has_framework) and (is_watched or is_due):
                each.ask(VERIFY if self._effort else COUNT)
        self._search_for_lost_hook(bool(workers or launchers), now)
        waits = [each.waiting_since for each in workers or launchers if each.waiting_since]
        waiting_since = max(self._moved_at, min(waits, default=now))
        quiet_since = self._quiet_since(progress, workers, launchers) if progress else now
        if now - min(waiting_since, quiet_since) < patience / 4:
            self._dead_since = {}
        elif now - self._scanned_at >= min(_SLOWEST_SCAN, patience / 4):
            self._scan()
        was_quiet, is_quiet = self._state.get("quiet_since"), now - quiet_since >= patience
        if is_quiet and not was_quiet and progress and progress.file and not progress.file.version:
            say(f"--progress-file: {progress.file.path} does not exist in this pod")
        has_died = any(each.joined and each.status for each in self._trainers.by_pid.values())
        if has_died and self._moved_at == before and self._state.get("waiting_since"):
            return  # A watchdog has ended the wait, and that is no progress.
        cut = [address for address, at in self._dead_since.items() if now - at >= patience]
        self._state = {
            "is_watched": bool(progress and progress.is_watching),
            "quiet_since": quiet_since if is_quiet else None,
            "waiting_since": waiting_since if now - waiting_since >= patience else None,
            "cut": sorted(cut)[:32],
            "waits": self._waits.percent,
            "is_alone": _are_alone(workers),
        }

    def _quiet_since(
        self, progress: ProgressWatch, workers: List[Trainer], launchers: List[Trainer]
    ) -> float:
        # A launcher that hosts the rendezvous store writes to every node all the time.
        buffered = {each.pid: each.sample.get("printed", 0) for each in workers}
        pids = {*self._pids, *buffered} - {each.pid for each in launchers}
        progress.check(list(pids), buffered, bool(self._state.get("quiet_since")))
        if not progress.is_watching:
            return time.monotonic()
        moved_at = max([progress.worked_at, *(each.moved_at for each in workers)])
        lately = time.monotonic() - self._patience / 2
        samples = [each.sample for each in workers]
        if samples and all(each.get("is_pending") and each["at"] > lately for each in samples):
            return max(moved_at, *(each.waiting_since or moved_at for each in workers))
        return max(moved_at, progress.printed_at)

    def _search_for_lost_hook(self, is_hooked: bool, now: float) -> None:
        if is_hooked:
            self._unhooked = ""
        elif now >= self._next_search and not self._unhooked:
            self._next_search = now + min(PATIENCE, (now - self._started_at) / 2)
            self._unhooked = why_unhooked(self._hook)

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


def _are_alone(workers: List[Trainer]) -> bool:
    """Whether they are all of their world. With no flags, accelerate gives its worker none."""
    return bool(workers) and all(
        each.joined[1] <= len(workers)
        if each.joined
        else each.parent and each.parent.is_launcher and not (each.given_world or each.local_rank)
        for each in workers
    )
