"""Serves the real page, and any `/peers` or `/metrics`: states that real pods are slow to reach."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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
