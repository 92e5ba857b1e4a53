"""As the chart installs the injector, it serves the API server and no other caller."""

import json
from base64 import b64encode
from subprocess import run

import pytest

from tests.cluster.injector import Release, installed, is_gated, preview
from tests.cluster.namespace import until
from tests.cluster.workloads import IMAGE, RESTRICTED, workload
from tests.rig.injector import review_of
from tests.unit.manifests.command import pod_spec

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("injector")]

# It posts a review to each path, with the pod's own token, and prints the answers.
CALLER = """
import httpx, sys
host, review = sys.argv[1:]
token = open("/var/run/secrets/kubernetes.io/serviceaccount/token").read()
for path in ("inject", "audit", "inject/" + "a" * 40):
    reply = httpx.post(f"https://{host}/{path}", content=review, verify=False, timeout=30,
                       headers={"authorization": f"Bearer {token}"})
    print(reply.status_code, reply.text)
"""
CERTIFICATES = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "certificates.cert-manager.io"},
    "spec": {
        "group": "cert-manager.io",
        "scope": "Namespaced",
        "names": {"kind": "Certificate", "plural": "certificates"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


def job():
    manifest = workload("job")
    pod_spec(manifest)["containers"][0]["command"] = ["torchrun", "train.py"]
    return manifest


def configuration(release):
    return f"mutatingwebhookconfiguration/muster-injector.{release.home.name}"


def paths(release):
    webhooks = release.home.get(configuration(release))["webhooks"]
    return [each["clientConfig"]["service"]["path"] for each in webhooks]


def set_on_each_webhook(release, field, values):
    patch = [
        {"op": "add", "path": f"/webhooks/{index}/clientConfig/{field}", "value": value}
        for index, value in enumerate(values)
    ]
    release.home.kubectl("patch", configuration(release), "--type=json", "-p", json.dumps(patch))


def check_only_the_api_server_is_served(release, namespace):
    until(lambda: is_gated(preview(namespace, job())), "the injector to answer")
    review = json.dumps(review_of(job(), namespace=namespace.name))
    command = ["python3", "-c", CALLER, f"muster-injector.{release.home.name}.svc", review]
    caller = {"name": "caller", "image": IMAGE, "command": command, "securityContext": RESTRICTED}
    spec = {"restartPolicy": "Never", "containers": [caller]}

    namespace.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec})

    until(lambda: namespace.output("a").count("\n") >= 3, "the pod's calls")
    assert namespace.output("a") == '403 {"detail":"only the API server is served"}\n' * 3
    assert namespace.get("services")["items"] == []


def test_before_and_after_an_upgrade(namespace):
    with installed(replicas=1) as release:
        release.cover(namespace, "muster/inject=true")
        until(lambda: is_gated(preview(namespace, job())), "the injector to answer")
        before = paths(release)

        release.install(replicas=1, timeoutSeconds=21)

        assert paths(release) == before
        check_only_the_api_server_is_served(release, namespace)

        # A tool that uses `helm template` brings new paths each time. No review may be lost.
        set_on_each_webhook(release, "service/path", [path[:-4] + "-new" for path in before])
        assert all(is_gated(preview(namespace, job())) for _ in range(5))


@pytest.mark.long
def test_with_the_values_for_cert_manager(namespace, tmp_path):
    """The test does what cert-manager would: it fills the Secret and the webhooks' caBundle."""
    if namespace.attempt("get", "crd", CERTIFICATES["metadata"]["name"]):
        pytest.skip("this cluster has the real cert-manager")
    namespace.apply(CERTIFICATES)
    release = Release()
    try:
        host = f"muster-injector.{release.home.name}.svc"
        make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out crt"
        run([*make.split(), "-addext", f"subjectAltName=DNS:{host}"], cwd=tmp_path, check=True)
        files = [f"--key={tmp_path}/key", f"--cert={tmp_path}/crt"]
        release.home.kubectl("create", "secret", "tls", "muster-injector", *files)
        release.cover(namespace, "muster/inject=true")
        values = {"replicas": 1, "certManager": {"issuerRef": {"name": "own"}}}

        release.install(**values)
        bundle = b64encode((tmp_path / "crt").read_bytes()).decode()
        set_on_each_webhook(release, "caBundle", [bundle] * len(paths(release)))
        release.install(**values, timeoutSeconds=21)

        check_only_the_api_server_is_served(release, namespace)
    finally:
        release.helm("uninstall", "muster", "--ignore-not-found")
        release.home.close()
        namespace.kubectl("delete", "crd", CERTIFICATES["metadata"]["name"])
