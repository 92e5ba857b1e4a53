"""The command's Python processes: which of them train, and whether one of those has failed.

A *worker* has joined a process group. Failing that, it is one that the command or a *launcher*
waits for. A *child* belongs to its worker, and any other process is a *helper*.
"""

import contextlib
import os
import select
import signal
import socket
import struct
import time
from typing import Dict, List, Optional

from sidecar.wait_client.kernel import process_stat
from sidecar.wait_client.request import Json
from sidecar.wait_client.trainer import Trainer
from sidecar.wait_client.tree import ignored_at_start

_MOST_LINES = 512
_INTERRUPTS = ("KeyboardInterrupt", "SignalException")
_WAITS_FOR_CHILDREN = ("/subprocess.py", "/selectors.py", "/popen_fork.py")
_LATELY = 5.0


class Trainers:
    def __init__(self) -> None:
        self.address = "muster-" + os.urandom(8).hex()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("\0" + self.address)
        self._listener.listen(_MOST_LINES)
        self._listener.setblocking(False)
        self.events = select.epoll()
        self.events.register(self._listener, select.EPOLLIN)
        self.by_pid: Dict[int, Trainer] = {}
        self._by_line: Dict[int, Trainer] = {}
        self._has_joined = False
        # A shell starts a background job with SIGINT ignored, but we may have been given that too.
        ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
        self._sees_background = not (ignored or signal.SIGINT in ignored_at_start)

    @property
    def living(self) -> List[Trainer]:
        return [trainer for trainer in self.by_pid.values() if trainer.ended_at is None]

    def roles(self) -> Dict[Trainer, str]:
        everyone = list(self.by_pid.values())
        joined = [each for each in everyone if each.joined and not each.is_dealt_with]
        above = {each.parent for each in joined} | {each.top for each in joined}
        # A plain script that only waits for others stands for them.
        relaying = {
            each.parent
            for each in everyone
            if each.parent and not (each.parent.has_framework or each.is_probe or joined)
            if each.parent.sample.get("inside", "").endswith(_WAITS_FOR_CHILDREN)
            if each.ended_at is None
        }
        has_foreground = any(self._is_foreground(each) for each in self.living)
        is_training = any(each.ended_at is None for each in joined)

        def role(trainer: Trainer) -> str:
            if trainer.is_dealt_with:
                return "earlier" if trainer.joined else "helper"
            if trainer.joined:
                return "worker"
            if trainer.is_launcher or trainer in above or trainer in relaying:
                return "launcher"
            if trainer.is_launched or (trainer.parent in relaying and not trainer.is_probe):
                return "worker"
            if trainer.parent:
                return "child"
            is_aside = trainer.in_background and (has_foreground or trainer.ended_at or joined)
            return "helper" if is_aside or trainer.is_tool or is_training else "worker"

        return {trainer: role(trainer) for trainer in everyone}

    def failed(self, has_command_ended: bool) -> Optional[Trainer]:
        """The first whose error is a failure of the job, whatever the command's exit code says.

        That can restart the group, so a step that a script may tolerate does not count.
        """
        failed = [
            trainer
            for trainer in self.by_pid.values()
            if trainer.error and trainer.error["event"] in ("raised", "crashed")
            if trainer.error["type"] not in _INTERRUPTS and not trainer.is_dealt_with
            if self._is_vital(trainer, has_command_ended)
        ]
        return min(failed, key=lambda trainer: (trainer.error or {})["at"], default=None)

    def read(self) -> bool:
        """Take in the hooks' messages. True if a process that trains has just failed."""
        has_failed = False
        # One new process is taken in at a time, and last, so that each sees who had ended before.
        ready = [self._by_line.get(descriptor) for descriptor, _ in self.events.poll(0)]
        for known in sorted(ready, key=lambda trainer: trainer is None):
            each = known or self._accept()
            if each:
                error, was_alive = each.error, each.ended_at is None
                self._read_from(each)
                is_lost = was_alive and each.ended_at and each.status
                if (each.error is not error or is_lost) and not each.is_probe:
                    has_failed |= bool(each.joined or each.is_launched or not each.parent)
        return has_failed

    def review(self, progress_at: float) -> None:
        """Notice the ends that no connection showed, and forget those that the job has outlived."""
        moved_at = max([each.moved_at for each in self.living], default=0.0)
        for trainer in list(self.by_pid.values()):
            if trainer.ended_at is None:
                # It may have closed the connection, or share it with a fork that has no hook.
                is_mute = 0 < trainer.sample.get("at", 0) < time.monotonic() - _LATELY
                is_unheard = trainer.line.fileno() < 0 or (is_mute and not trainer.parent)
                if is_unheard and trainer.check_end():
                    self._hang_up(trainer)
                continue
            trains = trainer.joined or trainer.is_launched or trainer.has_launched
            if trainer.ended_at + _LATELY < (moved_at if trains else progress_at):
                del self.by_pid[trainer.pid]

    def close(self) -> None:
        for trainer in list(self._by_line.values()):
            self._hang_up(trainer)
        self._listener.close()
        self.events.close()

    def _is_foreground(self, trainer: Trainer) -> bool:
        return not (trainer.parent or trainer.in_background or trainer.is_tool)

    def _is_vital(self, trainer: Trainer, has_command_ended: bool) -> bool:
        if not (trainer.joined or trainer.is_launched or trainer.has_launched):
            if self._has_joined or not self._is_foreground(trainer):
                return False
            ended_ago = time.monotonic() - (trainer.ended_at or 0)
            return trainer.ended_at is None or (has_command_ended and ended_ago < _LATELY)
        top = trainer.top
        if not top.in_background:
            return True
        # A script may run a server in the background, and end it as roughly as it likes.
        beside = [each for each in self.by_pid.values() if self._is_foreground(each)]
        is_alone = all(each.ended_at and each.ended_at < top.started_at for each in beside)
        return is_alone and not has_command_ended

    def _accept(self) -> Optional[Trainer]:
        """Other pods may share this network, and other users this machine."""
        line, _ = self._listener.accept()
        peer = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, user, _ = struct.unpack("iII", peer)
        is_ours = pid and (user == os.geteuid() or os.getpid() in _lineage(pid))
        if not is_ours or len(self._by_line) >= _MOST_LINES:
            line.close()
            return None
        line.setblocking(False)
        self.events.register(line, select.EPOLLIN)
        self._by_line[line.fileno()] = trainer = Trainer(pid, line)
        return trainer

    def _read_from(self, trainer: Trainer) -> None:
        for _ in range(2):  # The end of a connection comes after its last words.
            messages = trainer.receive()
            if messages is None:
                self._hang_up(trainer)
                trainer.check_end()
                return
            for message in messages:
                with contextlib.suppress(LookupError, TypeError, ValueError):
                    self._hear(trainer, message)

    def _hang_up(self, trainer: Trainer) -> None:
        if self._by_line.pop(trainer.line.fileno(), None):
            self.events.unregister(trainer.line)
            trainer.line.close()

    def _hear(self, trainer: Trainer, message: Json) -> None:
        trainer.hear(message)
        if message["event"] == "started":
            self._add(trainer, message["parent"])
        for pid, status in message.get("statuses", {}).items():
            if pid in self.by_pid:
                self.by_pid[pid].status = status
        self._has_joined |= bool(trainer.joined)
        if message["event"] == "ended" and not (trainer.error or trainer.exit_call):
            for old in self.by_pid.values():  # A parent that ends well has coped with its children.
                old.is_dealt_with |= bool(old.parent) and trainer in (old.parent, old.top)

    def _add(self, new: Trainer, parent_pid: int) -> None:
        """A shell may stand between a launcher and its worker, so the parent is the nearest."""
        known = (self.by_pid.get(pid) for pid in _lineage(parent_pid))
        new.parent = next((each for each in known if each and not each.is_tool), None)
        new.in_background &= self._sees_background
        new.is_probe &= parent_pid != os.getpid()
        if new.parent and new.is_launched:
            new.parent.has_launched = True
        is_successor = self._is_foreground(new) or (new.parent and not new.is_tool)
        # A script's next step, or a launcher's next attempt, takes the place of the last one.
        for old in self.by_pid.values() if is_successor else ():
            is_same_place = old.parent is new.parent and old.local_rank == new.local_rank
            old.is_dealt_with |= old.ended_at is not None and (not new.parent or is_same_place)
        if len(self.by_pid) < 2 * _MOST_LINES:
            self.by_pid[new.pid] = new


def _lineage(pid: int) -> List[int]:
    """A process and its ancestors, as far as this one."""
    found = [pid]
    while found[-1] > 1 and found[-1] != os.getpid():
        stat = process_stat(found[-1])
        found.append(stat.parent if stat else 0)
    return found
