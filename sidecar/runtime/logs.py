"""Log lines, as text or JSON, on stderr. A message is one line, whatever a peer put in it."""

import contextlib
import json
import logging
import queue
import threading
import time

from sidecar.text import plain
from sidecar.wait_client.output import write_to_log

_MOST_UNWRITTEN, _FLUSH_PATIENCE = 256, 0.3


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool, rank: int) -> None:
        super().__init__()
        self._as_json, self._rank = as_json, rank

    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        stamp += f".{int(record.msecs):03}Z"
        level, message = record.levelname.lower(), plain(record.getMessage(), 1000)
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        fields = getattr(record, "fields", {})
        if self._as_json:
            entry = {"time": stamp, "level": level, "rank": self._rank, "message": message}
            return json.dumps(entry | fields | ({"trace": trace} if trace else {}))
        label = "" if record.levelno == logging.INFO else f"{level}: "
        kept = (
            f"{stamp} muster: record={json.dumps(fields['record'])}\n" if "record" in fields else ""
        )
        return f"{kept}{stamp} muster: {label}{message}\n{trace}".rstrip()


class _Writer(logging.Handler):
    """Writes on a thread, and drops lines if it must, so that a full pipe stops nothing else."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[str] = queue.Queue(_MOST_UNWRITTEN)
        threading.Thread(target=self._write, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(self.format(record) + "\n")

    def flush(self) -> None:
        deadline = time.monotonic() + _FLUSH_PATIENCE
        while self._lines.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.002)

    def _write(self) -> None:
        while True:
            line = self._lines.get().encode(errors="backslashreplace")
            with contextlib.suppress(OSError):
                write_to_log(line)
            self._lines.task_done()


def configure(log_format: str, rank: int) -> None:
    handler = _Writer()
    handler.setFormatter(_Lines(log_format == "json", rank))
    logging.basicConfig(level=logging.ERROR, handlers=[handler])
    logging.getLogger("muster").setLevel(logging.INFO)
