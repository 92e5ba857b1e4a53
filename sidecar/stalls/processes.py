"""What a pod's watcher reports of one process, and what its stack and its error mean.

None of this leaves the pod. Times are on the system's monotonic clock.
"""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sidecar.messages.stalls import MOST_FRAMES, Activity, Origin, Worker
from sidecar.text import plain

# These are the words of gloo, NCCL and torch's stores.
_TIMEOUT = re.compile(
    r"Timed out waiting \d+ms for|Application timeout caused pair closure|monitoredBarrier"
    r"|collective operation timeout|wait timeout after|client socket has timed out"
    r"|^(DistStoreError|RendezvousTimeoutError)"
)
_LOST = re.compile(
    r"Connection closed by (remote )?peer|gloo.*(Connection re|Broken pipe|Socket closed|error)"
    r"|remote process exited|ncclRemoteError|NCCL communicator was aborted"
    r"|^(DistNetworkError|RendezvousConnectionError|RendezvousClosedError|HorovodInternalError)",
    re.IGNORECASE,
)
# A peer may be at the other end of these, but so may a data store.
_NETWORK = re.compile(r"^(Connection\w*Error|BrokenPipeError|TimeoutError|timeout|EOFError)\b")
_RELAYED = ("ChildFailedError", "ProcessRaisedException", "ProcessExitedException")

_LIBRARY = re.compile(r".*(?:-packages|/lib/python[\d.]+t?)/|(?=<frozen)")
_COLLECTIVE = re.compile(
    r"_*(all_?(reduce|gather|to_?all)|reduce_scatter|(monitored_)?barrier|broadcast(_object_list)?$"
    r"|init_process_group|new_group|sync_global_devices)",
    re.IGNORECASE,
)
_EXCHANGE = re.compile(r"(batch_)?i?(send|recv)(_object_list|_irecv)?")
_COMMUNICATION = re.compile(r"torch/distributed/distributed_c10d\.py$")
# A thread whose innermost frame is here waits for collectives that were started on its behalf.
_WAITS_INSIDE = re.compile(
    r"torch/(autograd/(graph|__init__)\.py|nn/parallel/distributed\.py|cuda/(__init__|streams)\.py"
    r"|distributed/(fsdp/|_functional_collectives\.py))"
)
_WAITS_FOR_CHILD = re.compile(r"(subprocess|multiprocessing/(process|spawn))\.py$")
DATA_LOADER = "a DataLoader"


class Frame(NamedTuple):
    function: str
    file: str
    line: int  # 0 if it differs between samples

    @property
    def is_library(self) -> bool:
        return bool(_LIBRARY.match(self.file))

    def __str__(self) -> str:
        library = _LIBRARY.match(self.file)
        file = self.file[library.end() :] if library else self.file.rpartition("/")[2]
        line = f":{self.line}" if self.line else ""
        return f"{plain(self.function, 60)} ({plain(file, 80)}{line})"


@dataclass(frozen=True)
class Error:
    # Uncaught; caught by code that called sys.exit; or being handled when a stack was taken.
    event: Literal["raised", "exiting", "handling"]
    type: str
    at: float
    frames: tuple[Frame, ...] = ()
    texts: tuple[str, ...] = ()  # its type and message, and those of its causes

    @property
    def origin(self) -> Origin:
        for pattern, origin in ((_TIMEOUT, Origin.TIMEOUT), (_LOST, Origin.LOST)):
            if any(pattern.search(text) for text in self.texts):
                return origin
        if _NETWORK.match(self.type) and any(_COLLECTIVE.match(f.function) for f in self.frames):
            return Origin.TIMEOUT if "timeout" in self.type.lower() else Origin.LOST
        is_doubtful = self.event == "handling" or _NETWORK.match(self.type)
        return Origin.DOUBTFUL if is_doubtful else Origin.OWN

    @property
    def is_relayed(self) -> bool:
        """Whether it only says that a process which this one started has failed."""
        return self.type in _RELAYED

    def __str__(self) -> str:
        return " in ".join([plain(self.type, 60), *map(str, self.frames[:1])])


