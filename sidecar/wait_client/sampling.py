"""One look at the command: a few samples of every process, and the report that they make."""

import os
import time
from typing import Collection, Dict, List, Optional

from sidecar.wait_client.kernel import process_stat, read_link, read_text
from sidecar.wait_client.request import Json
from sidecar.wait_client.stacks import shown_stack
from sidecar.wait_client.trainer import Trainer
from sidecar.wait_client.trainers import Trainers
from sidecar.wait_client.tree import descendants

_SAMPLES, _BETWEEN_SAMPLES, _FOR_THE_LAST = 3, 0.35, 1.0
_MOST_PROCESSES, _MOST_REPORTED = 80, 100_000  # Characters, which fit in the socket's buffer.
_IN_NO_FRAME = [("an exit handler", "native code", 0)]
_MAIN_FRAMES = ("<module>", "_run_module_as_main")


class Sampling:
    def __init__(self, trainers: Trainers, question: int, request: int) -> None:
        self.question, self._trainers, self._request = question, trainers, request
        self.idle: Collection[int] = ()
        self.states: Dict[int, str] = {}
        self.is_done, self.next_step = False, 0.0
        self._asked: List[Trainer] = []
        self._begun, self._asked_at = 0, 0.0
        for trainer in trainers.living:
            trainer.stacks = []

    def step(self, always_answer: bool) -> None:
        """Only processes with a framework have a thread that answers, unless `always_answer`."""
        now = time.monotonic()
        if self._begun == _SAMPLES:
            late = [each for each in self._asked if each.sample.get("at", 0) < self._asked_at]
            self.is_done |= now >= self.next_step or all(each.ended_at for each in late)
        elif now >= self.next_step:
            self._begun, self._asked_at = self._begun + 1, now
            self.next_step = now + (_FOR_THE_LAST if self._begun == _SAMPLES else _BETWEEN_SAMPLES)
            for pid in descendants():
                stat = process_stat(pid)
                self.states[pid] = self.states.get(pid, "") + (stat.state if stat else "X")
            self._asked = [
                trainer
                for trainer in self._trainers.living
                if trainer.has_framework or always_answer
                if not _is_spare_loader(trainer)
            ]
            for trainer in self._asked:
                trainer.ask(self._request)

    def processes(self) -> List[Json]:
        """Those that train or have failed, loaders at work, and any that is stopped or blocked."""
        found = []
        for trainer, role in self._trainers.roles().items():
            is_held = set(self.states.get(trainer.pid, "S")) <= set("Tt")
            if role == "child" and _is_in(trainer.parent, "/dataloader.py"):
                role = "loader" if is_held or _is_in(trainer, "/_utils/fetch.py") else role
            if role not in ("child", "helper") or trainer.error or trainer.status:
                found.append(self._describe(trainer, role))
        found.sort(key=lambda process: (process["role"] != "worker", process["is_waiting"]))
        found, room = found[:_MOST_PROCESSES], _MOST_REPORTED
        for process in found:
            room -= len(ascii(process))
            if room < 0:
                process.update(stack=[], collectives=[])
        known = {process["pid"] for process in found}
        others = [
            {"pid": pid, "role": "other", "states": seen}
            for pid, seen in self.states.items()
            if pid not in known and set(seen) <= set("TtD")
        ]
        return found + others[:8]

    def _describe(self, trainer: Trainer, role: str) -> Json:
        states, sample = self.states.get(trainer.pid, ""), trainer.sample
        outermost = trainer.stacks[-1][-1][0] if trainer.stacks and trainer.stacks[-1] else ""
        # A process that is ready to run may only lack a core, and one in its exit is not stuck.
        is_idle = trainer.pid in self.idle and states.count("R") < 2 and outermost in _MAIN_FRAMES
        # An exception that one sample shows may be one of the many that are part of normal work.
        is_lasting = len(trainer.handled) > 1 or (trainer.handled and trainer.ended_at)
        return {
            "pid": trainer.pid,
            "role": role,
            "parent": trainer.parent.pid if trainer.parent else 0,
            "joined": trainer.joined,
            "has_framework": trainer.has_framework,
            "in_background": trainer.in_background,
            "node_flag": trainer.node_flag,
            "states": states,
            "stack": shown_stack([stack or _IN_NO_FRAME for stack in trainer.stacks]),
            "collectives": sample.get("collectives", []),
            "is_waiting": trainer.is_waiting or trainer.was_waiting,
            "waited": sample["at"] - trainer.waiting_since if trainer.waiting_since else 0,
            "is_idle": is_idle,
            "error": trainer.error or (trainer.handled[0] if is_lasting else None),
            "left_at": trainer.left_at or trainer.ended_at,
            "ended_at": trainer.ended_at,
            "has_said_goodbye": trainer.has_said_goodbye,
            "status": trainer.status,
            "exit_call": trainer.exit_call,
        }


def why_unhooked(hook_directory: str) -> str:
    """Why a Python process of the command does not load the hook, if there is one."""
    for pid in descendants():
        if not os.path.basename(read_link(f"/proc/{pid}/exe")).startswith("python"):
            continue
        environment = read_text(f"/proc/{pid}/environ")
        if "MUSTER_HOOK=" in environment and hook_directory not in environment:
            return "the script replaces PYTHONPATH"
        for flag in read_text(f"/proc/{pid}/cmdline").split("\0")[1:3]:
            if flag in ("-I", "-E", "-S"):
                return f"Python runs with {flag}"
    return ""


def _is_spare_loader(trainer: Trainer) -> bool:
    """There may be hundreds, and they matter only while their worker waits for them."""
    parent = trainer.parent
    is_child = trainer.is_fork and not trainer.joined and parent and parent.joined
    return bool(is_child) and not _is_in(parent, "/dataloader.py")


def _is_in(trainer: Optional[Trainer], file: str) -> bool:
    stack = trainer.stacks[-1] if trainer and trainer.stacks else []
    return any(frame[1].endswith(file) for frame in stack)
