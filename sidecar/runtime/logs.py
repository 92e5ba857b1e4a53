"""Log lines, as text or JSON, on stderr. Each record is one line, whatever a peer put in it."""

import json
import logging
import time

from sidecar.text import plain


class _Lines(logging.Formatter):
    def __init__(self, as_json: bool, rank: int) -> None:
        super().__init__()
        self._as_json, self._rank = as_json, rank

    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        stamp += f".{int(record.msecs):03}Z"
        level, message = record.levelname.lower(), plain(record.getMessage(), 1000)
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            entry = {"time": stamp, "level": level, "rank": self._rank, "message": message}
            return json.dumps(
                entry | getattr(record, "fields", {}) | ({"trace": trace} if trace else {})
            )
        label = "" if record.levelno == logging.INFO else f"{level}: "
        return f"{stamp} muster: {label}{message}\n{trace}".rstrip()


def configure(log_format: str, rank: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(log_format == "json", rank))
    logging.basicConfig(level=logging.ERROR, handlers=[handler])
    logging.getLogger("muster").setLevel(logging.INFO)
