"""Why one pod's command failed: the earliest error of a worker that is no echo of another's."""

import re
import signal
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sidecar.messages.order import shell_code
from sidecar.messages.stalls import Origin
from sidecar.messages.states import FailureCause
from sidecar.messages.waiter import Error, Process, Watched, describe
from sidecar.text import plain

# These are the words of gloo, NCCL, torch's stores and JAX.
_TIMEOUT = re.compile(
    r"Timed out waiting \d+ms for|Application timeout caused pair closure|monitoredBarrier"
    r"|collective operation timeout|wait timeout after|client socket has timed out"
    r"|Barrier timed out|GetKeyValue\(\) timed out|^(DistStoreError|RendezvousTimeoutError)"
)
_LOST = re.compile(
    r"Connection closed by (remote )?peer|gloo.*(Connection re|Broken pipe|Socket closed|error)"
    r"|remote process exited|ncclRemoteError|NCCL communicator was aborted|retrieving ncclUniqueId"
    r"|Gloo [\w-]+ failed|coordination service|Another task died"
    r"|^(DistNetworkError|RendezvousConnectionError|RendezvousClosedError|HorovodInternalError)",
    re.IGNORECASE,
)
# A peer may be at the other end of these, but so may a data store.
_NETWORK = re.compile(r"Connection\w*Error|BrokenPipeError|TimeoutError|timeout|EOFError")
_DEAD_LOADER = re.compile(
    r"DataLoader worker \(pid[^)]*\)?[^)]*\) (?:is killed by signal: ([\w ]+))?"
)
_SIGNALS = {signal.strsignal(number): number.name for number in signal.Signals}
# These say only that a process was interrupted, or that one which it started has failed.
_RELAYED = re.compile(r"ChildFailedError|Process(Raised|Exited)Exception|SignalException")

_NOTICED_WITHIN = 0.25  # The watcher sees that a worker has gone about when its sibling raises.
_JUST_BEFORE, _TO_END_THE_REST, _LONG_WAIT = 2.0, 35.0, 1.5
_ORDER = [Origin.OWN, Origin.BARE, Origin.DOUBTFUL, Origin.BLIND, Origin.TIMEOUT, Origin.LOST]


class Ending(NamedTuple):
    how: str
    origin: Origin
    cause: FailureCause
    at: float | None = None  # When it happened, if that is known.
    code: int = 1
    process: Process | None = None


def explain(status: int | None, seen: Watched, fatal_codes: Collection[int]) -> Ending:
    """`status` is None or 0 if a worker has failed, and the command goes on or has hidden that."""
    status, processes = status or 1, seen.processes or ()
    workers = [each for each in processes if each.role == "worker"]
    statuses = [status, *(each.status or 0 for each in workers if each.parent or each.joined)]
    code = next((each for each in map(shell_code, statuses) if each in fatal_codes), None)
    code = shell_code(status) if code is None else code
    if seen.vanished_in_oom:  # The kernel's count is for the whole node, so this is a guess.
        return Ending("killed, probably out of memory", Origin.OWN, FailureCause.MEMORY, code=code)
    if seen.oom_killed and shell_code(-signal.SIGKILL) in map(shell_code, statuses):
        return Ending("out of memory", Origin.OWN, FailureCause.MEMORY, code=code)
    ending = first_ending(processes, status) or _of_others(processes, status)
    if ending and ending.origin.is_echo:
        ending = _of_a_sibling(ending, workers) or ending
    ending = ending or _of_the_command(status, seen, workers)
    if ending.process and ending.process.joined and len(workers) > 1:
        ending = ending._replace(how=f"{ending.how}, worker {ending.process.joined[0]}")
    if seen.oom_killed:
        how = f"{ending.how}, after a process ran out of memory"
        ending = ending._replace(how=how, cause=FailureCause.MEMORY)
    return ending._replace(code=code)


def first_ending(processes: Sequence[Process], status: int = 0) -> Ending | None:
    """A launcher ends the other workers when one has ended, so what comes later is no cause."""
    found = [
        ending
        for worker in processes
        if worker.role == "worker"
        for ending in _of_children(worker, processes) or [_of_process(worker, status)]
        if ending
    ]
    first = min(map(_heard_at, found), default=0.0)
    ends = [each.process.ended_at for each in found if each.process and each.process.ended_at]
    first_end = min(ends, default=float("inf"))

    def is_in_time(ending: Ending) -> bool:
        has_error = ending.process and ending.process.error
        return (ending.at or 0.0) <= (first_end if has_error else first + _NOTICED_WITHIN)

    timely = filter(is_in_time, found)
    return min(timely, key=lambda each: (_ORDER.index(each.origin), each.at), default=None)


def _heard_at(ending: Ending) -> float:
    error = ending.process and ending.process.error
    return max(ending.at or 0.0, error.heard_at if error else 0.0)


def _of_children(worker: Process, processes: Sequence[Process]) -> list[Ending | None]:
    """A worker that only passes on the failure of its child is stood for by that child."""
    error = worker.error
    is_relay = bool(error and _RELAYED.fullmatch(error.type))
    if error and not is_relay and error.type != "CalledProcessError":
        return []
    children = [each for each in processes if each.parent == worker.pid and each.role == "child"]
    until = error.at if error else worker.ended_at
    if until is None:  # A server lives on when its child has crashed.
        crashed = [each for each in children if each.error and each.error.event == "crashed"]
        return [_of_process(child, 0) for child in crashed if not worker.joined]
    since = until - (_TO_END_THE_REST if is_relay else _JUST_BEFORE)
    endings = [_of_process(child, 0) for child in children if child.error or is_relay]
    return [each for each in endings if each and since <= (each.at or 0) <= until + _NOTICED_WITHIN]


