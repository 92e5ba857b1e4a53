"""Serves the app over TLS until SIGTERM."""

import gc
import logging
import ssl
from contextlib import suppress
from pathlib import Path

import uvicorn

from sidecar.errors import ConfigError
from sidecar.manifests.field import root_of
from sidecar.manifests.finding import Reason
from sidecar.manifests.inject import inject
from sidecar.manifests.survey import Survey
from sidecar.probes import tcp
from sidecar.webhook.api import Api
from sidecar.webhook.app import Callers, make_app
from sidecar.webhook.gating import Defaults
from sidecar.webhook.review import Reviewer

# Longer than the API server keeps an idle connection, so that it never posts into a closing one.
_KEEP_ALIVE = 120
log = logging.getLogger("muster")


class Certificate:
    """It is read again whenever its files change."""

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


def serve(
    defaults: Defaults, api: Api, certificate: Certificate, configuration: str, host: str, port: int
) -> None:
    _try_out(defaults)
    logging.basicConfig(level=logging.ERROR, format="%(asctime)s muster: %(message)s")
    log.setLevel(logging.INFO)
    config = uvicorn.Config(
        make_app(Reviewer(defaults, api), Callers(api, configuration) if configuration else None),
        ssl_certfile=certificate.chain,
        ssl_keyfile=str(certificate.key),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=5,
    )
    config.load()
    assert config.ssl
    config.ssl.sni_callback = certificate.offer
    try:
        sock = tcp.listen(host, port)
    except OSError as error:
        raise ConfigError(f"--port: cannot listen ({error.strerror}); choose another") from None
    log.info("injecting, on port %d", sock.getsockname()[1])
    gc.freeze()  # a full collection of the libraries' objects takes longer than a review
    uvicorn.Server(config).run([sock])


def _try_out(defaults: Defaults) -> None:
    """A default that the sidecar would refuse stops the injector now, not each workload later."""
    trainer = {"name": "trainer", "image": "python", "command": ["python3"]}
    pods = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "example"},
        "spec": {**pods, "template": {"spec": {"containers": [trainer]}}},
    }
    (outcome,) = inject(Survey([root_of(job)]), defaults.request)
    if outcome.reason is Reason.INVALID:
        raise ConfigError(f"these defaults would gate nothing: {outcome.line}")
