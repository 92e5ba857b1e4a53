"""The routes. Each finds its sidecar in the request's state, so one app can serve many."""

from functools import cache

from fastapi import FastAPI, Request, Response
from pydantic_core import to_json

from sidecar import __version__
from sidecar.api import bodies
from sidecar.api.query import Query
from sidecar.core.exchange import Question
from sidecar.runtime import launch
from sidecar.runtime.sidecar import Sidecar

_JSON = "application/json"
_LONGEST_WATCH = 600

app = FastAPI(
    title="Muster",
    summary="A start barrier for multi-pod jobs that says who is missing and why",
    version=__version__,
    # We serve our own schema, because FastAPI's documentation pages load outside scripts.
    openapi_url=None,
    redirect_slashes=False,
    # A trainer's OTEL_ variables must not make the sidecar call out.
    telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
)


def _sidecar(request: Request) -> Sidecar:
    sidecar: Sidecar = request.scope["state"]["sidecar"]
    return sidecar


async def ready(request: Request) -> Response:
    """200 once this pod is released, else 503."""
    sidecar, query = _sidecar(request), Query(request)
    participant, live, wait = sidecar.participant, query.flag("live"), query.wait()
    deadline = sidecar.now() + wait
    if wait and not participant.released:
        sidecar.check_lock()
    while not (is_ready := participant.whole if live else participant.released):
        left = deadline - sidecar.now()
        if left < 0.002 or participant.leaving or sidecar.held_requests.full:
            break
        if not await sidecar.held_requests.hold(request.scope["state"]["connection"], left):
            break
    body = to_json(bodies.ready(sidecar, is_ready))
    return Response(body, 200 if is_ready else 503, media_type=_JSON)


async def report(request: Request) -> Response:
    """Between sidecars: this pod's report, once it differs from the version in `since`."""
    query = Query(request)
    question = Question(
        query.rank(),
        query.text("incarnation"),
        query.text("since"),
        query.text("launch"),
        min(query.wait(), _LONGEST_WATCH),
    )
    sidecar = _sidecar(request)
    answer = await sidecar.answer(question, request.scope["state"]["connection"])
    return Response(sidecar.encoder.answer(answer), media_type=_JSON)


async def rank_table(request: Request) -> Response:
    """Between sidecars: every rank, as this pod has seen it."""
    return Response(_sidecar(request).encoder.rank_table(), media_type=_JSON)


async def peers(request: Request) -> Response:
    """Every rank of the group, and why it is not ready."""
    sidecar, query, callers = _sidecar(request), Query(request), request.state.connections
    problems_only, wait = query.flag("problems"), query.wait()
    callers.answer_before_closing()
    if wait and query.text("phase") == sidecar.participant.phase:
        await sidecar.held_requests.hold(request.state.connection, wait)
    async with callers.turn():
        seen = await sidecar.peer_list.take()
    body = bodies.peers(
        sidecar.participant, seen, sidecar.settings.roster, sidecar.now(), problems_only
    )
    return Response(to_json(body), media_type=_JSON)


async def env(request: Request) -> Response:
    """The launch environment, once this pod is released."""
    sidecar = _sidecar(request)
    as_json = Query(request).choice("format", "shell", "json") == "json"
    values = launch.environment(sidecar.participant)
    if as_json:
        body = to_json(values or bodies.ready(sidecar, False))
        return Response(body, 200 if values else 503, media_type=_JSON)
    if values:
        return Response(launch.shell_lines(values), media_type="text/plain")
    return Response(
        launch.shell_refusal(sidecar.view.snapshot(sidecar.now()).summary),
        503,
        media_type="text/plain",
    )


async def healthz(request: Request) -> Response:
    """200 for as long as the process runs."""
    return Response(b"ok\n", media_type="text/plain")


async def metrics(request: Request) -> Response:
    """Prometheus text. A scrape never probes."""
    from sidecar.api.metrics import CONTENT_TYPE, render

    async with request.state.connections.turn():
        return Response(render(_sidecar(request)), media_type=CONTENT_TYPE)


async def page(request: Request) -> Response:
    """The status page."""
    from sidecar.api.page import HEADERS, HTML

    return Response(HTML, headers=HEADERS, media_type="text/html")


for _path, _endpoint in {
    "/ready": ready,
    "/v1/report": report,
    "/healthz": healthz,
    "/env": env,
    "/peers": peers,
    "/metrics": metrics,
    "/v1/roll": rank_table,
    "/": page,
}.items():
    app.add_api_route(_path, _endpoint, response_class=Response)


@app.get("/openapi.json", include_in_schema=False)
async def openapi() -> Response:
    return Response(_schema(), media_type=_JSON)


@cache
def _schema() -> bytes:
    """Built on demand: describing the bodies would cost every start 15 ms."""
    from sidecar.api.schema import describe

    return to_json(describe(app))
