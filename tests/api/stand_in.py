"""Serves the real page, and any `/peers` or `/metrics`: states that real pods are slow to reach."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic_core import to_jsonable_python

from sidecar.api import bodies
from sidecar.api.page import HEADERS, HTML

PROXY_PATH = "/api/v1/namespaces/ml/pods/job-0:7411/proxy"
NOT_FOUND = {"kind": "Status", "message": 'pods "job-0" not found'}


class StandIn:
    """The page is below PROXY_PATH. Change `status` and `body`, or clear `speaks`, any time."""

    def __init__(self, body, status=200):
        self.body, self.status, self.speaks = body, status, threading.Event()
        self.speaks.set()
        self.asked = 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self._server.handle_error = lambda *_: None  # a caller that gave up
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}{PROXY_PATH}/"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.speaks.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        stand_in = self.server.stand_in
        if self.path == f"{PROXY_PATH}/":
            self.reply(200, HTML, HEADERS | {"content-type": "text/html"})
        elif self.path.partition("?")[0] in (f"{PROXY_PATH}/peers", "/metrics"):
            stand_in.speaks.wait(60)
            self.reply(stand_in.status, stand_in.body, {})
            stand_in.asked += 1
        else:
            self.reply(404, NOT_FOUND, {})

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


def peers_of(pod):
    """The `/peers` body of a simulated pod."""
    view, now = pod.sidecar.driver.view, pod.sidecar.now()
    if pod.rank and (leader := pod.group.pods[0]).is_up:
        view.table_fetched(leader.sidecar.driver.view.rank_table(), now)
    return to_jsonable_python(bodies.peers(pod.core, view.with_ranks(now), pod.group.roster, now))


def group(size, node=lambda rank: f"gpu-{rank // 2}", **fields):
    """A whole, released group, as Muster 0.1 describes it."""
    peers = [
        {
            "rank": rank,
            "host": f"job-{rank}.svc",
            "address": f"10.0.{rank // 250}.{1 + rank % 250}",
            "ready": True,
            "reason": None,
            "detail": None,
            "node": node(rank),
            "for_seconds": None,
            "arrived_seconds": rank * 7919 % size / size * 12,
        }
        for rank in range(size)
    ]
    return {
        "rank": 1,
        "size": size,
        "released": True,
        "whole": True,
        "present": size,
        "summary": f"{size}/{size} present; released",
        "waited_seconds": 14.0,
        "problems": [],
        "last_arrival": None,
        "local_addresses": [],
        "peers": peers,
    } | fields


def mark(body, ranks, reason, detail=None, **fields):
    for rank in ranks:
        absent = {"ready": False, "reason": reason, "detail": detail, "for_seconds": 20.0}
        body["peers"][rank] |= absent | fields
    return body | {"whole": False, "present": sum(peer["ready"] for peer in body["peers"])}


def failure(attempt, rank, ago_seconds):
    node = f"gpu-{rank // 2}"
    what = f"rank {rank} on node {node} failed first (exit 1) after 3h12m"
    facts = {"attempt": attempt, "rank": rank, "node": node, "exit_code": 1}
    return facts | {"what": what, "ago_seconds": ago_seconds}


def restarted(size):
    """In attempt 3, with a warning that came between the last two failures."""
    warning = {"what": "rank 5 has 64 MiB of /dev/shm", "hint": "mount more", "for_seconds": 300}
    failures = [failure(0, 2, None), failure(1, 7, 900), failure(2, 2, 40)]
    return group(
        size, phase="released", attempt=3, restarts=5, failures=failures, warnings=[warning]
    )
