"""The command's Python processes, as the hook in each of them reports them."""

import contextlib
import fcntl
import os
import re
import time
from typing import Dict, List, Optional

from sidecar.wait_client.kernel import process_stat
from sidecar.wait_client.request import Json

_LAUNCHER = re.compile(
    r"(.*/)?(torchrun|accelerate(-launch)?|deepspeed)|torch\.distributed\.(run|launch)"
    r"|deepspeed\.launcher\.launch|accelerate\.commands\.launch"
)
_MOST_TRAINERS = 64
_CLEAN_UP = 120.0  # a process that lives this long after an error has recovered from it
_SET_PIPE_SIZE = 1031


class Trainer:
    """A `launcher` starts `worker`s. A `child` is one that a worker with no launcher started."""

    def __init__(self, started: Json, parent: Optional["Trainer"]) -> None:
        self.pid: int = started["pid"]
        self.parent = parent
        self.pipe, self.pipe_inode = started["pipe"]
        self.polite_signal, self.forcing_signal = started["signals"]
        self.local_rank: str = started["local_rank"]
        self.number: Optional[int] = None
        self.error: Optional[Json] = None
        self.ended_at: Optional[float] = None
        self.status: Optional[int] = None  # as its launcher gave it
        self.role: str
        is_launched = parent and (parent.role == "launcher" or parent.local_rank != self.local_rank)
        if any(_LAUNCHER.fullmatch(word) for word in started["command"]):
            self.role = "launcher"
        else:
            self.role = "worker" if is_launched or not parent else "child"
        if is_launched and started["rank"].isdigit():
            self.number = int(started["rank"])

    def forget_handled_error(self, before: float) -> None:
        if self.error and self.error["event"] == "handling" and self.error["at"] < before:
            self.error = None

    def describe(self) -> Json:
        return {
            "pid": self.pid,
            "parent": self.parent.pid if self.parent else 0,
            "role": self.role,
            "number": self.number,
            "error": self.error,
            "ended_at": self.ended_at,
            "status": self.status,
        }


class Trainers:
    def __init__(self) -> None:
        self.pipe, self._writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        with contextlib.suppress(OSError):
            fcntl.fcntl(self.pipe, _SET_PIPE_SIZE, 1 << 18)
        self.by_pid: Dict[int, Trainer] = {}

    @property
    def address(self) -> str:
        """Where a hook finds our pipe, and the name by which it knows that it is the right one."""
        return f"/proc/{os.getpid()}/fd/{self.pipe}=pipe:[{os.fstat(self.pipe).st_ino}]"

    @property
    def living(self) -> List[Trainer]:
        return [trainer for trainer in self.by_pid.values() if trainer.ended_at is None]

    def read(self) -> bool:
        """Take in the hooks' messages. True if a worker has just raised an error."""
        import ast

        has_raised = False
        with contextlib.suppress(BlockingIOError):
            for line in os.read(self.pipe, 1 << 18).splitlines():
                with contextlib.suppress(ValueError, SyntaxError, LookupError, TypeError):
                    has_raised |= self._hear(ast.literal_eval(line.decode()))
        return has_raised

    def review(self) -> None:
        """Notice the processes that ended without a word, and forget errors that were survived."""
        now = time.monotonic()
        for trainer in self.living:
            stat = process_stat(trainer.pid)
            if not stat or stat.state == "Z":
                trainer.ended_at = now
            error = trainer.error
            if error and error["event"] != "raised" and now - error["at"] > _CLEAN_UP:
                trainer.error = None

    def close(self) -> None:
        os.close(self.pipe)
        os.close(self._writing)

    def _hear(self, message: Json) -> bool:
        event, trainer = message["event"], self.by_pid.get(message["pid"])
        if event == "started":
            self._add(Trainer(message, self._ancestor(message["parent"])))
        elif trainer and event == "ended":
            trainer.ended_at = message["at"]
        elif trainer and not (trainer.error and trainer.error["event"] == "raised"):
            if event == "handling" and trainer.error and trainer.error["event"] == "exiting":
                return False
            trainer.error = dict(message["error"], event=event, at=message["at"])
            for pid, status in message.get("statuses", {}).items():
                if pid in self.by_pid:
                    self.by_pid[pid].status = status
            if event == "raised":
                self.review()
            return event != "handling" and trainer.role == "worker"
        return False

    def _add(self, new: Trainer) -> None:
        if new.role == "child" and new.parent and new.parent.parent:
            return  # a data loader, most likely
        self.review()
        for old in list(self.by_pid.values()):
            # A script's next step, or a launcher's next attempt, makes the last one irrelevant.
            is_replaced = not new.parent or (old.role, old.local_rank) == (new.role, new.local_rank)
            if old.ended_at is not None and is_replaced:
                del self.by_pid[old.pid]
        if len(self.by_pid) < _MOST_TRAINERS * (1 if new.role == "child" else 2):
            self.by_pid[new.pid] = new

    def _ancestor(self, pid: int) -> Optional[Trainer]:
        """The nearest, since a shell may stand between a launcher and its worker."""
        while pid not in self.by_pid and pid > 1 and pid != os.getpid():
            stat = process_stat(pid)
            pid = stat.parent if stat else 0
        return self.by_pid.get(pid)
