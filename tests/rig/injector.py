"""A real `muster webhook` on loopback, and an API server for it that stores a few kinds."""

import base64
import json
import re
import ssl
import subprocess
import sys
import threading
import time
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
from prometheus_client.parser import text_string_to_metric_families

IMAGE = "example.com/muster:1"


def make_certificate(directory):
    """Self-signed, for 127.0.0.1. Returns its text."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    more = "-addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt"
    subprocess.run(f"{command} {more}".split(), cwd=directory, check=True, capture_output=True)
    return (directory / "tls.crt").read_text()


class ApiServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def reset(self):
        self.objects, self.requests = defaultdict(dict), []
        self.refusal, self.forbidden = "", ()
        self.pause = lambda: None  # called before each answer

    @property
    def services(self):
        return self.objects["team", "services"]

    def add(self, manifest, namespace="team"):
        plural = manifest["kind"].lower().replace("policy", "policie") + "s"
        place = None if plural.endswith(("definitions", "configurations")) else namespace
        self.objects[place, plural][manifest["metadata"]["name"]] = manifest

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The injector hangs up on a slow answer."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        namespace, plural, name = self.begin()
        stored = dict(self.server.objects[namespace, plural])
        self.server.pause()
        if plural in self.server.forbidden:
            self.reply(403, {"message": f"{plural} is forbidden"})
        elif name:
            self.reply(200 if name in stored else 404, stored.get(name, {}))
        else:  # the items of a list do not say their kind
            items = [
                {key: value for key, value in each.items() if key not in ("apiVersion", "kind")}
                for each in stored.values()
            ]
            self.reply(200, {"metadata": {}, "items": items})

    def do_POST(self):
        service = json.loads(self.rfile.read(int(self.headers["content-length"])))
        namespace, plural, _ = self.begin()
        self.server.pause()
        if self.server.refusal:
            self.reply(403, {"message": self.server.refusal})
        elif service["metadata"]["name"] in self.server.objects[namespace, plural]:
            self.reply(409, {})
        else:
            if "dryRun=All" not in self.path:
                self.server.add(service, namespace)
            self.reply(201, service)

    def begin(self):
        """The request's namespace, resource and name."""
        path = r"/(?:api|apis/[^/]+)/v1(?:/namespaces/([^/]+))?/(\w+)(?:/(.+))?"
        found = re.fullmatch(path, urlsplit(self.path).path).groups()
        self.server.requests.append((self.command, *found))
        return found

    def reply(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status if self.headers["authorization"] == "Bearer t0ken" else 401)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@dataclass
class Admitted:
    manifest: dict
    warnings: str


class Injector:
    def __init__(self, directory, api, *flags, image=IMAGE):
        self.directory, self._log = directory, directory / "log"
        self.certificate = make_certificate(directory)
        (directory / "ca.crt").write_text(self.certificate)
        (directory / "token").write_text("t0ken")
        command = [sys.executable, "-m", "sidecar", "webhook", "--image", image, *flags]
        command += ["--host", "127.0.0.1", "--port", "0", "--tls-dir", directory]
        command += ["--api-server", f"http://127.0.0.1:{api.server_port}"]
        with self._log.open("w") as log:
            self.popen = subprocess.Popen([*command, "--service-account", directory], stderr=log)
        deadline = time.monotonic() + 60
        while not (found := re.search(r"on port (\d+)", self.log)):
            assert self.popen.poll() is None, self.log
            assert time.monotonic() < deadline
            time.sleep(0.01)
        self.port = int(found[1])
        self.client = self.client_trusting(self.certificate)

    @property
    def log(self):
        return self._log.read_text()

    def client_trusting(self, certificate):
        trust = ssl.create_default_context(cadata=certificate)
        url = f"https://127.0.0.1:{self.port}"
        return httpx.Client(base_url=url, verify=trust, trust_env=False, timeout=60)

    def close(self):
        self.client.close()
        self.popen.kill()
        self.popen.wait()

    def admit(self, manifest, stored=None, dry_run=False, timeout="30s", path="/inject", **more):
        review = review_of(manifest, stored, dry_run, **more)
        reply = self.client.post(f"{path}?timeout={timeout}", json=review).raise_for_status()
        response = reply.json()["response"]
        assert (response["uid"], response["allowed"]) == (review["request"]["uid"], True)
        patch = json.loads(base64.b64decode(response["patch"])) if "patch" in response else []
        return Admitted(patched(manifest, patch), "\n".join(response.get("warnings", [])))

    def counts(self):
        return counts_in(self.client.get("/metrics").text)


def counts_in(metrics):
    """Such as {"gated": 2, "skipped owned": 1}."""
    return {
        " ".join([family.name.removeprefix("muster_injector_"), *each.labels.values()]): each.value
        for family in text_string_to_metric_families(metrics)
        for each in family.samples
        if each.name.endswith("_total")
    }


def review_of(manifest, stored=None, dry_run=False, namespace="team"):
    request = {"uid": "1d", "namespace": namespace, "dryRun": dry_run, "object": manifest}
    request |= {"operation": "UPDATE" if stored else "CREATE", "oldObject": stored}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


def patched(manifest, patch):
    """As strict as RFC 6902: what is replaced or removed must exist, and so must each parent."""
    result = deepcopy(manifest)
    for operation in patch:
        steps = [s.replace("~1", "/").replace("~0", "~") for s in operation["path"].split("/")[1:]]
        parent = result
        for step in steps[:-1]:
            parent = parent[int(step) if isinstance(parent, list) else step]
        key = int(steps[-1]) if isinstance(parent, list) else steps[-1]
        if operation["op"] != "add":
            del parent[key]
        if operation["op"] != "remove":
            put = parent.insert if isinstance(parent, list) else parent.__setitem__
            put(key, operation["value"])
    return result
