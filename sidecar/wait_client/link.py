"""The line to this pod's sidecar. Each side sends its whole state, so either may restart."""

import contextlib
import json
import select
import socket
from typing import Optional

from sidecar.messages.order import LINK_VERSION, Order, order_from_json
from sidecar.wait_client.disk import MOST_BYTES, SOCKET_NAME, Directory, SlowDisk
from sidecar.wait_client.request import Json

_OTHER_RELEASE = "the sidecar is of another release of Muster; run its own copy of muster-wait.py"


class Link:
    def __init__(self, directory: Directory, sock: Optional[socket.socket] = None) -> None:
        self.sock, self.directory, self._disk = sock, directory, SlowDisk()
        self._may_dial = sock is None
        self._sent: Optional[Json] = None
        self._unread = b""
        self.trouble = "the sidecar has gone (is `muster serve` restarting?)"

    @property
    def has_room(self) -> bool:
        """False once lines have piled up, because the sidecar is not reading them."""
        poll = select.poll()
        if self.sock:
            poll.register(self.sock, select.POLLOUT)
        return not self.sock or bool(poll.poll(0))

    def connect(self) -> bool:
        if not self.sock and self._may_dial:
            self.directory.lock()
            if self.directory.descriptor >= 0:
                self.sock = self._disk.call(self._dial, None)
        return self.sock is not None

    def send(self, state: Json, passing: Json) -> None:
        """Send `state` if it has changed. `passing` is sent too, but does not count as a change."""
        if self.sock and state != self._sent:
            self._sent = state
            try:
                self.sock.settimeout(1)
                line = json.dumps(dict(state, version=LINK_VERSION, **passing))
                self.sock.sendall(line.encode() + b"\n")
            except OSError:
                self.close()

    def receive(self) -> Optional[Order]:
        """Once the socket is readable: the latest order, if a whole one has come."""
        try:
            data = self.sock.recv(1 << 16) if self.sock else b""
            lines, _, self._unread = (self._unread + data).rpartition(b"\n")
            if not data or len(self._unread) > MOST_BYTES:
                raise ConnectionError
            if not lines:
                return None
            fields = dict(json.loads(lines.rpartition(b"\n")[2].decode()))
            if fields.pop("version", None) == LINK_VERSION:
                return order_from_json(fields)
            self.trouble, self._may_dial = _OTHER_RELEASE, False
        except (OSError, ValueError, TypeError):
            pass
        self.close()
        return None

    def close(self) -> None:
        """Close it for the cleaner too, which otherwise holds it until the tree has ended."""
        if self.sock:
            with contextlib.suppress(OSError):
                self.sock.shutdown(socket.SHUT_RDWR)
        self.let_go()

    def let_go(self) -> None:
        if self.sock:
            self.sock.close()
        self.sock, self._sent, self._unread = None, None, b""

    def _dial(self) -> Optional[socket.socket]:
        """It goes by the directory's descriptor, because a socket's path must be short."""
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(0.1)
            sock.connect(f"/proc/self/fd/{self.directory.descriptor}/{SOCKET_NAME}")
            return sock.dup()