def _of_process(process: Process, command_status: int) -> Ending | None:
    error, status = process.error, process.status
    if status is None and process.ended_at is not None and not process.has_said_goodbye:
        status = _unwrapped(command_status)
    if error and not _RELAYED.fullmatch(error.type):
        ending = _of_error(error, process)
        is_survived = error.event == "exiting" and (status or 0) < 0
        if ending.origin.is_echo or not (is_survived or error.event == "caught"):
            return ending
    status = status or process.exit_call
    has_left = process.ended_at is not None or process.has_said_goodbye
    if not has_left or not status or status == -signal.SIGTERM:
        return None
    cause = FailureCause.SIGNAL if status < 0 else FailureCause.EXIT
    origin, at = _origin_of(status, process), process.left_at if status > 0 else process.ended_at
    return Ending(describe(status), origin, cause, at, process=process)


def _of_error(error: Error, process: Process) -> Ending:
    how = " in ".join([plain(error.type, 60), *([str(error.frame)] if error.frame else [])])
    origin, cause = Origin.OWN, FailureCause.EXCEPTION
    if error.event == "crashed":
        origin, cause = _origin_of(process.status or 0, process), FailureCause.SIGNAL
    elif any(map(_TIMEOUT.search, error.texts)):
        origin = Origin.TIMEOUT
    elif any(map(_LOST.search, error.texts)):
        origin = Origin.LOST
    elif found := [match for match in map(_DEAD_LOADER.search, error.texts) if match]:
        name = next(filter(None, (_SIGNALS.get(match[1] or "") for match in found)), "")
        how = f"{name or 'an unexpected exit'} in a DataLoader process"
        cause = FailureCause.SIGNAL if name else FailureCause.EXIT
    elif _NETWORK.fullmatch(error.type):
        origin = Origin.DOUBTFUL
    return Ending(how, origin, cause, error.at, process=process)


def _origin_of(status: int, process: Process | None) -> Origin:
    """A watchdog aborts a rank that waits too long, and `raise SystemExit` hides its reason."""
    if shell_code(status) != shell_code(-signal.SIGABRT):
        if status < 0:
            return Origin.OWN
        if not process or process.exit_call or not (process.has_said_goodbye or process.joined):
            return Origin.BARE
    elif process and process.has_framework and not (process.error and process.error.frame):
        # A thread of gloo or NCCL aborts over another rank's fault as readily as over its own.
        return Origin.TIMEOUT if process.waited > _LONG_WAIT else Origin.BLIND
    return Origin.TIMEOUT if process and process.waited > _LONG_WAIT else Origin.DOUBTFUL


def _unwrapped(status: int) -> int:
    """A shell exits with 128 plus the signal that ended its child, and deepspeed with 256 less."""
    return status - 256 if status > 224 else 128 - status if 128 < status < 160 else status


def _of_others(processes: Sequence[Process], status: int) -> Ending | None:
    """No worker has failed. A launcher may have, or a step whose code the script has kept."""
    last = max(processes, key=lambda each: each.ended_at or 0.0, default=None)
    for process in processes if status > 0 else ():
        is_last_step = process.role == "helper" and process is last and not process.in_background
        may_explain = process.error and (is_last_step or process.role in ("launcher", "earlier"))
        if may_explain and (ending := _of_process(process, 0)):
            return ending
    return None


def _of_a_sibling(echo: Ending, workers: Sequence[Process]) -> Ending | None:
    """The worker that this pod's echo comes from may be in the same pod."""
    at, stuck = echo.at or 0.0, []
    for worker in workers:
        if worker.error:
            continue
        has_left = worker.status == 0 or (worker.has_said_goodbye and not worker.status)
        if has_left and (worker.left_at or 0.0) <= at + _NOTICED_WITHIN:
            return Ending("an early exit", Origin.DOUBTFUL, FailureCause.EXIT, at, process=worker)
        if worker.states and set(worker.states) <= set("Tt"):
            return Ending("stopped", Origin.DOUBTFUL, FailureCause.STALL, at, process=worker)
        stuck += [worker] * bool(worker.stack and not worker.is_waiting)
    if len(stuck) != 1 or echo.origin is not Origin.TIMEOUT:
        return None
    how = f"stuck in {stuck[0].place}"
    return Ending(how, Origin.DOUBTFUL, FailureCause.STALL, at, process=stuck[0])


def _of_the_command(status: int, seen: Watched, workers: Sequence[Process]) -> Ending:
    how, cause = describe(status), FailureCause.SIGNAL if status < 0 else FailureCause.EXIT
    if seen.processes is None:
        return Ending(how, Origin.OWN, cause)
    if seen.unhooked and 0 < status < 128:
        return Ending(f"{how}; its error is unknown, because {seen.unhooked}", Origin.BLIND, cause)
    return Ending(how, _origin_of(status, workers[-1] if workers else None), cause)
