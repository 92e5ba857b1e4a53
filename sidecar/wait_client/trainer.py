"""One Python process of the command, as its hook reports it."""

import contextlib
import re
import socket
import time
from typing import List, Optional, Tuple

from sidecar.wait_client.kernel import process_stat
from sidecar.wait_client.request import Json
from sidecar.wait_client.stacks import RawFrame, crash, shown_error
from sidecar.wait_client.tree import status_of

# The requests that the hook knows. Each asks for more than the one before.
COUNT, VERIFY, LOOK, COMPARE = range(4)

_LAUNCHER = re.compile(
    r"(.*/)?(torchrun|accelerate(-launch)?|deepspeed)|torch\.distributed\.(run|launch)"
    r"|deepspeed\.launcher\.\w+|accelerate\.commands\.\w+"
)
_WRAPPER = re.compile(r"(.*/)?(conda|mamba|poetry|pipenv|pdm|hatch)")
_NODE_RANK = re.compile(r"\0(--(?:machine|node)[-_]rank)[\0=](\d{1,7})\0")
_COMMUNICATES = ("/distributed_c10d.py", "/distributed/rendezvous.py", "jax/_src/distributed.py")
_LONGEST_PROBE, _LONGEST_LINE = 100, 1 << 18
_CLEAN_UP = 5.0


class Trainer:
    def __init__(self, pid: int, line: socket.socket) -> None:
        self.pid, self.line = pid, line
        self.parent: Optional[Trainer] = None
        self.started_at = 0.0  # It is 0 until the hook has said what the process is.
        self.is_fork = self.is_launcher = self.is_wrapper = self.is_probe = False
        self.in_background = self.has_framework = self.has_launched = False
        self.local_rank = self.given_world = self.node_flag = ""
        self.joined: Optional[Tuple[int, int]] = None  # Its rank, and the size of its world.
        self.sample: Json = {}  # The latest.
        self.moved_at = 0.0  # When its counters were last seen to move.
        self.waiting_since: Optional[float] = None
        self.was_waiting = False  # In the last sample before a look.
        self.stacks: List[List[RawFrame]] = []  # Of the current look.
        self.error: Optional[Json] = None
        self.handled: List[Json] = []  # The same exception, in each of the latest samples.
        self.is_dealt_with = self.has_said_goodbye = False
        self.left_at: Optional[float] = None
        self.ended_at: Optional[float] = None
        self.status: Optional[int] = None
        self.exit_call = 0  # The code that it gave to `sys.exit`.
        self._unread, self._crash, self._crashed_at = b"", "", 0.0

    @property
    def is_launched(self) -> bool:
        """Lightning's first worker launches the others, and its loaders inherit LOCAL_RANK."""
        parent = self.parent
        if not parent or self.is_fork or self.is_probe:
            return False
        return parent.is_launcher or self.local_rank not in (parent.local_rank, "", "0")

    @property
    def is_tool(self) -> bool:
        return (self.is_probe or self.is_wrapper) and not self.joined

    @property
    def top(self) -> "Trainer":
        return self.parent.top if self.parent else self

    @property
    def is_waiting(self) -> bool:
        inside = self.sample.get("inside", "")
        if self.is_launcher and not self.joined:
            return not self.has_launched and "torch/distributed/" in inside
        return bool(self.sample.get("is_pending") or inside.endswith(_COMMUNICATES))

    def ask(self, request: int) -> None:
        with contextlib.suppress(OSError):
            self.line.send(bytes([request]), socket.MSG_NOSIGNAL)

    def receive(self) -> Optional[List[Json]]:
        """The hook's messages, or None once it has hung up. Other lines are `faulthandler`'s."""
        import ast

        try:
            data = self.line.recv(_LONGEST_LINE)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        *lines, self._unread = (self._unread[-_LONGEST_LINE:] + data).split(b"\n")
        messages = []
        for line in filter(None, lines):
            if line.startswith(b"{"):
                with contextlib.suppress(ValueError, SyntaxError):
                    messages.append(ast.literal_eval(line.decode()))
            elif len(self._crash) < _LONGEST_LINE:
                self._crashed_at = self._crashed_at or time.monotonic()
                self._crash += line.decode(errors="replace") + "\n"
        return messages if data else None

    def hear(self, message: Json) -> None:
        event, at = message["event"], message["at"]
        self.joined = message.get("joined") or self.joined
        if event == "started":
            self._start(message)
        elif event == "sample":
            self._take_sample(message)
        elif event == "loaded":
            self.has_framework = True
        elif event == "ended":
            self.has_said_goodbye, self.left_at = True, self.left_at or at
        elif not (self.error and self.error["event"] == "raised"):
            self.exit_call, self.left_at = message.get("code", 0), at
            self.error = message["error"] and shown_error(message["error"], event, at)
            if self.error and self.handled and self.handled[0]["type"] == self.error["type"]:
                self.error["at"] = self.handled[0]["at"]

    def check_end(self) -> bool:
        """Whether it has ended. Its status can be read until its parent has collected it."""
        stat = process_stat(self.pid)
        if stat and not stat.is_ending:
            return False
        self.ended_at = self._crashed_at or time.monotonic()
        if stat and self.status is None:
            self.status = status_of(stat.status)
        crashed = crash(self._crash, self.ended_at)
        if crashed and not self.has_said_goodbye:
            self.status = crashed[0]
            if not (self.error and self.error["event"] == "raised"):
                self.error = crashed[1]
        return True

    def _start(self, message: Json) -> None:
        command, self.started_at = message["command"], message["at"]
        words = command.split("\0")[1:]
        program = next((word for word in words if not word.startswith("-")), "")
        self.is_fork = message["is_fork"] or "--multiprocessing-fork" in words
        self.is_launcher = bool(_LAUNCHER.fullmatch(program))
        self.is_wrapper = bool(_WRAPPER.fullmatch(program))
        is_inline = "-c" in words[: words.index(program)] if program else False
        self.is_probe = is_inline and len(program) < _LONGEST_PROBE and not self.is_fork
        self.in_background, self.has_framework = message["in_background"], message["has_framework"]
        self.local_rank, self.given_world = message["env"]
        flag = _NODE_RANK.search(command)
        self.node_flag = " ".join(flag.groups()) if flag and self.is_launcher else ""

    def _take_sample(self, sample: Json) -> None:
        at, has_moved = sample["at"], sample.get("count") != self.sample.get("count")
        if has_moved and self.exit_call and (self.left_at or 0) + _CLEAN_UP < at:
            self.error, self.left_at, self.exit_call = None, None, 0  # It has caught that exit.
        self.sample = sample
        if at > self._crashed_at + _CLEAN_UP:  # It was a fork that crashed, on Python 3.6.
            self._crash, self._crashed_at = "", 0.0
        if has_moved:
            self.moved_at, self.waiting_since = at, None
        if "stack" in sample:
            self.stacks.append(sample["stack"])
            error = sample["error"] and shown_error(sample["error"], sample["error"]["event"], at)
            same = [each for each in self.handled if error and each["frame"] == error["frame"]]
            self.handled = [*same[:1], error] if error else []
        else:
            self.was_waiting = self.is_waiting
            # Such a sample cannot show the exception, and a launcher may end the clean-up soon.
            if has_moved or (self.handled and at > self.handled[-1]["at"] + _CLEAN_UP):
                self.handled = []
        self.waiting_since = (self.waiting_since or at) if self.is_waiting else None
