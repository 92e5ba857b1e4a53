"""The OpenAPI schema: FastAPI's, with the parameters and bodies that the routes handle by hand."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from sidecar.api.bodies import Peers, Ready, Refusal
from sidecar.api.query import LONGEST_WAIT
from sidecar.messages.status import RankTable
from sidecar.messages.wire import Answer

Schema = dict[str, Any]

_TEXT = {"text/plain": {"schema": {"type": "string"}}}
_FLAG = {"type": "boolean", "default": False}
_WAIT = (
    f"Hold the request until there is news, for this many seconds (at most {LONGEST_WAIT}).",
    {"type": "number", "minimum": 0, "default": 0},
)
_PARAMETERS: dict[str, dict[str, tuple[str, Schema]]] = {
    "/ready": {"wait": _WAIT, "live": ("Ask instead whether the group is whole now.", _FLAG)},
    "/peers": {
        "problems": ("List only the ranks that are not ready.", _FLAG),
        "wait": _WAIT,
        "phase": ("`wait` applies only while this is the pod's phase.", {"type": "string"}),
    },
    "/env": {
        "format": ("Lines to eval, or an object.", {"type": "string", "enum": ["shell", "json"]})
    },
    "/v1/report": {
        "rank": (
            "The caller's rank: a hint to look at it.",
            {"type": "integer", "minimum": 0, "maximum": 999_999_999},
        ),
        "incarnation": ("The caller's incarnation.", {"type": "string"}),
        "since": ("The version of the report that the caller has.", {"type": "string"}),
        "launch": ("The digest of the launch that the caller has.", {"type": "string"}),
        "wait": _WAIT,
    },
}


def describe(app: FastAPI) -> Schema:
    schema = get_openapi(
        title=app.title, summary=app.summary, version=app.version, routes=app.routes
    )
    bodies, definitions = TypeAdapter.json_schemas(
        [
            (body, "validation", TypeAdapter(body))
            for body in (Ready, Peers, Refusal, Answer, RankTable)
        ],
        ref_template="#/components/schemas/{model}",
    )
    json = {body: {"application/json": {"schema": ref}} for (body, _), ref in bodies.items()}
    variables = {"type": "object", "additionalProperties": {"type": "string"}}
    responses: dict[str, dict[int, tuple[str, Schema]]] = {
        "/ready": {200: ("Released", json[Ready]), 503: ("Not yet", json[Ready])},
        "/peers": {200: ("The group", json[Peers])},
        "/env": {
            200: ("Released", _TEXT | {"application/json": {"schema": variables}}),
            503: ("Not yet", _TEXT | json[Ready]),
        },
        "/v1/report": {200: ("The report", json[Answer])},
        "/v1/roll": {200: ("Every rank", json[RankTable])},
        "/": {200: ("The page", {"text/html": {"schema": {"type": "string"}}})},
    }
    for path, item in schema["paths"].items():
        answers = responses.get(path, {200: ("Plain text", _TEXT)})
        if parameters := _PARAMETERS.get(path):
            answers |= {422: ("A bad parameter", json[Refusal])}
            item["get"]["parameters"] = [
                {"name": name, "in": "query", "description": text, "schema": kind}
                for name, (text, kind) in parameters.items()
            ]
        if path in ("/peers", "/metrics"):
            answers |= {429: ("Too many are queued", json[Refusal])}
        item["get"]["responses"] = {
            str(status): {"description": text, "content": content}
            for status, (text, content) in answers.items()
        }
    return schema | {"components": {"schemas": definitions["$defs"]}}
