"""Stacks and errors as the hook sends them, cut down to what is worth showing."""

import re
import signal
import time
from typing import List, Optional, Sequence, Tuple

from sidecar.wait_client.output import as_text
from sidecar.wait_client.request import Json

RawFrame = Tuple[str, str, int]  # A function, its file and a line. The innermost comes first.
StackFrame = Tuple[str, str, int, bool]  # It also says whether this is the trainer's own code.

_INSTALLED = re.compile(r".*-packages/")
_STANDARD = re.compile(
    r".*/lib(64)?/python[\d.]+t?/|(?=<frozen)|.*/(?=bin/[^/.]+$|_muster_\w+\.py$)"
)
# These call a trainer's code, and so stand outermost without being the trainer.
_RUNNERS = re.compile(
    r"(torch|jax|absl|accelerate|deepspeed|transformers|\w*lightning\w*|hydra|click|typer|fire)/"
)
_ENTRY_POINT = re.compile(r"main$|train|run$|cli$")
_PRINTED_FRAME = re.compile(r'^  File "(.*)", line (\d+),? in (.*)$', re.MULTILINE)
_FATAL = {
    "Segmentation fault": signal.SIGSEGV,
    "Aborted": signal.SIGABRT,
    "Bus error": signal.SIGBUS,
    "Floating": signal.SIGFPE,
    "Illegal instruction": signal.SIGILL,
}
_SHOWN_FRAMES, _OUTER_FRAMES = 16, 4


def shown_stack(samples: Sequence[Sequence[RawFrame]]) -> List[StackFrame]:
    """The outer frames that every sample has. A loop keeps its function, and loses its line."""
    shared: List[RawFrame] = []
    for frames in zip(*map(reversed, samples)):
        function, file, _ = frames[0]
        if len(set(frames)) > 1:
            shared += [(function, file, 0)] * (len({frame[:2] for frame in frames}) == 1)
            break
        if function == "_worker_loop":  # The frames outside a loader are those of its parent.
            shared = []
        shared.append(frames[0])
    stack = _marked(shared[::-1], _own_package(samples[0] if samples else ()))
    own = next((depth for depth, frame in enumerate(stack) if frame[3]), 0)
    loading = [depth for depth, frame in enumerate(stack) if frame[1].endswith("/dataloader.py")]
    first = [own, *loading[:1], *range(len(stack))[-_OUTER_FRAMES:], *range(len(stack))]
    kept = sorted(set(first), key=first.index)[:_SHOWN_FRAMES]
    return [stack[depth] for depth in sorted(kept)] if stack else []


def shown_error(error: Json, event: str, at: float) -> Json:
    """A loader's error is raised again by its worker, with the first traceback as its text."""
    frames, texts = error["frames"], error["texts"]
    if texts and " in DataLoader worker process " in texts[0]:
        frames = _printed(texts[0])[::-1] + frames
    stack = _marked(frames, _own_package(frames))
    place = next((frame for frame in stack if frame[3]), stack[0] if stack else None)
    texts = [as_text(text[:400]) for text in texts]
    return {
        "event": event,
        "type": as_text(error["type"]),
        "at": at,
        "frame": place,
        "texts": texts,
        "heard_at": time.monotonic(),
    }


def crash(text: str, at: float) -> Optional[Tuple[int, Json]]:
    """The status and the error of a process of which `faulthandler` has written this."""
    number = next((each for words, each in _FATAL.items() if "error: " + words in text), None)
    if not number:
        return None
    frames = _printed(text)
    if number == signal.SIGABRT and any(frame[0] == "_bootstrap_inner" for frame in frames):
        frames = []  # A thread that aborts is a watchdog, and its place explains nothing.
    return -number, shown_error({"type": number.name, "frames": frames, "texts": []}, "crashed", at)


def _printed(text: str) -> List[RawFrame]:
    return [(name, file, int(line)) for file, line, name in _PRINTED_FRAME.findall(text)]


def _own_package(frames: Sequence[RawFrame]) -> str:
    """An installed trainer is the outermost package, unless a script merely uses that."""
    has_script = False
    for function, file, _ in reversed(frames):
        installed = _INSTALLED.match(file)
        name = file[installed.end() :] if installed else ""
        if name and not _RUNNERS.match(name):
            is_own = not has_script or _ENTRY_POINT.search(function)
            return "".join(name.partition("/")[:2]) if is_own else ""
        has_script |= not installed and not _STANDARD.match(file)
    return ""


def _marked(frames: Sequence[RawFrame], package: str) -> List[StackFrame]:
    marked = []
    for function, file, line in frames:
        library = _INSTALLED.match(file) or _STANDARD.match(file)
        name = file[library.end() :] if library else file.rpartition("/")[2]
        is_own = not library or bool(package and name.startswith(package))
        marked.append((as_text(function[:60]), as_text(name[-80:]), line, is_own))
    return marked
