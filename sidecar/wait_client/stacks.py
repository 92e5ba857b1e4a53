"""One sample of a Python process's main thread. The hook explains the two signals."""

import contextlib
import os
import re
import time
from typing import List, Optional, Tuple

from sidecar.wait_client.kernel import process_stat, read_link, read_text
from sidecar.wait_client.trainers import Trainer

StackFrame = Tuple[str, str, int]  # a function, its file and a line

_FRAME = re.compile(r'^  File "(.*)", line (\d+|\?+) in (.*)$', re.MULTILINE)
_OUTERMOST = re.compile(r"( in <module>| in _run_module_as_main|  \.\.\.)\n$")
_POLITE_PATIENCE, _STACK_PATIENCE = 0.1, 1.5
_TICKS_IN_C = 5  # a thread that has run for this long without answering is not running Python
_INNER_FRAMES, _OUTER_FRAMES = 20, 4


class StackRequest:
    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self._began = trainer, time.monotonic()
        self._text, self._is_forced = "", False
        self._gives_up_at = self._began + _STACK_PATIENCE
        self._pipe: Optional[int] = None
        stat = process_stat(trainer.pid)
        self._ticks = stat.ticks if stat else 0
        if not stat or stat.state not in "RS" or not self._may_signal():
            return
        with contextlib.suppress(OSError):
            self._pipe = os.open(self._pipe_path, os.O_RDONLY | os.O_NONBLOCK)
            self._read()
            self._text = ""  # it was a late answer to an earlier request
            os.kill(trainer.pid, trainer.polite_signal)

    def result(self) -> Optional[List[StackFrame]]:
        """None until it is over. Then the frames, innermost first, or none if it gave no stack."""
        if self._pipe is None:
            return []
        waited, is_writing = time.monotonic() - self._began, self._read()
        if not is_writing and _OUTERMOST.search(self._text):
            self.close()
            if (
                not self._is_forced
            ):  # The hook has then said again what it is handling, if anything.
                self.trainer.forget_handled_error(before=self._began)
            return _parse_stack(self._text)
        if waited >= _POLITE_PATIENCE and not self._text and not self._is_forced:
            self._force()
        if time.monotonic() >= self._gives_up_at and not is_writing:
            self.close()
            return []
        return None

    def close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None

    @property
    def _pipe_path(self) -> str:
        return f"/proc/{self.trainer.pid}/fd/{self.trainer.pipe}"

    def _may_signal(self) -> bool:
        """Not if it has become another program, closed our pipe, or waits for any signal."""
        pid = self.trainer.pid
        if re.search("pause|sigsuspend", read_text(f"/proc/{pid}/wchan")):
            return False
        return read_link(self._pipe_path) == f"pipe:[{self.trainer.pipe_inode}]"

    def _force(self) -> None:
        stat = process_stat(self.trainer.pid)
        is_in_c = stat and (stat.state == "S" or stat.ticks - self._ticks >= _TICKS_IN_C)
        if is_in_c and self._may_signal() and not self._read():
            self._is_forced, self._gives_up_at = True, time.monotonic() + _STACK_PATIENCE
            with contextlib.suppress(OSError):
                os.kill(self.trainer.pid, self.trainer.forcing_signal)

    def _read(self) -> bool:
        if self._pipe is None or len(self._text) > 1 << 18:
            return False
        try:
            data = os.read(self._pipe, 1 << 16)
        except BlockingIOError:
            return False
        self._text += data.decode(errors="replace")
        return bool(data)


def _parse_stack(text: str) -> List[StackFrame]:
    """If both signals were answered, the last stack is the one that is certainly whole."""
    frames = [
        (function[:100], path[-120:], int(line) if line.isdigit() else 0)
        for path, line, function in _FRAME.findall(text.rpartition("most recent call first")[2])
    ]
    while any(frame[1].endswith("_muster_hook.py") for frame in frames):
        del frames[0]
    del frames[_INNER_FRAMES:-_OUTER_FRAMES]
    return frames
