"""The hook that watches a Python trainer from inside. It must never raise, print or block.

It has one connection to the watcher, on a descriptor far above those that programs count on. There
it reports its start, its errors and its end, and `faulthandler` reports a crash. Once the process
has loaded a framework, a thread answers the watcher's requests. No signal is ever sent to it.
"""

import _socket
import _thread
import atexit
import faulthandler
import fcntl
import os
import sys
import time

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest.
if TYPE_CHECKING:
    from typing import Any, Dict, Optional

_FRAMEWORKS = ("torch.distributed", "jax._src", "tensorflow.python", "mpi4py.MPI", "paddle.base")
_FIRST_DESCRIPTOR = 512
# gevent replaces these later.
_start_thread, _new_lock, _thread_id = (
    _thread.start_new_thread,
    _thread.allocate_lock,
    _thread.get_ident,
)
_muster_look: "Any" = __import__("_muster_look")
_signals: "Any" = __import__("_signal")  # `signal` would import `enum`.
_report_crashes, _reports_crashes = faulthandler.enable, faulthandler.is_enabled


def _harmless(function: "Any") -> "Any":
    def guarded(*arguments: "Any") -> None:
        try:
            function(*arguments)
        except Exception:
            return

    return guarded


class _Line(_socket.socket):
    def __del__(self) -> None:
        """It is never closed here, because the program may have reused its number."""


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
        self._address, _, always = os.environ["MUSTER_HOOK"].partition(",")
        self._wants_thread, self._has_framework = bool(always), False
        self._owns_faulthandler = not _reports_crashes()
        self._hides_thread = False
        self._connect(is_fork=False)

    def install(self) -> None:
        previous = sys.excepthook

        def excepthook(kind: "Any", error: BaseException, traceback: "Any") -> None:
            _harmless(self._tell_uncaught)()
            previous(kind, error, traceback)

        def enable(*arguments: "Any", **options: "Any") -> None:
            _report_crashes(*arguments, **options)
            self._owns_faulthandler = False

        # Libraries leave out their own handlers if they find that the defaults were changed.
        if previous is sys.__excepthook__:
            sys.__excepthook__ = excepthook
        enable.__module__, enable.__qualname__ = "faulthandler", "enable"  # It can be pickled.
        faulthandler.enable = enable
        faulthandler.is_enabled = lambda: _reports_crashes() and not self._owns_faulthandler
        sys.excepthook, sys.exit = excepthook, _Exit(self)  # type: ignore[assignment]
        sys.meta_path.insert(0, self)
        atexit.register(_harmless(self._end))
        if hasattr(os, "register_at_fork"):
            before, after = _harmless(self._before_fork), _harmless(self._after_fork)
            os.register_at_fork(before=before, after_in_child=after)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        """As an importer it finds nothing, and only notices a framework."""
        if name in _FRAMEWORKS and not self._has_framework:
            self._wants_thread = self._has_framework = True
            _harmless(self._tell)({"event": "loaded"})
            _harmless(self._start_answering)()

    def exiting(self, status: "Any" = None) -> None:
        error = sys.exc_info()[1]
        if status and _thread_id() == self._main_thread:
            cause = _muster_look.describe(error) if isinstance(error, Exception) else None
            code = status if type(status) is int else 1
            joined = self._counters.joined()
            self._tell({"event": "exiting", "error": cause, "code": code, "joined": joined})

    def _connect(self, is_fork: bool) -> None:
        """It fails if the variable was copied to another machine, or has outlived the watcher."""
        self._pid, self._main_thread, self._has_raised = 0, _thread_id(), False
        self._answering: Optional[Any] = None
        first = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM | _socket.SOCK_NONBLOCK)
        try:
            first.setblocking(False)
            first.connect("\0" + self._address)
            lowest = min(_FIRST_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") // 2)
            self._descriptor = fcntl.fcntl(first.fileno(), fcntl.F_DUPFD_CLOEXEC, lowest)
        finally:
            first.close()
        self._line = _Line(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, self._descriptor)
        self._line.setblocking(True)
        self._pid, self._inode = os.getpid(), os.fstat(self._descriptor).st_ino
        self._counters = _muster_look.Counters()
        if self._owns_faulthandler:
            _report_crashes(self._descriptor, all_threads=False)
        self._tell(
            {
                "event": "started",
                "parent": os.getppid(),
                "is_fork": is_fork,
                "command": "" if is_fork else _muster_look.command_line(),
                "in_background": _signals.getsignal(_signals.SIGINT) == _signals.SIG_IGN,
                "has_framework": self._has_framework,
                "env": [os.environ.get(name, "")[:9] for name in ("LOCAL_RANK", "WORLD_SIZE")],
            }
        )
        _harmless(self._start_answering)()

    def _is_connected(self) -> bool:
        return os.getpid() == self._pid and os.fstat(self._descriptor).st_ino == self._inode

    def _tell(self, message: "Dict[str, Any]") -> None:
        if self._is_connected():
            line = "\n" + ascii(dict(message, at=time.monotonic())) + "\n"
            self._line.send(line.encode(), _socket.MSG_DONTWAIT | _socket.MSG_NOSIGNAL)

    def _tell_uncaught(self) -> None:
        """Python stores the error before any hook runs, and the trainer may have replaced ours."""
        error = getattr(sys, "last_value", None)
        if error is None or self._has_raised:
            return
        if not (error.__traceback__ and error.__traceback__.tb_frame.f_back):
            self._has_raised = True
            message = {"error": _muster_look.describe(error), "joined": self._counters.joined()}
            self._tell(dict(message, event="raised", statuses=_muster_look.statuses(error)))

    def _start_answering(self) -> None:
        """Without the GIL, reading another thread's frames is not safe."""
        has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
        if not (self._wants_thread and has_gil and self._is_connected()) or self._answering:
            return
        answering = _new_lock()
        answering.acquire()
        # The thread inherits this mask, so that no signal for the process is delivered to it.
        mask = _signals.pthread_sigmask(_signals.SIG_BLOCK, [*range(1, 32), *range(35, 65)])
        try:
            _start_thread(self._answer, (answering,))
            self._answering = answering
        finally:
            _signals.pthread_sigmask(_signals.SIG_SETMASK, mask)

    def _answer(self, answering: "Any") -> None:
        def answer(request: int) -> None:
            self._tell_uncaught()
            self._tell(_muster_look.sample(request, self._main_thread, self._counters))

        def serve() -> None:
            while self._is_connected() and self._pid:
                requests = self._line.recv(4096)
                if not requests:
                    return
                _harmless(answer)(requests[-1])

        _harmless(serve)()
        answering.release()

    def _end(self) -> None:
        """A thread that is inside an extension when Python shuts down can abort the process."""
        _harmless(self._tell_uncaught)()
        _harmless(self._tell)({"event": "ended"})
        if self._answering and os.getpid() == self._pid:
            is_listening = self._is_connected()
            self._pid = 0
            if is_listening:
                self._line.shutdown(_socket.SHUT_RD)
                self._answering.acquire(timeout=2)

    def _before_fork(self) -> None:
        """From 3.12, a fork warns of other threads. Ours alone must not cause that."""
        if sys.hexversion < 0x030C0000 or not self._answering or self._hides_thread:
            return
        warnings: Any = __import__("warnings")
        show, self._hides_thread = warnings._showwarnmsg, True

        def show_unless_ours(warning: "Any") -> None:
            is_of_fork = "is multi-threaded, use of fork" in str(warning.message)
            if not is_of_fork or len(os.listdir("/proc/self/task")) > 1 + bool(self._answering):
                show(warning)

        warnings._showwarnmsg = show_unless_ours

    def _after_fork(self) -> None:
        """Only `multiprocessing` forks workers and loaders. Another fork may need to be alone."""
        caller = sys._getframe(2).f_code
        if self._owns_faulthandler:
            self._owns_faulthandler = _reports_crashes()
            faulthandler.disable()
        if self._pid and os.fstat(self._descriptor).st_ino == self._inode:
            os.close(self._descriptor)
        self._wants_thread = self._wants_thread and "multiprocess" in caller.co_filename
        self._pid, self._answering = 0, None
        if caller.co_name != "_execute_child":  # That one is about to become another program.
            self._connect(is_fork=True)


install = _harmless(lambda: _Hook().install())
