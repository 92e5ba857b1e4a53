"""Tells the API server from any other caller.

The API server shows no credential to a webhook unless its own flags are changed. So the chart ends
each webhook's path with a random word, which only a reader of the webhook configuration can know.
The injector reads the paths from there too, so an upgrade may change them at any moment.
"""

import asyncio
import hmac
import time
from urllib.parse import quote

from sidecar.webhook.api import Api, ApiCall

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
# Seconds between reads, so that strangers cannot make the injector flood the API server.
_PAUSE = 0.5


class Callers:
    def __init__(self, api: Api, configuration: str) -> None:
        self._api, self._paths = api, list[bytes]()
        path = f"{_CONFIGURATIONS}/{quote(configuration, safe='')}"
        self._call = ApiCall("read the webhook configuration", path)
        self._next_read = 0.0

    async def is_api_server(self, path: str, deadline: float) -> bool:
        """Raises ApiError if the path is new and the configuration cannot be read."""
        if not self._knows(path):
            arrival = time.monotonic()
            if self._next_read < arrival:  # otherwise this caller shares the read that is planned
                self._next_read = max(arrival, self._next_read + _PAUSE)
            await asyncio.sleep(self._next_read - arrival)
            found = await asyncio.wrap_future(self._api.start(self._call, arrival, deadline)) or {}
            services = (each["clientConfig"].get("service") for each in found.get("webhooks", []))
            self._paths = [each.get("path", "").encode() for each in services if each]
        return self._knows(path)

    def _knows(self, path: str) -> bool:
        return any(hmac.compare_digest(path.encode(), each) for each in self._paths)
