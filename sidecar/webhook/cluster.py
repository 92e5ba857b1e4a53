"""All that one review reads from the cluster or creates in it. The chart's ClusterRole matches."""

import re
import time
import zlib
from collections.abc import Collection
from concurrent.futures import wait
from dataclasses import dataclass
from threading import Semaphore

from sidecar.manifests.checks.names import service_for
from sidecar.manifests.field import Manifest
from sidecar.manifests.read.pod import SERVICE_LABEL
from sidecar.text import plain
from sidecar.webhook.api import LONGEST_REUSE, Answer, Api, ApiCall, ApiError

MOST_LISTED = 500

# The kinds that can refuse a gated pod, or keep its sidecar from the others.
_POLICIES = ("LimitRange", "ResourceQuota", "NetworkPolicy")
_COLLECTIONS = {
    "Service": ("v1", "services"),
    "LimitRange": ("v1", "limitranges"),
    "ResourceQuota": ("v1", "resourcequotas"),
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies"),
}
_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
# A workload has no UID at admission, so it cannot own a Service, and one for each would pile up.
# So a namespace's workloads share these. No dash, since `inject` and the chart name their
# Services `muster-<workload>`.
SHARED = ["muster", *(f"muster{number}" for number in range(1, 17))]

_SMALL_GROUP = 16


@dataclass(frozen=True)
class Cluster:
    api: Api
    namespace: str  # empty for an object that has none
    is_dry_run: bool
    is_audit: bool
    arrival: float
    deadline: float
    # A review holds one of these while it computes, and gives it up while it waits for an answer.
    turns: Semaphore

    def surroundings(
        self, api: tuple[str, str], services: Collection[str] | None
    ) -> list[Manifest]:
        """What bears on a workload of that API group and kind, all read at the same time.

        That is its CustomResourceDefinition, the namespace's policies, and the Services with
        those names, or all of them for None. Other reviews share the objects, so edit none.
        """
        answers = [("", self._definition(*api))] if "." in api[0] else []
        if self.namespace:
            answers += [(kind, self._list(kind)) for kind in _POLICIES]
        if self.namespace and services is None:
            answers.append(("Service", self._list("Service")))
        elif self.namespace and services:
            names = filter(_NAME.fullmatch, services)
            answers += [("", self._service(name, self.arrival)) for name in names]
        self._wait([answer for _, answer in answers])
        found = []
        for kind, answer in answers:
            if body := answer.result():
                found += _items(kind, body) if kind else [body]
        return found

    def has_service(self, name: str) -> bool:
        return self._result(self._service(name, self.arrival)) is not None

    def create_service(self, name: str) -> None:
        """One of the shared ones. A POST cannot overwrite."""
        if self.is_audit:
            return
        wanted = shared_service(name)
        path = self._path("Service") + "?dryRun=All" * self.is_dry_run
        call = ApiCall(f"create the Service {name!r}", path)
        if self._result(self.api.start(call, self.arrival, self.deadline, wanted)) is None:
            # Most likely another review was first.
            other = self._result(self._service(name, time.monotonic())) or {}
            if other.get("spec", {}).get("selector") != wanted["spec"]["selector"]:
                raise ApiError(f"another Service took the name {name!r}")

    def _definition(self, group: str, kind: str) -> Answer:
        """A definition is large and seldom changes, so an older answer will do."""
        name = f"{kind.lower()}s.{group}"
        call = ApiCall(f"read the definition of {name}", f"{_DEFINITIONS}/{name}")
        return self.api.start(call, self.arrival - LONGEST_REUSE, self.deadline)

    def _list(self, kind: str) -> Answer:
        call = ApiCall(f"list {_COLLECTIONS[kind][1]}", f"{self._path(kind)}?limit={MOST_LISTED}")
        return self.api.start(call, self.arrival, self.deadline)

    def _service(self, name: str, since: float) -> Answer:
        call = ApiCall(f"read the Service {name!r}", f"{self._path('Service')}/{name}")
        return self.api.start(call, since, self.deadline)

    def _path(self, kind: str) -> str:
        if not _NAME.fullmatch(self.namespace):
            raise ApiError(f"{plain(self.namespace, 80)!r} is not a namespace")
        version, plural = _COLLECTIONS[kind]
        root = "apis" if "/" in version else "api"
        return f"/{root}/{version}/namespaces/{self.namespace}/{plural}"

    def _result(self, answer: Answer) -> Manifest | None:
        self._wait([answer])
        return answer.result()

    def _wait(self, answers: list[Answer]) -> None:
        if all(answer.done() for answer in answers):
            return
        self.turns.release()
        try:
            if wait(answers, self.deadline - time.monotonic()).not_done:
                raise ApiError("the API server did not answer in time")
        finally:
            self.turns.acquire()


def _items(kind: str, listing: Manifest) -> list[Manifest]:
    version, plural = _COLLECTIONS[kind]
    if listing.get("metadata", {}).get("continue"):
        raise ApiError(f"the namespace has over {MOST_LISTED} {plural}, which is the limit")
    return [{"apiVersion": version, "kind": kind, **each} for each in listing["items"] or []]


def shared_name(size: int, workload: str) -> str:
    """Large groups are spread out, since some DNS servers know only 1,000 pods of a Service."""
    if size <= _SMALL_GROUP:
        return SHARED[0]
    return SHARED[1 + zlib.crc32(workload.encode()) % (len(SHARED) - 1)]


def shared_service(name: str) -> Manifest:
    labels = {"app.kubernetes.io/managed-by": "muster-injector"}
    return service_for({SERVICE_LABEL: name}, {"name": name, "labels": labels})
