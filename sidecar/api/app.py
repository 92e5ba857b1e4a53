"""The routes. Each finds its sidecar in the request's state, so one app can serve many."""

from functools import cache
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from pydantic_core import to_json

from sidecar import __version__
from sidecar.api import bodies
from sidecar.core.exchange import Question
from sidecar.runtime import launch
from sidecar.runtime.sidecar import Sidecar

_JSON = "application/json"
_LONGEST_WAIT, _LONGEST_WATCH = 3600, 600
_LAST_LOOK = 1.5

Wait = Annotated[
    float,
    Query(ge=0, description="Hold the request until there is news, for up to this many seconds."),
]


def _sidecar(request: Request) -> Sidecar:
    sidecar: Sidecar = request.scope["state"]["sidecar"]
    return sidecar


def _caller(request: Request) -> str:
    return request.client.host if request.client else ""


async def _hold(request: Request, deadline: float) -> bool:
    """Wait for this pod to change. Returns False if the request must be answered now."""
    sidecar = _sidecar(request)
    held, left = sidecar.held_requests, deadline - sidecar.now()
    if left < 0.002 or held.full:
        return False
    return await held.hold(request.scope["state"]["connection"], left)


async def ready(request: Request, wait: Wait = 0, live: bool = False) -> Response:
    """200 once this pod is released, else 503. With `live`, whether the group is whole now."""
    sidecar = _sidecar(request)
    participant, deadline = sidecar.participant, sidecar.now() + min(wait, _LONGEST_WAIT)
    if wait and not participant.released:
        sidecar.check_lock()
    while not (is_ready := participant.whole if live else participant.released):
        if participant.leaving or not await _hold(request, deadline):
            break
    body = to_json(bodies.ready(sidecar, is_ready))
    return Response(body, 200 if is_ready else 503, media_type=_JSON)


async def report(
    request: Request,
    wait: Wait = 0,
    rank: Annotated[int | None, Query(ge=0)] = None,
    incarnation: str = "",
    since: str = "",
    launch: str = "",
) -> Response:
    """Between sidecars: this pod's report, once it differs from the version in `since`."""
    question = Question(rank, incarnation[:64], since[:64], launch[:64], min(wait, _LONGEST_WATCH))
    sidecar = _sidecar(request)
    answer = await sidecar.peers.answer(question, request.scope["state"]["connection"])
    return Response(sidecar.encoder.answer(answer), media_type=_JSON)


async def events(request: Request) -> Response:
    """For the kubelet's liveness probe: 300 with the text of an Event, or else 200."""
    sidecar, text = _sidecar(request), ""
    # Someone who looks through the API server may share the kubelet's address.
    if request.headers.get("user-agent", "").startswith("kube-probe/"):
        request.state.connections.answer_before_closing()
        waited = sidecar.participant.state.waited(sidecar.now()) if sidecar.holds_a_waiter else 0.0
        text = await sidecar.kubelet.answer(_caller(request), request.state.connection, waited)
    return PlainTextResponse(text, 300 if text else 200)


async def healthz() -> Response:
    """200 for as long as the process runs."""
    return PlainTextResponse("ok\n")


async def env(request: Request, format: Literal["shell", "json"] = "shell") -> Response:
    """The launch environment, once this pod is released: lines to eval, or an object."""
    sidecar = _sidecar(request)
    values = launch.environment(sidecar.participant)
    if format == "json":
        body = to_json(values or bodies.ready(sidecar, False))
        return Response(body, 200 if values else 503, media_type=_JSON)
    if values:
        return PlainTextResponse(launch.shell_lines(values))
    summary = sidecar.view.snapshot(sidecar.now()).summary
    return PlainTextResponse(launch.shell_refusal(summary), 503)


async def peers(
    request: Request, problems: bool = False, stacks: bool = False, wait: Wait = 0, phase: str = ""
) -> Response:
    """Every rank of the group, or with `problems` only those that are not ready.

    `stacks` asks every rank where it is. `wait` applies only while this pod's phase is `phase`.
    """
    sidecar, callers = _sidecar(request), request.state.connections
    pod, deadline = sidecar.participant, sidecar.now() + min(wait, _LONGEST_WAIT)
    callers.answer_before_closing()
    while phase == pod.phase and await _hold(request, deadline):
        pass
    # A page asks again at once, and the sidecar stays to tell it how this pod has ended.
    page, shown = ("page", _caller(request)), None
    if wait:
        sidecar.visitors.expect(page, _LAST_LOOK, lambda: pod.phase is not shown)
    found = await sidecar.peer_list.stacks() if stacks else None
    async with callers.turn():
        seen = await sidecar.peer_list.take()
    shown = seen.pod.phase
    body = bodies.peers(seen, sidecar.settings.roster, problems, found)
    return Response(to_json(body), media_type=_JSON)


async def metrics(request: Request) -> Response:
    """Prometheus text. A scrape never probes."""
    from sidecar.api.metrics import CONTENT_TYPE, render

    sidecar = _sidecar(request)
    request.state.connections.answer_before_closing()
    async with request.state.connections.turn():
        if "x-prometheus-scrape-timeout-seconds" in request.headers:
            sidecar.scraped_by(_caller(request))
        return Response(render(sidecar), media_type=CONTENT_TYPE)


async def rank_table(request: Request) -> Response:
    """Between sidecars: every rank, as this pod has seen it."""
    return Response(_sidecar(request).encoder.rank_table(), media_type=_JSON)


async def rank_stacks(request: Request) -> Response:
    """Between sidecars: where every rank is now."""
    return Response(to_json(await _sidecar(request).peer_list.stacks()), media_type=_JSON)


async def page() -> Response:
    """The status page."""
    from sidecar.api.page import HEADERS, HTML

    return HTMLResponse(HTML, headers=HEADERS)


@cache
def app() -> FastAPI:
    """It is built at the first request that needs it, because that would slow every start."""
    built = FastAPI(
        title="Muster",
        summary="A start barrier for multi-pod jobs that says who is missing and why",
        version=__version__,
        docs_url=None,  # These two pages load outside scripts.
        redoc_url=None,
        redirect_slashes=False,
        # A trainer's OTEL_ variables must not make the sidecar call out.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    get, shut = built.get, {"model": bodies.Ready}
    text = {"content": {"text/plain": {"schema": {"type": "string"}}}}
    busy: dict[int | str, dict[str, Any]] = {429: {"description": "Too many requests are queued"}}
    get("/ready", response_model=bodies.Ready, responses={503: shut})(ready)
    get("/env", response_model=dict[str, str], responses={200: text, 503: text | shut})(env)
    get("/peers", response_model=bodies.Peers, responses=busy)(peers)
    get("/metrics", response_class=PlainTextResponse, responses=busy)(metrics)
    get("/healthz", response_class=PlainTextResponse)(healthz)
    get("/", response_class=HTMLResponse)(page)
    get("/v1/events", response_class=PlainTextResponse, responses={300: text})(events)
    get("/v1/report")(report)
    get("/v1/ranks")(rank_table)
    get("/v1/stacks")(rank_stacks)
    return built
