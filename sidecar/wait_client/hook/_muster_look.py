"""What the hook reads in its own process: the main thread's stack, errors, and torch's counters.

It imports no framework, and changes nothing. All that it reads of torch is private, so whatever is
missing means only that there are no counters.
"""

import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional, Tuple

    Json = Dict[str, Any]
    Frame = Tuple[str, str, int]
    Entry = Tuple[str, int, Optional[str]]  # A group, a number, and the call if it is pending.

# Each request asks for more than the one before. `trainer.py` has the same numbers.
_COUNT, _VERIFY, _LOOK, _COMPARE = range(4)
_MOST_FRAMES = 200
_SAME_ON_EVERY_RANK = ("all_reduce", "broadcast")


def command_line() -> str:
    with open("/proc/self/cmdline", "rb") as file:
        return file.read(4000).decode("ascii", "replace")


def describe(error: BaseException) -> "Json":
    """Its type, its frames, and the text of it and of its causes."""
    frames, link = [], error.__traceback__
    while link:
        frames.append(_frame(link.tb_frame, link.tb_lineno))
        link = link.tb_next
    texts: List[str] = []
    cause: Optional[BaseException] = error
    while cause is not None and len(texts) < 4:
        words = [word for word in cause.args if isinstance(word, str)]
        text = " ".join([type(cause).__name__, *words])
        texts.append(text if len(text) < 4000 else text[:1000] + text[-3000:])
        cause = cause.__cause__ or cause.__context__
    return {"type": type(error).__name__, "frames": frames[::-1][:_MOST_FRAMES], "texts": texts}


def statuses(error: "Any") -> "Dict[int, int]":
    """What torchrun or torch.multiprocessing says of its workers' ends, by process id."""
    if type(error).__name__ == "ChildFailedError":
        return {failure.pid: failure.exitcode for failure in list(error.failures.values())[:64]}
    if type(error).__name__ == "ProcessExitedException":
        return {error.pid: error.exit_code}
    return {}


def sample(request: int, thread: int, counters: "Counters") -> "Json":
    before = counters.count
    try:
        found = counters.read(request)
    except Exception:
        found = {}
    found.update(event="sample", printed=_unwritten_output())
    if request >= _LOOK or counters.count == before:  # A trainer that moves is not looked at.
        frame = _of_thread(sys._current_frames, thread)
        found["inside"] = frame.f_code.co_filename[-99:] if frame else ""
        if request >= _LOOK:
            found.update(stack=_stack(frame), error=_handled(thread))
    return found


def _frame(frame: "Any", line: "Optional[int]") -> "Frame":
    return frame.f_code.co_name[:99], frame.f_code.co_filename[-200:], line or 0


