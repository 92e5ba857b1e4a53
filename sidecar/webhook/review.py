"""One AdmissionReview in, one out. Whatever goes wrong, the object is allowed."""

import base64
import json
import logging
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field

from sidecar.errors import ConfigError
from sidecar.text import plain
from sidecar.webhook import json_patch
from sidecar.webhook.creating import create
from sidecar.webhook.gating import Defaults
from sidecar.webhook.metrics import Metrics
from sidecar.webhook.services import Api, ApiError, Services
from sidecar.webhook.updating import update
from sidecar.webhook.verdict import Manifest, Verdict

# Past 4,096 characters in all, the API server cuts each warning short.
_MOST_WARNINGS, _LONGEST_WARNING = 8, 500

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


@dataclass(frozen=True)
class Reviewer:
    defaults: Defaults
    api: Api
    metrics: Metrics = field(default_factory=Metrics)

    def answer(self, request: AdmissionRequest, deadline: float) -> dict[str, Any]:
        """After `deadline` the API server has gone on without us."""
        verdict = self._verdict(request, deadline)
        warnings = [plain(each, _LONGEST_WARNING) for each in dict.fromkeys(verdict.warnings)]
        response: dict[str, Any] = {"uid": request.uid, "allowed": True}
        if warnings:
            response["warnings"] = [f"muster: {each}" for each in warnings[:_MOST_WARNINGS]]
        if patch := list(json_patch.operations(request.manifest or {}, verdict.manifest)):
            encoded = base64.b64encode(json.dumps(patch).encode()).decode()
            response |= {"patchType": "JSONPatch", "patch": encoded}
        if not request.is_dry_run:
            for result in verdict.results:
                self.metrics.judged(result)
            # A controller drops the warnings that it is sent, so they are here too.
            for warning in warnings[:_MOST_WARNINGS]:
                log.info("%s: %s", plain(request.namespace, 63), warning)
        return {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": response,
        }

    def _verdict(self, request: AdmissionRequest, deadline: float) -> Verdict:
        try:
            # After a burst, those that waited too long cost nothing, so the queue clears.
            if time.monotonic() < deadline:
                verdict = self._judge(request, deadline)
                if time.monotonic() < deadline:
                    return verdict
            reason, problem = "late", "the injector ran out of time"
        except ApiError as error:
            reason, problem = "api", str(error)
        except ConfigError as error:
            reason, problem = "unreadable", str(error)
        except Exception as error:
            log.exception("a review failed")
            reason, problem = "bug", f"the injector failed ({type(error).__name__}); see its log"
        self.metrics.failed(reason)
        return Verdict(request.manifest or {}, warnings=[f"{problem} (left as it is)"])

    def _judge(self, request: AdmissionRequest, deadline: float) -> Verdict:
        manifest, stored = request.manifest or {}, request.stored
        if request.sub_resource or request.operation not in ("CREATE", "UPDATE"):
            return Verdict(manifest)
        for each in (manifest, stored or manifest):
            if not all(isinstance(each.get(key), dict) for key in ("metadata", "spec")):
                raise ConfigError("the object has no metadata or no spec")
        # Sooner, so that there is time to say that the API server was slow.
        services = Services(self.api, request.namespace, request.is_dry_run, deadline - 0.3)
        if stored:
            return update(manifest, stored, self.defaults, services)
        return create(manifest, self.defaults, services)
