"""A throwaway namespace on whatever cluster `kubectl` points at."""

import atexit
import http.client
import json
import re
import secrets
import subprocess
import time
import urllib.request
from functools import cache

# Generous, since it only costs time when a test is failing anyway.
PATIENCE = 120
ENFORCE = "pod-security.kubernetes.io/enforce"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def start_proxy():
    """A `kubectl proxy`, and its URL."""
    command = ["kubectl", "proxy", "--port=0"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return process, "http://" + re.search(rb"127\.0\.0\.1:\d+", process.stdout.readline())[
        0
    ].decode()


@cache
def _proxy_url():
    """Starting kubectl for each poll would starve the pods of CPU."""
    process, url = start_proxy()
    atexit.register(process.kill)
    return url


def read(path):
    """What the API server answers, or an empty string if it answers with an error."""
    try:
        with OPENER.open(_proxy_url() + path, timeout=PATIENCE) as reply:
            return reply.read().decode(errors="replace")
    except (OSError, http.client.HTTPException):
        return ""


def until(condition, what):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return value


class Namespace:
    """Enforces the restricted Pod Security profile."""

    def __init__(self):
        self.name = f"muster-test-{secrets.token_hex(4)}"
        metadata = {"name": self.name, "labels": {ENFORCE: "restricted"}}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        until(lambda: self.read("serviceaccounts/default"), "the service account")

    def allow(self, profile):
        """Enforce a looser Pod Security profile."""
        self.kubectl("label", "--overwrite", "namespace", self.name, f"{ENFORCE}={profile}")

    def close(self):
        self.clear()
        self.kubectl("delete", "namespace", self.name, "--wait=false")

    def clear(self):
        """Waits, so that the node has room for the next pods."""
        self.kubectl("delete", "jobs,statefulsets,services", "--all")
        self.kubectl("delete", "pods", "--all", "--grace-period=1")

    def kubectl(self, *arguments, stdin=None):
        result = self._run(arguments, stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def attempt(self, *arguments):
        """Empty if it fails."""
        result = self._run(arguments, None)
        return result.stdout if result.returncode == 0 else ""

    def apply(self, *objects):
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--filename", "-", stdin=json.dumps(items))

    def read(self, path):
        return read(f"/api/v1/namespaces/{self.name}/{path}")

    def get(self, *what):
        match what:
            case ["pods" | "events" as kind] if text := self.read(kind):
                return json.loads(text)
            case ["pod", name] if text := self.read(f"pods/{name}"):
                return json.loads(text)
        return json.loads(self.kubectl("get", *what, "--output", "json"))

    def events(self, pod=None):
        """The messages of a pod's Events, or of all of them."""
        found = self.get("events")["items"]
        return "\n".join(
            each.get("message", "")
            for each in found
            if pod in (None, each["involvedObject"]["name"])
        )

    def job_conditions(self, name):
        """Those that hold, by type."""
        job = json.loads(read(f"/apis/batch/v1/namespaces/{self.name}/jobs/{name}") or "{}")
        conditions = job.get("status", {}).get("conditions", [])
        return {each["type"]: each for each in conditions if each["status"] == "True"}

    def pods(self, count):
        """Their names in order, once there are that many."""

        def names():
            found = sorted(pod["metadata"]["name"] for pod in self.get("pods")["items"])
            return len(found) == count and found

        return until(names, f"{count} pods")

    def schedule(self, *pods):
        patch = json.dumps({"spec": {"schedulingGates": None}})
        self.kubectl("patch", "pod", *pods, "--type", "merge", "--patch", patch)

    def report(self, pod):
        """The sidecar's `/peers`, which is empty while it does not answer."""
        return json.loads(self.read(f"pods/{pod}:7411/proxy/peers") or "{}")

    def peers(self, pod):
        return self.report(pod).get("peers", [])

    def await_present(self, pod, count):
        until(lambda: sum(p["ready"] for p in self.peers(pod)) == count, f"{count} present")

    def output(self, pod, container=""):
        """The trainer's, unless another container is named."""
        return self.read(f"pods/{pod}/log?container={container}")

    def has_started(self, pod):
        return "started at" in self.output(pod)

    def start_times(self, pods):
        """Waits until every trainer has started and has looked up its leader."""

        def report(pod):
            return re.search(r"started at (\S+)\n(?s:.*)leader (found|missing)", self.output(pod))

        reports = [until(lambda pod=pod: report(pod), f"{pod} to start") for pod in pods]
        assert [each[2] for each in reports] == ["found"] * len(pods)
        return [float(each[1]) for each in reports]

    def await_job(self, name, condition):
        def conditions():
            found = self.job_conditions(name)
            return found.keys() & {condition, "Complete", "Failed"} and found

        found = until(conditions, f"the Job {name} to be {condition}")
        assert condition in found, found

    def await_phase(self, pod, phase):
        until(lambda: self.get("pod", pod)["status"]["phase"] == phase, f"{pod} to be {phase}")

    def statuses(self, pod):
        """By container."""
        status = self.get("pod", pod)["status"]
        found = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        return {each["name"]: each for each in found}

    def failure(self, pod, container):
        """How the container ended, once the pod has failed."""
        self.await_phase(pod, "Failed")
        return self.statuses(pod)[container]["state"]["terminated"]

    def describe(self):
        parts = [self.attempt("get", "pods,events")]
        for pod in self.get("pods")["items"]:
            name, spec = pod["metadata"]["name"], pod["spec"]
            for container in spec.get("initContainers", []) + spec["containers"]:
                lines = self.output(name, container["name"]).splitlines()
                parts += [f"[{name}/{container['name']}] {line}" for line in lines]
        return "\n".join(parts)

    def _run(self, arguments, stdin):
        command = ["kubectl", "--namespace", self.name, *arguments]
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, timeout=PATIENCE + 10
        )
