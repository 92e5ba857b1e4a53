"""The injector's whole use of the Kubernetes API: it reads Services, and creates its own.

A workload has no UID at admission, so it cannot own a Service, and one for each would pile up.
Instead, a namespace's workloads share a fixed few.
"""

import re
import ssl
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from sidecar.errors import ConfigError
from sidecar.manifests.add import SERVICE_LABEL
from sidecar.manifests.read.call import SIDECAR
from sidecar.roster import DEFAULT_PORT
from sidecar.text import plain
from sidecar.webhook.verdict import Manifest

# No dash, since `inject` and the chart name their Services `muster-<workload>`.
SHARED = ["muster", *(f"muster{number}" for number in range(1, 17))]
MOST_LISTED = 500

_SMALL_GROUP = 16
_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


class ApiError(Exception):
    """A Service could not be read or made."""


def shared_name(size: int, workload: str) -> str:
    """Large groups are spread out, since some DNS servers know only 1,000 pods of a Service."""
    if size <= _SMALL_GROUP:
        return SHARED[0]
    return SHARED[1 + zlib.crc32(workload.encode()) % (len(SHARED) - 1)]


def shared_service(name: str) -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/managed-by": "muster-injector"}},
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {SERVICE_LABEL: name},
            "ports": [{"name": SIDECAR, "port": DEFAULT_PORT}],
        },
    }


class Api:
    def __init__(self, url: str, account: Path) -> None:
        self._token = account / "token"
        try:
            self._token.read_text()
            trust = ssl.create_default_context(cafile=account / "ca.crt")
            self._client = httpx.Client(base_url=url, verify=trust, trust_env=False)
        except (OSError, UnicodeError) as error:
            raise ConfigError(
                f"--service-account: cannot read token and ca.crt in {account} ({error}); "
                "mount the pod's service-account token"
            ) from None
        except httpx.InvalidURL as error:
            raise ConfigError(f"--api-server: {error}; give https://HOST:PORT") from None

    def ask(self, method: str, path: str, deadline: float, **more: Any) -> httpx.Response:
        try:
            # Read each time, since the kubelet replaces it before it expires.
            headers = {"authorization": f"Bearer {self._token.read_text().strip()}"}
            patience = max(deadline - time.monotonic(), 0.001)
            return self._client.request(method, path, headers=headers, timeout=patience, **more)
        except (httpx.HTTPError, OSError) as error:
            raise ApiError(f"the API server did not answer ({type(error).__name__})") from None


@dataclass(frozen=True)
class Services:
    """Those of one namespace, for one review."""

    api: Api
    namespace: str
    is_dry_run: bool
    deadline: float

    def get(self, name: str) -> Manifest | None:
        if not _NAME.fullmatch(name):
            return None
        reply = self._ask("GET", f"/{name}")
        return None if reply.status_code == 404 else _body(reply, f"read the Service {name!r}")

    def all(self) -> list[Manifest]:
        found = _body(self._ask("GET", params={"limit": MOST_LISTED}), "list Services")
        if found.get("metadata", {}).get("continue"):
            raise ApiError(f"the namespace has over {MOST_LISTED} Services, which is the limit")
        return [{"apiVersion": "v1", "kind": "Service", **each} for each in found["items"]]

    def create(self, name: str) -> None:
        """One of the shared ones. A POST cannot overwrite."""
        wanted = shared_service(name)
        reply = self._ask("POST", json=wanted, params={"dryRun": "All"} if self.is_dry_run else {})
        if reply.status_code != 409:
            _body(reply, f"create the Service {name!r}")
        # Most likely the other replica was first.
        elif (self.get(name) or {}).get("spec", {}).get("selector") != wanted["spec"]["selector"]:
            raise ApiError(f"another Service took the name {name!r}")

    def _ask(self, method: str, path: str = "", **more: Any) -> httpx.Response:
        if not _NAME.fullmatch(self.namespace):
            raise ApiError(f"{plain(self.namespace, 80)!r} is not a namespace")
        path = f"/api/v1/namespaces/{self.namespace}/services{path}"
        return self.api.ask(method, path, self.deadline, **more)


def _body(reply: httpx.Response, action: str) -> Manifest:
    try:
        body = reply.json()
    except ValueError:
        body = None
    if reply.is_success and isinstance(body, dict):
        return body
    said = body.get("message") if isinstance(body, dict) else None
    raise ApiError(f"could not {action}: {plain(str(said or f'HTTP {reply.status_code}'), 300)}")
