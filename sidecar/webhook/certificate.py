"""The serving certificate, read again whenever its files change."""

import logging
import ssl
from contextlib import suppress
from pathlib import Path

from sidecar.errors import ConfigError

log = logging.getLogger("muster")


class Certificate:
    def __init__(self, directory: Path) -> None:
        self.chain, self.key = directory / "tls.crt", directory / "tls.key"
        self._seen = self._versions()
        try:
            self._context = self._load()
        except OSError as error:
            raise ConfigError(
                f"--tls-dir: cannot use tls.crt and tls.key in {directory} ({error}); "
                "mount a kubernetes.io/tls Secret there"
            ) from None

    def offer(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        """Called at each handshake."""
        if (versions := self._versions()) != self._seen:
            self._seen = versions
            try:
                self._context = self._load()
                log.info("loaded a renewed certificate")
            except OSError as error:
                log.warning("kept the old certificate, since the new one is unusable: %s", error)
        connection.context = self._context

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.chain, self.key, password="")
        return context

    def _versions(self) -> list[tuple[int, int, int]]:
        with suppress(OSError):
            stats = (self.chain.stat(), self.key.stat())
            return [(each.st_ino, each.st_mtime_ns, each.st_size) for each in stats]
        return []
