"""One AdmissionReview in, one out. Whatever goes wrong, the object is allowed."""

import base64
import json
import logging
import time
from dataclasses import dataclass, field
from threading import Semaphore
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from sidecar.errors import ConfigError
from sidecar.manifests.choices import AUDIT, SWITCH
from sidecar.manifests.field import Manifest, root_of
from sidecar.text import plain
from sidecar.webhook.api import Api, ApiError
from sidecar.webhook.cluster import Cluster
from sidecar.webhook.gating import Defaults
from sidecar.webhook.operations import create, update
from sidecar.webhook.verdict import Metrics, Verdict

# Past 4,096 characters in all, the API server cuts each warning short.
_MOST_WARNINGS, _LONGEST_WARNING = 8, 500
# Reviews that compute at the same time. More would only slow each other and the server's loop,
# and fewer would let one large object hold up the rest.
_TURNS = 2
_LATE = "the injector ran out of time"

log = logging.getLogger("muster")


class AdmissionRequest(BaseModel):
    uid: str = Field(max_length=256)
    operation: str
    namespace: str = ""
    sub_resource: str = Field("", alias="subResource")
    is_dry_run: bool = Field(False, alias="dryRun")
    manifest: Manifest | None = Field(None, alias="object")
    stored: Manifest | None = Field(None, alias="oldObject")


class AdmissionReview(BaseModel):
    kind: Literal["AdmissionReview"]
    request: AdmissionRequest


class Terms(NamedTuple):
    """What a review's URL says, and when it came."""

    is_audit: bool
    arrival: float
    deadline: float  # after this the object is admitted as it is


@dataclass(frozen=True)
class Reviewer:
    defaults: Defaults
    api: Api
    metrics: Metrics = field(default_factory=Metrics)
    _turns: Semaphore = field(default_factory=lambda: Semaphore(_TURNS))

    def answer(self, request: AdmissionRequest, terms: Terms) -> dict[str, Any]:
        with self._turns:
            verdict = self._verdict(request, terms)
            if not request.is_dry_run:
                self.metrics.count(verdict)
                # A controller drops the warnings that it is sent, so they are logged too.
                for warning in _warnings(verdict):
                    log.info("%s: %s", plain(request.namespace, 63), warning)
            return _reply(request, verdict)

    def _verdict(self, request: AdmissionRequest, terms: Terms) -> Verdict:
        try:
            # A review that has waited too long gets no work, so the queue clears after a burst.
            if time.monotonic() < terms.deadline:
                verdict = self._judge(request, terms)
                if time.monotonic() < terms.deadline:
                    return verdict
            reason, problem = "late", _LATE
        except ApiError as error:
            reason, problem = "api", str(error)
        except ConfigError as error:
            reason, problem = "unreadable", str(error)
        except Exception as error:
            log.exception("a review failed")
            reason, problem = "bug", f"the injector failed ({type(error).__name__}); see its log"
        self.metrics.failed.labels(reason).inc()
        return _given_up(request, problem)

    def _judge(self, request: AdmissionRequest, terms: Terms) -> Verdict:
        manifest, stored = request.manifest or {}, request.stored
        if request.sub_resource or request.operation not in ("CREATE", "UPDATE"):
            return Verdict(manifest)
        for each in (manifest, stored or manifest):
            if not all(isinstance(each.get(key), dict) for key in ("metadata", "spec")):
                raise ConfigError("the object has no metadata or no spec")
        cluster = Cluster(
            self.api,
            request.namespace,
            request.is_dry_run,
            _is_audit(manifest, terms),
            terms.arrival,
            terms.deadline - 0.15,  # so that there is time to say that the API server was slow
            self._turns,
        )
        if stored:
            return update(manifest, stored, self.defaults, cluster)
        return create(manifest, self.defaults, cluster)


def too_late(request: AdmissionRequest) -> dict[str, Any]:
    return _reply(request, _given_up(request, _LATE))


def _given_up(request: AdmissionRequest, problem: str) -> Verdict:
    return Verdict(request.manifest or {}, warnings=[f"{problem} (left as it is)"])


def _reply(request: AdmissionRequest, verdict: Verdict) -> dict[str, Any]:
    response: dict[str, Any] = {"uid": request.uid, "allowed": True}
    if verdict.warnings:
        response["warnings"] = [f"muster: {each}" for each in _warnings(verdict)]
    # The patch is applied to the very object that was sent, so it may replace whole fields.
    sent, made = request.manifest or {}, verdict.manifest
    changed = [key for key in ("metadata", "spec") if made.get(key) != sent.get(key)]
    if patch := [{"op": "replace", "path": f"/{key}", "value": made[key]} for key in changed]:
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        response |= {"patchType": "JSONPatch", "patch": encoded}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def _warnings(verdict: Verdict) -> list[str]:
    distinct = list(dict.fromkeys(verdict.warnings))[:_MOST_WARNINGS]
    return [plain(each, _LONGEST_WARNING) for each in distinct]


def _is_audit(manifest: Manifest, terms: Terms) -> bool:
    """The workload's own label beats its namespace's."""
    label = root_of(manifest)["metadata"]["labels"][SWITCH].text()
    return label == AUDIT or (terms.is_audit and label != "true")
