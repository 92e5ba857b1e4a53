"""How a pod turns what its watcher saw into a look, or into the cause of its own failure."""

import signal
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from sidecar.messages.order import shell_code
from sidecar.messages.stalls import MOST_WORKERS, Activity, Look, Origin, Watch, Worker
from sidecar.messages.waiter import describe
from sidecar.stalls.processes import Process, Watched

WAITS = (Activity.WAITING, Activity.EXCHANGING, Activity.ECHOED)

_LATELY = 15.0
_RELEVANT = 120.0  # an error of a helper that is older than this did not end the command
_NOTICED_WITHIN = 0.25  # the watcher sees that a worker has gone when its sibling raises
_ORDER = [Origin.OWN, Origin.BARE, Origin.DOUBTFUL, Origin.TIMEOUT, Origin.LOST]


class Ending(NamedTuple):
    """Why a command failed."""

    how: str
    origin: Origin
    code: int
    at: float | None = None  # when the error was raised, if that is known


def watch(seen: Watched, addresses: str, zero: float, now: float) -> Watch:
    """`addresses` are the launch's, and `zero` is this pod's time 0 on the watcher's clock."""
    listed = addresses.split(",") if seen.dead else []
    cut = tuple(listed.index(address) for address in seen.dead if listed.count(address) == 1)
    look = None
    if seen.question:
        lost_child = any(_is_lost(process, zero + now) for process in seen.processes)
        look = Look(seen.question, _grouped(workers_of(seen.processes)), cut, lost_child)
    quiet_since = None if seen.quiet_since is None else round(seen.quiet_since - zero, 2)
    return Watch(seen.is_watched, quiet_since, seen.is_cut and bool(cut), look)


def workers_of(processes: Sequence[Process]) -> list[Worker]:
    """The processes that train, without those that only start them or help them."""
    doing = {process.pid: process.as_worker() for process in processes}
    workers = []
    for process in processes:
        if process.role != "worker":
            continue
        children = _training_children(process, processes, doing)
        has_workers = any(
            each.parent == process.pid and each.role == "worker" for each in processes
        )
        is_relaying = process.waits_for_a_child or (process.error and process.error.is_relayed)
        if not (is_relaying and (children or has_workers)):
            workers.append(doing[process.pid])
        workers += [doing[child.pid] for child in children]
    if workers and all(worker.activity in WAITS for worker in workers):
        return workers
    # A stopped data loader, or a stopped trainer that is not Python, is the better explanation.
    held = {worker.activity for worker in doing.values()}
    for activity in (Activity.STOPPED, Activity.BLOCKED):
        if activity in held and all(worker.activity is not activity for worker in workers):
            return [Worker(activity), *workers]
    return workers or [Worker(Activity.UNKNOWN)]


def explain(
    status: int, processes: Sequence[Process] | None, oom_killed: bool, fatal_codes: Collection[int]
) -> Ending:
    """`processes` is None without --diagnose."""
    statuses = [status, *(each.status for each in processes or () if each.status)]
    code = next((each for each in map(shell_code, statuses) if each in fatal_codes), None)
    code = shell_code(status) if code is None else code
    if oom_killed and shell_code(-signal.SIGKILL) in map(shell_code, statuses):
        return Ending("out of memory", Origin.OWN, code)
    ending = Ending(describe(status), Origin.OWN, code)
    if processes is not None:
        ending = ending._replace(origin=_origin_of(status))
        was_killed = status < 0 and ending.origin is Origin.OWN
        if causes := _causes(processes, only_uncaught=was_killed):
            origin, at, how = min(causes, key=lambda cause: (_ORDER.index(cause[0]), cause[1]))
            if origin is Origin.OWN or not was_killed or status == -signal.SIGSEGV:
                ending = Ending(how, origin, code, at)
    if oom_killed:
        return ending._replace(how=f"{ending.how}, after a process ran out of memory")
    return ending


def _origin_of(status: int) -> Origin:
    """NCCL's watchdog aborts a rank that has waited too long for another."""
    if shell_code(status) == shell_code(-signal.SIGABRT):
        return Origin.DOUBTFUL
    return Origin.BARE if status > 0 else Origin.OWN


def _causes(processes: Sequence[Process], only_uncaught: bool) -> list[tuple[Origin, float, str]]:
    by_pid = {process.pid: process for process in processes}
    last = max((process.ended_at or 0.0 for process in processes), default=0.0)
    causes = []
    for process in processes:
        error, parent = process.error, by_pid.get(process.parent)
        if not error or error.is_relayed or (only_uncaught and error.event != "raised"):
            continue
        is_survived = parent and parent.error and not parent.error.is_relayed
        if process.role != "child" or not (is_survived or last - error.at > _RELEVANT):
            causes.append((error.origin, error.at, f"{error}{_of(process)}"))
    first = min(causes, key=lambda cause: cause[1], default=None)
    siblings = [each for each in processes if each.parent and not each.error]
    # The launcher ends the other workers when one fails, so only an earlier end is a cause.
    failed_at = [each.ended_at for each in siblings if each.status and each.ended_at]
    limit = first[1] + _NOTICED_WITHIN if first else min(failed_at, default=0.0)
    for process in siblings:
        ended_at, status = process.ended_at, process.status
        if ended_at is not None and ended_at <= limit and status and status != -signal.SIGTERM:
            causes.append((_origin_of(status), ended_at, describe(status) + _of(process)))
        elif first and first[0].is_echo and process.role == "worker":
            worker, who = replace(process, ended_at=None).as_worker(), _name(process)
            if ended_at is not None and ended_at <= limit and not status:
                causes.append((Origin.DOUBTFUL, ended_at, f"{who} left early"))
            elif worker.activity is Activity.STOPPED:
                causes.append((Origin.DOUBTFUL, first[1], f"{who} was stopped"))
            elif worker.activity is Activity.BUSY and first[0] is Origin.TIMEOUT:
                causes.append((Origin.DOUBTFUL, first[1], f"{who} was stuck in {worker.place}"))
    return causes


def _name(process: Process) -> str:
    return "a worker" if process.number is None else f"worker {process.number}"


def _of(process: Process) -> str:
    return "" if process.number is None else f", worker {process.number}"


def _training_children(
    parent: Process, processes: Sequence[Process], doing: dict[int, Worker]
) -> list[Process]:
    """Those that communicate and their twins; or, if the parent only waits, all but its helpers."""
    children = [each for each in processes if each.role == "child" and each.parent == parent.pid]
    waiting = [each for each in children if doing[each.pid].activity in WAITS]
    if not waiting and not parent.waits_for_a_child:
        return []
    starts = {doing[each.pid].stack[-2:] for each in waiting}
    return [
        child
        for child in children
        if not any("resource_tracker" in frame for frame in doing[child.pid].stack)
        and (parent.waits_for_a_child or doing[child.pid].stack[-2:] in starts)
        and (child.ended_at is None or child.error)
    ]


def _is_lost(process: Process, now: float) -> bool:
    has_ended = process.ended_at is not None and now - process.ended_at < _LATELY
    return process.role == "child" and has_ended


def _grouped(workers: list[Worker]) -> tuple[Worker, ...]:
    """Those that are alike become one. If some must be left out, it is those that wait."""
    counts = Counter(replace(worker, number=None) for worker in workers)
    numbers = {replace(worker, number=None): worker.number for worker in workers}
    groups = [
        replace(worker, count=count, number=numbers[worker] if count == 1 else None)
        for worker, count in counts.items()
    ]
    groups.sort(key=lambda worker: worker.activity in WAITS)
    return tuple(groups[:MOST_WORKERS])
