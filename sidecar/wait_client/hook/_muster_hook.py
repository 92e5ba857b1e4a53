"""The hook that --diagnose puts in Python trainers. It must never raise, print or block.

It tells the watcher when its process starts, raises and ends, and gives the main thread's stack
when the watcher sends a signal. It has no thread, and imports only what is built into Python.

There are two signals. The *polite* one has a handler that Python runs between two bytecodes, which
is always safe. A thread that is stuck in C code never gets there, so the watcher then sends the
*forcing* one, which `faulthandler` answers at once. That would crash a thread that is running
Python code, whose frames may be half built. A process ignores both signals by default.
"""

import atexit
import faulthandler
import os
import sys
import time

TYPE_CHECKING = False  # importing `typing` would cost more than all the rest
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional

_LIBRARIES = ("site-packages", "dist-packages", "/lib/python", "<frozen")
_LONGEST_MESSAGE = 4000  # a pipe keeps a write of this size in one piece


def _harmless(function: "Any") -> "Any":
    def guarded(*arguments: "Any") -> None:
        try:
            function(*arguments)
        except Exception:
            return

    return guarded


def _clean(text: str) -> str:
    return text.encode("ascii", "replace").decode()


def _describe(error: BaseException) -> "Dict[str, Any]":
    """Its type, the innermost place in the user's own code, and the text of it and its causes."""
    frames, link = [], error.__traceback__
    while link:
        code = link.tb_frame.f_code
        frames.append(
            (_clean(code.co_name[:99]), _clean(code.co_filename[-200:]), link.tb_lineno or 0)
        )
        link = link.tb_next
    own = [frame for frame in frames if not any(part in frame[1] for part in _LIBRARIES)]
    texts: List[str] = []
    cause: Optional[BaseException] = error
    while cause is not None and len(texts) < 4:
        words = [word[:400] for word in cause.args if isinstance(word, str)]
        text = " ".join([type(cause).__name__, *words])
        texts.append(_clean(text[:400]))
        cause = cause.__cause__ or cause.__context__
    return {
        "type": _clean(type(error).__name__[:99]),
        "frames": (own or frames)[-1:],
        "texts": texts,
    }


def _worker_statuses(error: "Any") -> "Dict[int, int]":
    """What torchrun or torch.multiprocessing says of its workers' ends, by process id."""
    if type(error).__name__ == "ChildFailedError":
        return {failure.pid: failure.exitcode for failure in list(error.failures.values())[:32]}
    if type(error).__name__ == "ProcessExitedException":
        return {error.pid: error.exit_code}
    return {}


class _Exit:
    """Stands in for `sys.exit`, because many programs catch an exception, log it and exit."""

    def __init__(self, hook: "_Hook") -> None:
        self._hook, self.__wrapped__ = hook, sys.exit
        self.__name__ = self.__qualname__ = "exit"
        self.__module__ = "sys"

    def __call__(self, *status: "Any") -> None:
        _harmless(self._hook.exiting)(*status)
        self.__wrapped__(*status)

    def __reduce__(self) -> str:
        return "exit"


class _Hook:
    def __init__(self) -> None:
        self._path, _, self._pipe_name = os.environ["MUSTER_HOOK"].partition("=")
        self._stacks, self._stacks_inode = -1, 0
        self._has_raised = False
        self._signals: Any = __import__("_signal")  # `signal` would import `enum`
        self._polite, self._forcing = self._signals.SIGURG, self._signals.SIGWINCH
        try:  # a terminal sends SIGWINCH at any moment, so there it must be the polite one
            os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
            self._polite, self._forcing = self._forcing, self._polite
        except OSError:
            pass

    def install(self) -> None:
        if not self._has_watcher():
            return
        self._signals.signal(self._polite, _harmless(self._give_stack))
        self._signals.siginterrupt(self._polite, False)
        self._start()
        previous = sys.excepthook

        def excepthook(kind: "Any", error: BaseException, traceback: "Any") -> None:
            _harmless(self._raised)(error)
            previous(kind, error, traceback)

        sys.excepthook, sys.exit = excepthook, _Exit(self)  # type: ignore[assignment]
        atexit.register(_harmless(self._end))
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_harmless(self._start))

    def exiting(self, status: "Any" = None) -> None:
        error = sys.exc_info()[1]
        if status and isinstance(error, Exception):
            self._tell("exiting", error=_describe(error))

    def _start(self) -> None:
        """Each process has its own pipe for stacks, which the watcher opens through /proc."""
        reading, self._stacks = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._stacks_inode = os.fstat(reading).st_ino
        faulthandler.register(self._forcing, self._stacks, all_threads=False)
        with open("/proc/self/cmdline", "rb") as file:
            words = file.read(500).decode("ascii", "replace").split("\0")
        self._tell(
            "started",
            parent=os.getppid(),
            command=[word[-80:] for word in words[:5]],
            local_rank=os.environ.get("LOCAL_RANK", "")[:9],
            rank=os.environ.get("RANK", "")[:9],
            pipe=(reading, self._stacks_inode),
            signals=(self._polite, self._forcing),
        )

    def _give_stack(self, *_: "Any") -> None:
        error = sys.exc_info()[1]
        if isinstance(error, Exception):  # it may be cleaning up after this error
            self._tell("handling", error=_describe(error))
        if os.fstat(self._stacks).st_ino == self._stacks_inode:
            faulthandler.dump_traceback(self._stacks, all_threads=False)

    def _raised(self, error: BaseException) -> None:
        self._has_raised = True
        self._tell("raised", error=_describe(error), statuses=_worker_statuses(error))

    def _end(self) -> None:
        error = getattr(sys, "last_value", None)  # the trainer may have replaced our excepthook
        if error is not None and not self._has_raised:
            self._raised(error)
        self._tell("ended")

    def _has_watcher(self) -> bool:
        """The variable may have been copied to another machine, or have outlived the watcher."""
        return os.readlink(self._path) == self._pipe_name

    def _tell(self, event: str, **fields: "Any") -> None:
        line = ascii(dict(fields, event=event, pid=os.getpid(), at=time.monotonic())) + "\n"
        if len(line) <= _LONGEST_MESSAGE and self._has_watcher():
            pipe = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)  # as a reader too: no SIGPIPE
            try:
                os.write(pipe, line.encode())
            finally:
                os.close(pipe)


install = _harmless(lambda: _Hook().install())
