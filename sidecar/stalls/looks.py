"""How a pod turns what its watcher saw into what it tells the leader."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sidecar.messages.stalls import (
    MOST_COLLECTIVES,
    MOST_WORKERS,
    Activity,
    Collective,
    Look,
    Watch,
    Worker,
)
from sidecar.messages.waiter import Process, Watched
from sidecar.stalls.endings import first_ending
from sidecar.text import plain

_RENDEZVOUS = "the rendezvous"


def watch(seen: Watched, addresses: str, zero: float) -> Watch:
    """`addresses` are the launch's, and `zero` is this pod's time 0 on the watcher's clock."""
    listed = addresses.split(",") if seen.dead or seen.cut else []

    def ranks(dead: Sequence[str]) -> tuple[int, ...]:
        return tuple(listed.index(address) for address in dead if listed.count(address) == 1)

    def since(time: float | None) -> float | None:
        return None if time is None else round(time - zero, 2)

    look = replace(look_at(seen), cut=ranks(seen.dead)) if seen.question else None
    times = since(seen.quiet_since), since(seen.waiting_since)
    return Watch(seen.is_watched, *times, bool(ranks(seen.cut)), seen.waits, seen.is_alone, look)


def look_at(seen: Watched) -> Look:
    processes = seen.processes or ()
    workers = [each for each in processes if each.role == "worker"]
    is_held = any(each.role == "other" for each in processes)
    launchers = [x for x in processes if x.role == "launcher" and x.stack and not is_held]
    seen_at = [each for each in workers if each.stack and not each.error]
    pending = Counter(
        (plain(group, 60), number, plain(call, 100))
        for worker in seen_at
        for group, number, call in worker.collectives
        if call is not None
    )
    aside = {each for worker in seen_at if worker.is_waiting for each in _entered(worker)}
    joined = [each.joined for each in workers if each.joined and each.ended_at is None]
    static = [x for x in launchers if x.is_waiting and "dynamic_rendezvous" not in str(x.stack)]
    return Look(
        seen.question,
        _grouped(_workers(workers or launchers, processes, seen.unhooked)),
        pending=tuple(Collective(*key, n) for key, n in pending.most_common(MOST_COLLECTIVES)),
        aside=tuple(sorted(aside, key=lambda each: each.group)[:MOST_COLLECTIVES]),
        is_frozen=seen.is_frozen,
        joined=len(joined),
        world=min([size for _, size in joined], default=0),
        node_flag=static[0].node_flag if static and not workers else "",
    )


def _workers(shown: Sequence[Process], everyone: Sequence[Process], unhooked: str) -> list[Worker]:
    first, workers = first_ending(everyone), []
    for process in shown:
        family = process, *_under(process, everyone)
        if first and first.origin.is_firm and first.process in family:
            worker = Worker(Activity.FAILED, plain(first.how, 200), cause=first.cause)
        elif first and first.origin.is_echo and (process.ended_at or first_ending([process])):
            worker = Worker(Activity.ECHOED)
        elif process.ended_at is None:
            worker = _living(process, _under(process, everyone))
        elif process.joined or process.parent:
            worker = Worker(Activity.ENDED)
        else:
            continue  # It was an earlier step of the script.
        number = process.joined[0] % (1 << 20) if process.joined and len(shown) > 1 else None
        workers.append(replace(worker, number=number))
    # A trainer with no hook shows only the state of its processes.
    held = [each for each in map(_held, everyone) if each]
    return workers or [Worker(held[0]) if held else Worker(Activity.UNKNOWN, unhooked)]


def _under(parent: Process, everyone: Sequence[Process]) -> list[Process]:
    return [each for each in everyone if each.parent == parent.pid and each.role != "worker"]


def _held(process: Process) -> Activity | None:
    states = set(process.states or "S")
    is_stopped = states <= set("Tt")
    return Activity.STOPPED if is_stopped else Activity.BLOCKED if states == {"D"} else None


def _living(process: Process, children: Sequence[Process]) -> Worker:
    held, stack = _held(process), tuple(map(str, process.stack))
    if held is Activity.STOPPED or not stack:
        why = "Python is shutting down" * (process.has_said_goodbye and not held)
        return Worker(held or Activity.UNKNOWN, why)
    if process.is_waiting and (call := _call(process)):
        return Worker(Activity.WAITING, plain(call, 60), stack)
    place = process.place
    if any(frame.file.endswith("/dataloader.py") for frame in process.stack):
        loader = next((each for each in children if each.role == "loader"), None)
        if loader and _held(loader) is Activity.STOPPED:
            place = "a DataLoader, whose process is stopped"
        elif loader and loader.stack:
            place, stack = f"a DataLoader, at {loader.place}", tuple(map(str, loader.stack))
        elif "/dataloader.py" in place or _is_outside_loader(process):
            place = f"a DataLoader in {place}"
    return Worker(Activity.BUSY, place, stack, process.is_idle, _entered(process))


def _entered(process: Process) -> tuple[Collective, ...]:
    """The last collective of each group in which it has none pending."""
    last = [(group, number) for group, number, call in process.collectives if call is None]
    return tuple(Collective(plain(group, 60), number) for group, number in last[:MOST_COLLECTIVES])


def _is_outside_loader(process: Process) -> bool:
    """A loader with no processes of its own runs the trainer's code in the worker."""
    first = next(each for each in process.stack if each.is_own or "/dataloader.py" in each.file)
    return not first.is_own


def _call(process: Process) -> str:
    """Under NCCL a worker waits at some line of its own, so its stack may not say for what."""
    if process.role == "launcher":
        return _RENDEZVOUS
    calls = [call.partition(" ")[0] for _, _, call in process.collectives if call is not None]
    inside = ("/distributed_c10d.py", "jax/_src/distributed.py")
    called = [frame.function for frame in process.stack if frame.file.endswith(inside)]
    return next(filter(None, [*called[-1:], *calls]), "a collective" if calls else "")


def _grouped(workers: list[Worker]) -> tuple[Worker, ...]:
    """Those that are alike become one. If some must be left out, it is those that wait."""
    counts = Counter(replace(worker, number=None) for worker in workers)
    numbers = {replace(worker, number=None): worker.number for worker in workers}
    groups = [
        replace(worker, count=count, number=numbers[worker] if count == 1 else None)
        for worker, count in counts.items()
    ]
    groups.sort(key=lambda worker: worker.waits)
    return tuple(groups[:MOST_WORKERS])
