"""The injector's routes. Any reply but 200 makes the API server admit the object as it is."""

import asyncio
import hmac
import logging
import re
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from sidecar.text import plain
from sidecar.webhook.api import Api, ApiCall, ApiError
from sidecar.webhook.review import AdmissionReview, Reviewer, Terms, too_late

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
# Seconds between reads, so that strangers cannot make the injector flood the API server.
_PAUSE = 0.5
# An update holds two objects, and etcd stores none over 1.5 MiB.
MAX_BODY = 3 << 20
_MOST_BYTES_AT_ONCE = 8 * MAX_BODY
_DEFAULT_PATIENCE = 10
_TIME_TO_REPLY = 0.15


class Callers:
    """Tells the API server from any other caller.

    The API server shows no credential to a webhook unless its own flags are changed. So the chart
    ends each webhook's path with a random word, which only a reader of the configuration can know.
    The injector reads the paths from there too, so an upgrade may change them at any moment.
    """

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


def make_app(reviewer: Reviewer, callers: Callers | None) -> FastAPI:
    """Without `callers`, anyone is served."""
    app = FastAPI(title="Muster injector", openapi_url=None)
    metrics = reviewer.metrics
    # Off the loop, so that one large object holds up neither the probes nor the other reviews.
    # There are many threads because most of them wait, for the API server or for their turn.
    workers = ThreadPoolExecutor(256)
    bodies: dict[int, bytearray] = {}

    def refuse(status: int, reason: str, problem: str) -> HTTPException:
        metrics.failed.labels(reason).inc()
        return HTTPException(status, problem, {"connection": "close"})

    async def check_caller(path: str, deadline: float) -> None:
        try:
            if not callers or await callers.is_api_server(path, deadline):
                return
        except ApiError as error:
            logging.getLogger("muster").warning("refused a caller: %s", error)
        raise refuse(403, "stranger", "only the API server is served")

    async def read(request: Request, body: bytearray, patience: float) -> AdmissionReview:
        too_large = f"the body is over {MAX_BODY >> 20} MiB; use `muster inject` on this workload"
        if int(request.headers.get("content-length", 0)) > MAX_BODY:
            raise refuse(413, "too_large", too_large)
        try:
            async with asyncio.timeout(patience):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > MAX_BODY:
                        raise refuse(413, "too_large", too_large)
                    if sum(map(len, bodies.values())) > _MOST_BYTES_AT_ONCE:
                        raise refuse(503, "late", "too many reviews at once; add replicas")
            return AdmissionReview.model_validate_json(body)
        except (TimeoutError, ClientDisconnect):
            raise refuse(408, "late", "the body did not arrive in time") from None
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            problem = plain(": ".join([*map(str, first["loc"]), first["msg"]]))
            raise refuse(400, "unreadable", f"not an AdmissionReview: {problem}") from None

    # The chart sends what has the label `audit` to a path of its own, so no namespace is read.
    @app.post("/audit")
    @app.post("/audit/{secret}")
    @app.post("/inject")
    @app.post("/inject/{secret}")
    async def inject(request: Request) -> Response:
        # The API server says how long it will wait.
        stated = re.fullmatch(r"([1-9]|[12][0-9]|30)s", request.query_params.get("timeout", ""))
        patience = int(stated[1]) if stated else _DEFAULT_PATIENCE
        now, path = time.monotonic(), request.scope["path"]
        terms = Terms(path.startswith("/audit"), now, now + patience - _TIME_TO_REPLY)
        await check_caller(path, terms.deadline)
        body = bodies[id(request)] = bytearray()
        try:
            with metrics.seconds.time():
                review = await read(request, body, patience)
                work = asyncio.wrap_future(workers.submit(reviewer.answer, review.request, terms))
                await asyncio.wait([work], timeout=terms.deadline - time.monotonic())
                # A thread cannot be stopped. It finishes unheard, and counts itself as late.
                return JSONResponse(work.result() if work.done() else too_late(review.request))
        finally:
            del bodies[id(request)]

    @app.get("/healthz")
    async def healthz() -> dict[str, bool]:
        return {"ok": True}

    @app.get("/metrics")
    async def read_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