@dataclass(frozen=True)
class Process:
    pid: int
    role: Literal["launcher", "worker", "child", "other"]  # the last has no hook
    parent: int = 0
    number: int | None = None
    states: str = ""  # a letter of /proc for each sample
    stacks: tuple[tuple[Frame, ...], ...] = ()  # for each sample, innermost first
    error: Error | None = None
    ended_at: float | None = None
    status: int | None = None  # as its launcher gave it

    def always(self, letters: str) -> bool:
        return bool(self.states) and set(self.states) <= set(letters)

    @property
    def waits_for_a_child(self) -> bool:
        return bool(self.stacks) and all(
            any(f.function in ("join", "wait") and _WAITS_FOR_CHILD.search(f.file) for f in stack)
            for stack in self.stacks
        )

    def as_worker(self) -> Worker:
        activity, place, stack = self._doing()
        if len(stack) > MOST_FRAMES:
            stack = (*stack[: MOST_FRAMES - 4], *stack[-4:])
        number = self.number if self.number is not None and self.number < 1 << 20 else None
        return Worker(activity, place, tuple(map(str, stack)), number=number)

    def _doing(self) -> tuple[Activity, str, tuple[Frame, ...]]:
        error, has_ended = self.error, self.ended_at is not None
        stacks = [stack for stack in self.stacks if stack]
        calls = {_call(stack) for stack in stacks}
        if error and error.origin.is_echo:
            return Activity.ECHOED, plain(error.type, 60), ()
        if error and (has_ended or (calls <= {None} and not self.always("Tt"))):
            return Activity.FAILED, str(error), ()
        if has_ended:
            return Activity.ENDED, "", ()
        if self.always("Tt"):
            return Activity.STOPPED, "", ()
        if not stacks:
            return Activity.BLOCKED if self.always("D") else Activity.UNKNOWN, "", ()
        shared = _shared(stacks)
        if len(calls) > 1:
            return Activity.MIXED, _place(shared), shared
        if call := calls.pop():
            return *call, shared
        return Activity.BUSY, _place(shared), shared


@dataclass(frozen=True)
class Watched:
    """What the watcher says of the command."""

    is_watched: bool = False  # its progress can be seen
    quiet_since: float | None = None
    dead: tuple[str, ...] = ()  # addresses that acknowledge nothing that it sends
    is_cut: bool = False  # one of those has been dead for --stall-after
    question: int = 0  # that `processes` answer; once the command has ended, they explain that
    processes: tuple[Process, ...] = ()
    oom_killed: bool = False  # the kernel killed a process of this container during the run


def _call(stack: tuple[Frame, ...]) -> tuple[Activity, str] | None:
    """The call in which this stack waits for other ranks, if it does."""
    for frame in reversed(stack):
        is_communication = _COMMUNICATION.search(frame.file)
        if is_communication and _EXCHANGE.fullmatch(frame.function):
            return Activity.EXCHANGING, frame.function
        if is_communication or _COLLECTIVE.match(frame.function):
            return Activity.WAITING, plain(frame.function, 60)
    if _WAITS_INSIDE.search(stack[0].file):
        is_backward = "backward" in stack[0].function
        return Activity.WAITING, "backward" if is_backward else plain(stack[0].function, 60)
    return None


def _shared(stacks: list[tuple[Frame, ...]]) -> tuple[Frame, ...]:
    """The outer frames that every sample has. A loop keeps its function, and loses its line."""
    shared: list[Frame] = []
    for frames in zip(*map(reversed, stacks), strict=False):
        if len(set(frames)) > 1:
            if len({frame[:2] for frame in frames}) == 1:
                shared.append(frames[0]._replace(line=0))
            break
        shared.append(frames[0])
    return tuple(reversed(shared))


def _place(stack: tuple[Frame, ...]) -> str:
    """The innermost frame of the user's own code."""
    for depth, frame in enumerate(stack):
        if not frame.is_library:
            is_loading = depth and stack[depth - 1].file.endswith("/dataloader.py")
            return f"{DATA_LOADER} in {frame}" if is_loading else str(frame)
    return str(stack[0]) if stack else "several places"
