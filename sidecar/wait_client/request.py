"""One HTTP request to a sidecar."""

import json
import re
import socket
import time
from typing import Any, Dict, Optional, Tuple

from sidecar.wait_client.disk import MOST_BYTES, Directory

DEFAULT_URL = "http://127.0.0.1:7411"

_URL = re.compile(
    r"(?:http://)?(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*\.?))(?::([0-9]{1,5}))?/?"
)

Json = Dict[str, Any]


def parse_url(url: str) -> Tuple[str, int]:
    found = _URL.fullmatch(url)
    if not found or not 0 < int(found.group(3) or 7411) < 65536:
        raise ValueError(f"{url[:80]!r} is not a sidecar's address; give one like {DEFAULT_URL}")
    return found.group(1) or found.group(2), int(found.group(3) or 7411)


def get(url: str, path: str, patience: float) -> Tuple[int, Json]:
    """A bare socket heeds no proxy variable, and spares us the 25 ms that urllib takes to load."""
    deadline = time.monotonic() + patience
    host, port = parse_url(url)
    reply = b""
    with socket.create_connection((host.encode(), port), patience) as sock:  # type: ignore[arg-type]
        sock.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        while len(reply) < MOST_BYTES * 8:
            sock.settimeout(max(0.001, deadline - time.monotonic()))
            data = sock.recv(1 << 18)
            if not data or time.monotonic() > deadline:
                break
            reply += data
    head, _, body = reply.partition(b"\r\n\r\n")
    try:
        status, fields = int(head.split()[1]), json.loads(body.decode())
    except (ValueError, IndexError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ConnectionError("what answers is not Muster" if reply else "connection closed")
    return status, fields


def url_in(directory: Directory) -> str:
    url = directory.state().get("url")
    return url if isinstance(url, str) and _URL.fullmatch(url) else DEFAULT_URL


def stored_url(state_dir: Optional[str]) -> str:
    return url_in(Directory(state_dir))
