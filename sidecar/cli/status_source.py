"""Fetching `/peers` from a sidecar, directly or below a path such as `kubectl proxy` gives it."""

import re

from sidecar import __version__, wait_client
from sidecar.errors import ConfigError
from sidecar.text import plain

_PATIENCE = 10.0
_URL = re.compile(r"((?:http://)?[^/]*)((?:/[\w.~%:@-]+)*)/?", re.ASCII)
_THROUGH_PROXY = "http://localhost:8001/api/v1/namespaces/NAMESPACE/pods/POD:7411/proxy"


class NoAnswer(Exception):
    """The line to show instead of the group."""


def fetch(url: str, stacks: bool = False) -> wait_client.Json:
    found = _URL.fullmatch(url)
    origin, path = found.groups() if found else ("", "")
    path = path.removesuffix("/peers")
    query, patience = ("?stacks=true", 6 * _PATIENCE) if stacks else ("", _PATIENCE)
    try:
        status, fields = wait_client.get(origin, f"{path}/peers{query}", patience)
    except ValueError:
        raise ConfigError(
            f"--url: {url[:80]!r} is not a sidecar's address; "
            f"give one like {wait_client.DEFAULT_URL} or {_THROUGH_PROXY}"
        ) from None
    except TimeoutError:
        raise NoAnswer(
            f"muster: the sidecar at {url} is silent: no answer in {patience:g}s "
            "(is its pod frozen, or short of CPU?)"
        ) from None
    except OSError as error:
        why = error.strerror.lower() if error.strerror else str(error)
        running = "are `kubectl proxy` and the pod" if path else "is `muster serve`"
        raise _absent(url, why, f"{running} running? --url names another") from None
    if status == 429:
        raise NoAnswer(f"muster: the sidecar at {url} is busy (HTTP 429); try again")
    if fields.get("kind") == "Status":
        why = f"Kubernetes answers HTTP {status}: {fields.get('message')}"
        raise _absent(url, why, f"is the address like {_THROUGH_PROXY}?")
    if status != 200 or "peers" not in fields:
        raise stranger(url)
    if fields.get("version") != __version__:
        raise NoAnswer(
            f"muster: the sidecar at {url} is of another release than this one, {__version__}; "
            "use `kubectl exec POD --container muster -- muster status`"
        )
    return fields


def stranger(url: str) -> NoAnswer:
    return _absent(url, "what answers is not Muster", "--url names another")


def _absent(url: str, why: str, hint: str) -> NoAnswer:
    return NoAnswer(f"muster: no sidecar at {url}: {plain(why, 340)} ({hint})")
