"""Servers on loopback for requirements to be aimed at."""

import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WebServer(ThreadingHTTPServer):
    """`pages` maps a request's target to its status and body. Others get 404."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.pages = {}
        self.requests = []  # (target, headers)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # the inherited one looks its address up in DNS
        self.server_address = self.socket.getsockname()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        status, body = self.server.pages.get(self.path, (404, b""))
        with contextlib.suppress(OSError):  # a check hangs up once it has read enough
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Listener:
    """Sends `banner` to each caller. `callers` gets the bytes that it sent, or its error."""

    def __init__(self, host="127.0.0.1", port=0, banner=b""):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.create_server((host, port), family=family)
        self.port = self._socket.getsockname()[1]
        self.callers = []
        self._banner = banner
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                with self._socket.accept()[0] as connection:
                    self.callers.append(self._hear(connection))

    def _hear(self, connection):
        try:
            connection.settimeout(10)
            connection.sendall(self._banner)
            return b"".join(iter(lambda: connection.recv(4096), b""))
        except OSError as error:
            return error