def _stack(frame: "Any") -> "List[Frame]":
    frames = []
    while frame:
        frames.append(_frame(frame, frame.f_lineno))
        frame = frame.f_back
    del frames[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
    return frames


def _of_thread(read: "Any", thread: int) -> "Any":
    """Before 3.12, a collection during `read` can deadlock. No other thread runs during `map`."""
    if sys.hexversion >= 0x030C0000 or not gc.isenabled():
        return read().get(thread)
    try:
        return list(map(type(read).__call__, (gc.disable, read, gc.enable)))[1].get(thread)
    except BaseException:
        gc.enable()
        raise


def _handled(thread: int) -> "Optional[Json]":
    """The exception that the thread is handling, and whether its handler will raise it again."""
    read = getattr(sys, "_current_exceptions", None)  # It exists from Python 3.10.
    error = _of_thread(read, thread) if read else None
    error = error[1] if isinstance(error, tuple) else error
    if not isinstance(error, Exception) or not error.__traceback__:
        return None
    handler, names = error.__traceback__.tb_frame, __import__("opcode").opname
    ahead = [names[code] for code in handler.f_code.co_code[max(0, handler.f_lasti) :: 2]]
    end = next((name for name in ahead if name in ("RERAISE", "RAISE_VARARGS", "POP_EXCEPT")), "")
    return dict(describe(error), event="handling" if "RAISE" in end else "caught")


def _unwritten_output() -> int:
    """It changes with each print that is still in Python's buffer, where nobody else can see it."""
    return sum(len(part) for part in gc.get_referents(sys.__stdout__) if type(part) in (list, str))


def _attribute(module: str, name: str) -> "Any":
    """None while the module is missing or half imported."""
    return getattr(sys.modules.get(module), "__dict__", {}).get(name)


def _memberships() -> "Tuple[Any, Any]":
    world = _attribute("torch.distributed.distributed_c10d", "_world")
    state = _attribute("jax._src.distributed", "global_state")
    return getattr(world, "default_pg", None), getattr(state, "client", None)


class Counters:
    def __init__(self) -> None:
        self._inherited = tuple(map(id, _memberships()))  # A fork has its parent's, which are dead.
        self.count: object = None  # It changes whenever the trainer communicates.
        self._entries: Tuple[object, List[Entry]] = (None, [])

    def joined(self) -> "Optional[Tuple[int, int]]":
        """Its rank, and the size of its world."""
        group, client = _memberships()
        if group is not None and id(group) != self._inherited[0]:
            return group.rank(), group.size()
        if client is not None and id(client) != self._inherited[1]:
            state = _attribute("jax._src.distributed", "global_state")
            return state.process_id, state.num_processes
        return None

    def read(self, request: int) -> "Json":
        joined = self.joined()
        if not joined or _memberships()[0] is None:
            return {"joined": joined}
        groups = dict(_attribute("torch.distributed.distributed_c10d", "_world").pg_names)
        numbers = {name: _sequence_number(group) for group, name in groups.items()}
        gloo = _statuses("_dump_fr_trace_json")
        # On ROCm, this dump would also call into every communicator.
        nccl = {} if _attribute("torch.version", "hip") else _statuses("_dump_nccl_trace_json")
        before, self.count = self.count, (numbers, gloo, nccl)
        is_pending = any(new != done for new, done in [*gloo.values(), *nccl.values()])
        found = {"joined": joined, "count": hash(repr(self.count)), "is_pending": is_pending}
        if self.count == before and request >= (_VERIFY if is_pending else _LOOK):
            key = self.count, request == _COMPARE
            if self._entries[0] != key:
                entries = _of_gloo(numbers, groups) if gloo else []
                self._entries = key, entries + _of_nccl(groups, nccl, request == _COMPARE)
            entries = self._entries[1]
            # Gloo's threads race to note the last one that completed, so only the entries are sure.
            found["is_pending"] = any(call is not None for _, _, call in entries)
            found["collectives"] = entries if request >= _LOOK else []
        return found


def _sequence_number(group: "Any") -> int:
    try:
        return int(group._get_sequence_number_for_group())
    except (AttributeError, RuntimeError):  # Some backends have none.
        return 0


def _statuses(function: str) -> "Dict[str, Tuple[str, str]]":
    """The last collective that was enqueued and the last that completed, by a group's local id."""
    dump = _attribute("torch._C._distributed_c10d", function)
    if not dump:
        return {}
    # The text before this lists every rank of every group, which is slow to parse.
    text = dump(False, False).rpartition(b'"pg_status":')[2].decode()
    found = _attribute("json", "JSONDecoder")().raw_decode(text)[0]
    return {
        key: (each["last_enqueued_collective"], each["last_completed_collective"])
        for key, each in found.items()
    }


def _recorded(function: str) -> "Dict[str, Entry]":
    """For each group, the oldest collective that is pending, or else the latest."""
    found: Dict[str, Entry] = {}
    dump = _attribute("torch._C._distributed_c10d", function)(True, False, False)
    for entry in _attribute("pickle", "loads")(dump).get("entries", ()):
        name, call = entry["process_group"][0], entry["profiling_name"].rpartition(":")[2]
        if entry["is_p2p"] or (name in found and found[name][2] is not None):
            continue
        if call in _SAME_ON_EVERY_RANK and entry["input_sizes"] and not entry["retired"]:
            count = 1
            for length in entry["input_sizes"][0]:
                count *= length
            call += " of {} {} values".format(count, entry["input_dtypes"][0].lower())
        found[name] = name, entry["collective_seq_id"], None if entry["retired"] else call
    return found


def _of_gloo(numbers: "Dict[str, int]", groups: "Json") -> "List[Entry]":
    """Gloo's own number also counts sends, so it stands in only where it cannot be too low."""
    found = _recorded("_dump_fr_trace")
    return [
        found.get(name, (name, numbers[name], None))
        for group, name in groups.items()
        if name in found or not _nccl_backend(group)
    ]


def _of_nccl(groups: "Json", status: "Dict[str, Tuple[str, str]]", named: bool) -> "List[Entry]":
    """NCCL's entries are read only if `named`, because that calls into CUDA."""
    recorded = _recorded("_dump_nccl_trace") if named and status else {}
    entries: List[Entry] = []
    for group, name in groups.items() if status else ():
        backend = _nccl_backend(group)
        if backend:
            new, done = status.get(str(backend.uid), ("", ""))
            entry = recorded.get(name)
            if not entry or entry[2] is None:
                entry = name, _sequence_number(backend), None if new == done else ""
            entries.append(("nccl " + name, entry[1], entry[2]))
    return entries


def _nccl_backend(group: "Any") -> "Any":
    backends = [group._get_backend(device) for device in group._device_types]
    return next((each for each in backends if type(each).__name__ == "ProcessGroupNCCL"), None)
