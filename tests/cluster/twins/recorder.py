"""Every pod of a namespace and everything that it prints, kept after the pod has gone."""

import contextlib
import http.client
import json
import threading
import time
import urllib.request
from dataclasses import dataclass, field

from tests.cluster.namespace import OPENER, start_proxy
from tests.cluster.twins.manifests import GROUP_LABEL, RANK_LABELS


@dataclass(eq=False)
class Pod:
    body: dict
    logs: dict = field(default_factory=dict)  # the lines of each (container, restart count)
    started: float | None = None  # when a kubelet was first seen to have taken it
    is_gone: bool = False
    ended: float | None = None  # when it was first seen to hold its node no longer

    @property
    def name(self):
        return self.body["metadata"]["name"]

    @property
    def node(self):
        return self.body["spec"].get("nodeName")

    @property
    def is_deleted(self):
        return self.is_gone or "deletionTimestamp" in self.body["metadata"]

    @property
    def statuses(self):
        status = self.body["status"]
        return status.get("initContainerStatuses", []) + status.get("containerStatuses", [])

    @property
    def group(self):
        return self.body["metadata"]["labels"][GROUP_LABEL]

    @property
    def rank(self):
        kind = self.group.partition("-")[0]
        return int(self.body["metadata"]["labels"][RANK_LABELS[kind]])

    def times(self, what):
        """When its trainer said `what`."""
        lines = [line for log in list(self.logs.values()) for line in log]
        return [float(line.split()[2]) for line in lines if line.startswith(f"trainer {what} ")]


class Recorder:
    """It has its own `kubectl proxy`, so that closing it ends every stream."""

    def __init__(self, namespace, on_change):
        self._pods, self._on_change = {}, on_change
        self._proxy, url = start_proxy()
        self._url = f"{url}/api/v1/namespaces/{namespace}/pods"
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def pods(self):
        """The oldest first."""
        return list(self._pods.values())

    def post(self, pod, subresource, body):
        body = body | {"metadata": {"name": pod.name}}
        headers = {"Content-Type": "application/json"}
        url = f"{self._url}/{pod.name}/{subresource}"
        OPENER.open(urllib.request.Request(url, json.dumps(body).encode(), headers)).close()

    def close(self):
        self._proxy.kill()
        self._proxy.communicate()

    def describe(self):
        return "".join(
            f"--- {pod.name} on {pod.node}, {container}, run {run}\n{''.join(lines)}"
            for pod in self.pods
            for (container, run), lines in list(pod.logs.items())
        )

    def _lines(self, path):
        with (
            contextlib.suppress(OSError, http.client.HTTPException),
            OPENER.open(self._url + path) as reply,
        ):
            yield from (line.decode(errors="replace") for line in reply)

    def _watch(self):
        while self._proxy.poll() is None:
            for line in self._lines("?watch=true"):
                event = json.loads(line)
                if event["type"] != "ERROR":
                    self._update(event["object"], event["type"] == "DELETED")
            time.sleep(0.5)

    def _update(self, body, is_gone):
        pod = self._pods.setdefault(body["metadata"]["uid"], Pod(body))
        pod.body, pod.is_gone = body, is_gone
        if pod.started is None and "startTime" in body["status"]:
            pod.started = time.time()
        if pod.ended is None and (is_gone or body["status"]["phase"] in ("Succeeded", "Failed")):
            pod.ended = time.time()
        for status in pod.statuses:
            key = status["name"], status["restartCount"]
            if key not in pod.logs and "waiting" not in status["state"]:
                pod.logs[key] = []
                threading.Thread(target=self._follow, args=(pod, key), daemon=True).start()
        self._on_change(pod)

    def _follow(self, pod, key):
        """Reads the log from its start again if the stream breaks, as it can in a partition."""
        container, run = key
        lines = pod.logs[key]

        def still_runs():
            (status,) = (each for each in pod.statuses if each["name"] == container)
            return (
                not pod.is_gone and status["restartCount"] == run and "running" in status["state"]
            )

        while self._proxy.poll() is None:
            for line in self._lines(f"/{pod.name}/log?container={container}&follow=true"):
                if line not in lines:
                    lines.append(line)
            time.sleep(1)
            if not still_runs():
                return
