"""A server at a peer's address that is not a well-behaved sidecar."""

import contextlib
import socket
import threading


class Impostor:
    """Calls `behave(connection)` in a thread for each connection, and then closes it."""

    def __init__(self, host, port, behave):
        self.connections = 0
        self._behave = behave
        self._open = []
        self._listener = socket.create_server((host, port))
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for sock in [self._listener, *self._open]:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
            sock.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.connections += 1
                self._open.append(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        with contextlib.suppress(OSError), connection:
            self._behave(connection)


def hangs_up(connection):
    connection.recv(4096)


def stays_silent(connection):
    while connection.recv(4096):
        pass


def answers(body, status=200, headers=""):
    def behave(connection):
        connection.recv(4096)
        head = f"HTTP/1.1 {status} X\r\ncontent-length: {len(body)}\r\nconnection: close\r\n"
        connection.sendall(f"{head}{headers}\r\n".encode() + body)

    return behave
