"""A throwaway namespace on whatever cluster `kubectl` points at."""

import json
import re
import secrets
import subprocess
import time

# Generous, since it only costs time when a test is failing anyway.
PATIENCE = 120
ENFORCE = "pod-security.kubernetes.io/enforce"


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
        until(lambda: self.attempt("get", "serviceaccount", "default"), "the service account")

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

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output", "json"))

    def pods(self, count):
        """Their names in order, once there are that many."""

        def names():
            found = sorted(pod["metadata"]["name"] for pod in self.get("pods")["items"])
            return len(found) == count and found

        return until(names, f"{count} pods")

    def schedule(self, *pods):
        patch = json.dumps({"spec": {"schedulingGates": None}})
        self.kubectl("patch", "pod", *pods, "--type", "merge", "--patch", patch)

    def peers(self, pod):
        """What the pod's sidecar says of each rank; nothing while it does not answer."""
        answer = self.attempt(
            "get", "--raw", f"/api/v1/namespaces/{self.name}/pods/{pod}:7411/proxy/peers"
        )
        return json.loads(answer)["peers"] if answer else []

    def await_present(self, pod, count):
        until(lambda: sum(p["ready"] for p in self.peers(pod)) == count, f"{count} present")

    def output(self, pod):
        """The trainer's."""
        return self.attempt("logs", pod)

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
        self.kubectl(
            "wait", f"job/{name}", f"--for=condition={condition}", f"--timeout={PATIENCE}s"
        )

    def statuses(self, pod):
        """By container."""
        status = self.get("pod", pod)["status"]
        found = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        return {each["name"]: each for each in found}

    def failure(self, pod, container):
        """How the container ended, once the pod has failed."""
        until(lambda: self.get("pod", pod)["status"]["phase"] == "Failed", f"{pod} to fail")
        return self.statuses(pod)[container]["state"]["terminated"]

    def describe(self):
        parts = [self.attempt("get", "pods,events")]
        for pod in self.attempt("get", "pods", "--output", "name").split():
            parts.append(
                self.attempt("logs", pod, "--all-containers", "--prefix", "--ignore-errors")
            )
        return "\n".join(parts)

    def _run(self, arguments, stdin):
        command = ["kubectl", "--namespace", self.name, *arguments]
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, timeout=PATIENCE + 10
        )
