"""`muster webhook`, asked over TLS as the API server asks it."""

import json
import socket
import ssl
import time
from contextlib import closing
from copy import deepcopy

import httpx
import pytest
import yaml

from sidecar.manifests.kinds import READERS, kubeflow
from sidecar.webhook.app import MAX_BODY
from sidecar.webhook.services import SHARED, shared_service
from tests.rig.injector import IMAGE, ApiServer, Injector, make_certificate
from tests.unit.manifests import command
from tests.unit.manifests.command import inject, muster, named, pod_spec, sidecar_of, templates

RECORD = "injector.muster/record"
ASSUMED = {
    "apiVersion": "v1",
    "kind": "ResourceQuota",
    "metadata": {"name": "all"},
    "spec": {"hard": {"cpu": "400"}},
}


@pytest.fixture(scope="module")
def api_server():
    with closing(ApiServer()) as server:
        yield server


@pytest.fixture(autouse=True)
def api(api_server):
    api_server.reset()
    return api_server


def start(factory, api, *flags, **more):
    with closing(Injector(factory.mktemp("injector"), api, *flags, **more)) as started:
        yield started
    assert "Traceback" not in started.log


@pytest.fixture(scope="module")
def injector(tmp_path_factory, api_server):
    yield from start(tmp_path_factory, api_server)


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory, api_server):
    """Another image and other defaults."""
    assumed = tmp_path_factory.mktemp("assumed") / "quota.json"
    assumed.write_text(json.dumps(ASSUMED))
    flags = ["--timeout", "45", "--log-format", "json", "--assume", assumed]
    yield from start(tmp_path_factory, api_server, *flags, image="example.com/muster:2")


def load(kind, **metadata):
    """Labelled where that is needed, and with no Service of its own."""
    manifest = json.loads(json.dumps(command.load(kind)))
    manifest["metadata"] |= metadata
    manifest["spec"].pop("serviceName", None)
    if kind in ("statefulset", "trainingruntime"):
        manifest["metadata"].setdefault("labels", {"muster/inject": "true"})
    return manifest


def every_kind():
    found = [load(kind) for kind in command.KINDS]
    for kind in ("TrainingRuntime", "ClusterTrainingRuntime"):
        found.append(load("trainingruntime") | {"kind": kind})
    for kind, known in kubeflow.KINDS.items():
        workers = {"Worker": load("pytorchjob")["spec"]["pytorchReplicaSpecs"]["Worker"]}
        found.append(load("pytorchjob") | {"kind": kind, "spec": {known.replica_specs: workers}})
    schedule = {"schedule": "@daily", "jobTemplate": {"spec": load("job")["spec"]}}
    found.append(load("job") | {"kind": "CronJob", "spec": schedule})
    wrapper = {"apiVersion": "workload.codeflare.dev/v1beta2", "kind": "AppWrapper"}
    components = [{"template": load("pytorchjob")}]
    found.append(wrapper | {"metadata": {"name": "w"}, "spec": {"components": components}})
    return {f"{m['apiVersion'].partition('/')[0]}/{m['kind']}": m for m in reversed(found)}


EVERY_KIND = every_kind()
for_every_kind = pytest.mark.parametrize("manifest", EVERY_KIND.values(), ids=EVERY_KIND)


def stored_by(injector, manifest):
    stored = injector.admit(manifest).manifest
    assert RECORD in stored["metadata"]["annotations"]
    stored["metadata"]["resourceVersion"] = "7"
    return stored


def is_gated(manifest):
    specs = (template["spec"] for template in templates(manifest))
    return any(c["name"] == "muster" for spec in specs for c in spec.get("initContainers", []))


def variable(manifest, name):
    return named(sidecar_of(manifest)["env"], name)["value"]


def waiter_flags(manifest):
    return " ".join(named(pod_spec(manifest)["initContainers"], "muster-wait")["args"][3:])


def own_service(**spec):
    spec = {"clusterIP": "None", "selector": {"job-name": "train"}, **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "own"}, "spec": spec}


def job_under(subdomain):
    job = load("job")
    pod_spec(job)["subdomain"] = subdomain
    return job


# New workloads


def test_every_supported_kind_is_tried():
    assert {f"{group}/{kind}" for group, kind in READERS} <= EVERY_KIND.keys()


@for_every_kind
def test_the_patch_is_what_inject_does(injector, manifest):
    """Given the same Service and the same way out."""
    by_hand = deepcopy(manifest)
    if manifest["kind"] == "StatefulSet":
        by_hand["spec"]["serviceName"] = "muster"
    elif manifest["apiVersion"] == "batch/v1":
        pod_spec(by_hand)["subdomain"] = "muster"
    expected = inject([by_hand, shared_service("muster")], "--on-timeout", "start").objects[0]

    admitted = injector.admit(manifest)

    assert is_gated(expected)
    assert admitted.manifest["spec"] == expected["spec"]
    assert list(admitted.manifest["metadata"].pop("annotations")) == [RECORD]
    assert admitted.manifest["metadata"] == manifest["metadata"]
    assert ": gated " in admitted.warnings


def test_with_the_users_service_the_patch_is_what_inject_does(injector, api):
    service = own_service(publishNotReadyAddresses=True)
    api.add(service)
    expected = inject([job_under("own"), service], "--on-timeout", "start").objects[0]

    assert injector.admit(job_under("own")).manifest["spec"] == expected["spec"]
    assert api.services == {"own": service}


def test_a_service_that_names_only_ready_pods_gets_the_exec_gate_or_none(injector, api):
    api.add(own_service())
    without_python = job_under("own")
    pod_spec(without_python)["containers"][0] |= {"image": "busybox", "command": ["sleep", "1"]}

    wrapped, left = injector.admit(job_under("own")), injector.admit(without_python)

    assert "gated 4 pods (exec, " in wrapped.warnings
    assert pod_spec(wrapped.manifest)["containers"][0]["command"][0] == "python3"
    assert left.manifest == without_python
    assert "Service/own: spec.publishNotReadyAddresses: " in left.warnings
    assert api.services == {"own": own_service()}


def test_a_service_that_the_user_named_is_never_made(injector, api):
    admitted = injector.admit(job_under("own"))

    assert (admitted.manifest, api.services) == (job_under("own"), {})
    assert "its Service 'own' does not exist" in admitted.warnings


def test_a_users_service_under_the_shared_name_is_not_used(injector, api):
    api.add(own_service(selector={"app": "web"}) | {"metadata": {"name": "muster"}})

    admitted = injector.admit(load("job"))

    assert admitted.manifest == load("job")
    assert "Service/muster: spec.selector: it does not select all pods" in admitted.warnings


def test_an_init_container_that_waits_through_a_service_is_noticed(injector, api):
    api.add(own_service(clusterIP="10.0.0.9"))
    job = load("job")
    waits = {"name": "first", "image": "busybox", "command": ["nc", "-z", "own", "29500"]}
    pod_spec(job)["initContainers"] = [waits]

    admitted = injector.admit(job)

    assert admitted.manifest == job
    assert "seems to wait for a peer" in admitted.warnings


def test_workloads_share_a_fixed_few_services(injector, api):
    def subdomain(size):
        job = load("job") | {"metadata": {"generateName": "train-"}}
        job["spec"] |= {"completions": size, "parallelism": size}
        return pod_spec(injector.admit(job).manifest)["subdomain"]

    small, large = {subdomain(16) for _ in range(2)}, {subdomain(17) for _ in range(8)}

    assert small == {"muster"}
    assert len(large) > 1
    assert small | large == api.services.keys() <= set(SHARED)


def test_a_dry_run_makes_and_counts_nothing(injector, api):
    before = injector.counts()

    dry = injector.admit(load("job"), dry_run=True)

    assert (api.services, injector.counts()) == ({}, before)
    assert dry == injector.admit(load("job"))


def test_a_gated_child_brings_a_deleted_shared_service_back(injector, api):
    cronjob = injector.admit(EVERY_KIND["batch/CronJob"]).manifest
    child = load("job") | {"spec": cronjob["spec"]["jobTemplate"]["spec"]}
    child["metadata"]["annotations"] = cronjob["metadata"]["annotations"]
    api.reset()

    assert injector.admit(child).manifest == child
    assert list(api.services) == ["muster"]


def one_pod():
    job = load("job")
    job["spec"] |= {"completions": 1, "parallelism": 1}
    return job


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        (one_pod(), "not_a_group"),
        (load("job", annotations={"muster/inject": "false"}), "opted_out"),
        (load("job", labels={"muster/inject": "false"}), "opted_out"),
        (load("job", ownerReferences=[{"kind": "JobSet"}]), "owned"),
        (load("statefulset", labels={}), "not_labelled"),
        (load("trainingruntime", labels={}), "not_labelled"),
        (inject(load("job"), "--gate", "probe").objects[0], "has_muster"),
    ],
)
def test_an_ordinary_workload_is_skipped_quietly_and_counted(injector, api, manifest, reason):
    before = injector.counts()

    admitted = injector.admit(manifest)

    assert (admitted.manifest, admitted.warnings, api.services) == (manifest, "", {})
    assert injector.counts() == before | {f"skipped {reason}": before[f"skipped {reason}"] + 1}


def test_annotations_beat_the_defaults_and_every_unasked_deadline_starts(injector, upgraded):
    def flags(by, **annotations):
        job = load("job", annotations={f"muster/{k}": v for k, v in annotations.items()})
        pod_spec(job)["restartPolicy"] = "OnFailure"
        return waiter_flags(by.admit(job).manifest)

    assert flags(injector) == "--timeout 600 --on-timeout start"
    assert flags(upgraded) == "--timeout 45 --on-timeout start"
    assert flags(upgraded, timeout="90") == "--timeout 90"


def test_a_job_that_just_fills_an_assumed_quota_is_left_alone(upgraded):
    job = load("job")
    pod_spec(job)["containers"][0]["resources"] = {"requests": {"cpu": "100"}}

    admitted = upgraded.admit(job)

    assert admitted.manifest == job
    assert "ResourceQuota/all" in admitted.warnings


def test_a_second_call_keeps_other_webhooks_edits_and_follows_their_resize(injector):
    gated = injector.admit(load("job")).manifest
    sidecar_of(gated)["image"] = "mirror.example.com/muster:1"
    before = injector.counts()

    assert injector.admit(gated).manifest == gated
    assert injector.counts() == before

    gated["spec"] |= {"completions": 6, "parallelism": 6}
    assert variable(injector.admit(gated).manifest, "MUSTER_SIZE") == "6"


# Updates


@for_every_kind
def test_applying_it_again_after_an_upgrade_changes_nothing(injector, upgraded, manifest):
    """Whether the update is the author's own file, or the stored object read back."""
    stored = stored_by(injector, manifest)
    replaced = deepcopy(manifest)
    replaced["metadata"]["resourceVersion"] = "7"

    for update in (replaced, stored):
        admitted = upgraded.admit(update, stored)
        assert (admitted.manifest, admitted.warnings) == (stored, "")


def test_a_merge_that_unwraps_the_command_and_moves_containers_is_mended(injector, upgraded):
    job = load("job", annotations={"muster/gate": "exec"})
    pod_spec(job)["initContainers"] = [{"name": "fetch", "image": "busybox"}]
    stored = stored_by(injector, job)
    merged = deepcopy(stored)
    pod_spec(merged)["containers"][0]["command"] = pod_spec(job)["containers"][0]["command"]
    pod_spec(merged)["initContainers"].reverse()

    assert upgraded.admit(merged, stored).manifest == stored


@pytest.mark.parametrize("kind", ["job", "jobset", "pytorchjob", "leaderworkerset"])
def test_a_queues_edits_pass_and_change_nothing_else(injector, upgraded, kind):
    stored = stored_by(injector, load(kind))
    resumed = deepcopy(stored)
    for template in templates(resumed):
        template["spec"] |= {"nodeSelector": {"pool": "a"}, "schedulingGates": [{"name": "a/b"}]}
        template["metadata"]["labels"]["kueue.x-k8s.io/podset"] = "main"

    assert upgraded.admit(resumed, stored).manifest == resumed
    assert upgraded.admit(stored, resumed).manifest == stored


def test_a_client_that_respells_the_containers_changes_no_gate(injector, upgraded):
    job = load("pytorchjob")
    pod_spec(job)["containers"][0] |= {"resources": {"limits": {"cpu": "2000m"}}, "tty": False}
    stored = stored_by(injector, job)
    respelled = deepcopy(stored)
    first, second = (template["spec"]["containers"][0] for template in templates(respelled))
    first["resources"]["limits"]["cpu"], second["resources"] = "2", {}
    del first["tty"]

    assert upgraded.admit(respelled, stored).manifest == respelled


@for_every_kind
def test_an_update_gates_nothing_new_but_a_cronjob(injector, manifest):
    admitted = injector.admit(manifest, deepcopy(manifest))

    assert (admitted.manifest != manifest) == (manifest["kind"] == "CronJob")


def test_a_statefulsets_resize_is_followed_under_the_same_service(injector):
    stored = stored_by(injector, load("statefulset"))
    resized = load("statefulset")
    resized["spec"]["replicas"] = 40

    admitted = injector.admit(resized, stored)

    spec = admitted.manifest["spec"]
    assert variable(admitted.manifest, "MUSTER_SIZE") == "40"
    assert (spec["serviceName"], spec["podManagementPolicy"]) == ("muster", "Parallel")
    assert "delete its pods together" in admitted.warnings
    assert injector.admit(admitted.manifest, stored).manifest == admitted.manifest


def test_a_resize_that_cannot_be_followed_keeps_the_template_and_says_so(injector):
    stored = stored_by(injector, load("job"))
    resized = deepcopy(stored)
    resized["spec"] |= {"completions": 6, "parallelism": 6}
    resized["metadata"]["annotations"]["muster/inject"] = "false"

    admitted = injector.admit(resized, stored)

    assert admitted.manifest == resized
    assert "keeps the gate and roster that it has: its pod templates cannot" in admitted.warnings


@pytest.mark.parametrize(("is_suspended", "last"), [(True, 7), (False, 2)])
def test_a_pytorchjobs_resize_is_followed_while_it_has_no_pods(injector, is_suspended, last):
    job = load("pytorchjob")
    job["spec"]["runPolicy"] = {"suspend": is_suspended}
    stored = stored_by(injector, job)
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] = 8

    admitted = injector.admit(job, stored)

    assert variable(admitted.manifest, "MUSTER_PEERS").endswith(f"worker-{{0..{last}}}")


def test_a_leaderworkerset_is_gated_anew_only_when_its_containers_change(injector, upgraded):
    bare = load("leaderworkerset")
    bare["spec"]["startupPolicy"] = "LeaderReady"
    pod_spec(bare)["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": 6379}}
    stored = stored_by(injector, bare)
    scaled, rebuilt = deepcopy(stored), deepcopy(stored)
    scaled["spec"]["replicas"] = 9
    scaled["spec"]["leaderWorkerTemplate"]["size"] = 8
    pod_spec(rebuilt)["containers"][0]["image"] = "example.com/trainer:2"

    anew = upgraded.admit(rebuilt, stored).manifest

    assert upgraded.admit(scaled, stored).manifest == scaled
    images = {each["image"] for each in pod_spec(anew)["initContainers"]}
    assert images == {"example.com/muster:2", "example.com/trainer:2"}
    assert variable(anew, "MUSTER_MASTER_PORT") == "6379"


def test_opting_out_takes_the_gate_out_but_keeps_what_cannot_change(injector):
    stored = stored_by(injector, load("statefulset"))
    opted_out = load("statefulset", annotations={"muster/inject": "false"})

    admitted = injector.admit(opted_out, stored).manifest

    fixed = {"serviceName": "muster", "podManagementPolicy": "Parallel"}
    assert admitted["spec"] == opted_out["spec"] | fixed
    assert injector.admit(opted_out, admitted).manifest == admitted


def test_a_slip_in_an_annotation_keeps_the_running_gate(injector):
    stored = stored_by(injector, load("statefulset"))

    admitted = injector.admit(load("statefulset", annotations={"muster/timeout": "1h"}), stored)

    assert admitted.manifest["spec"] == stored["spec"]
    assert "'1h' is out of range" in admitted.warnings


# Trouble


def test_a_job_whose_service_cannot_be_made_is_not_gated(injector, api):
    api.refusal = "exceeded quota:\nservices"
    before = injector.counts()

    admitted = injector.admit(load("job"))

    assert admitted.manifest == load("job")
    assert "could not create the Service 'muster': exceeded quota:\\nservices" in admitted.warnings
    assert injector.counts() == before | {"failed api": before["failed api"] + 1}


def test_a_slow_api_server_gates_nothing(injector, api):
    api.pause = lambda: time.sleep(5)

    admitted = injector.admit(load("job"), timeout="1s")

    assert admitted.manifest == load("job")
    assert admitted.warnings.endswith("(left as it is)")


@pytest.mark.parametrize(
    ("manifest", "told"),
    [
        (load("job") | {"spec": 3}, "no spec"),
        (load("job", labels=[]), "metadata.labels: must be a mapping"),
        (load("jobset") | {"spec": {"replicatedJobs": "x"}}, "must be a list"),
        (load("job", annotations={"muster/gate": "a\x1b[2Jb"}), "is not one of"),
        (load("job", annotations={"muster/inject": "yes"}), 'must be "true" or "false"'),
        (load("job", annotations={"notes": "x" * ((256 << 10) - 200)}), "leave no room"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_read_is_admitted_as_it_is(injector, manifest, told):
    admitted = injector.admit(manifest)

    assert admitted.manifest == manifest
    assert told in admitted.warnings
    assert admitted.warnings.isprintable()


@pytest.mark.parametrize("body", [b"", b"\xff", b"{}", b"[" * 9999, b'{"kind": "AdmissionReview"}'])
def test_a_body_that_is_no_review_is_a_400(injector, body):
    reply = injector.client.post("/inject", content=body)

    assert reply.status_code == 400
    assert reply.json()["detail"].startswith("not an AdmissionReview: ")


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_past_the_limit_is_refused_before_it_ends(injector, is_chunked):
    size = MAX_BODY + 1
    rest = f"transfer-encoding: chunked\r\n\r\n{size:x}\r\n{' ' * size}"
    rest = rest if is_chunked else f"content-length: {size}\r\n\r\n"
    trust = ssl.create_default_context(cadata=injector.certificate)
    plain = socket.create_connection(("127.0.0.1", injector.port), 60)

    with trust.wrap_socket(plain, server_hostname="127.0.0.1") as sock:
        sock.sendall(f"POST /inject HTTP/1.1\r\nhost: a\r\n{rest}".encode())
        assert sock.recv(4096).startswith(b"HTTP/1.1 413 ")


def test_a_renewed_certificate_is_served_and_half_of_one_is_not(upgraded, tmp_path):
    def is_served(certificate):
        try:
            with upgraded.client_trusting(certificate) as client:
                return client.get("/healthz").is_success
        except httpx.ConnectError:
            return False

    renewed = make_certificate(tmp_path)

    (tmp_path / "tls.crt").rename(upgraded.directory / "tls.crt")
    assert (is_served(upgraded.certificate), is_served(renewed)) == (True, False)

    (tmp_path / "tls.key").rename(upgraded.directory / "tls.key")
    assert (is_served(upgraded.certificate), is_served(renewed)) == (False, True)
    upgraded.client = upgraded.client_trusting(renewed)


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--tls-dir", "/nowhere"], "--tls-dir: cannot use tls.crt"),
        (["--service-account", "/nowhere"], "--service-account: cannot read token"),
        (["--require", "gopher://a"], "these defaults would gate nothing"),
        (["--assume", "/nowhere"], "/nowhere: cannot be read"),
    ],
)
def test_a_bad_setting_stops_it_at_once(injector, flags, told):
    usual = ["--tls-dir", str(injector.directory), "--service-account", str(injector.directory)]
    usual += ["--image", IMAGE, "--api-server", "http://127.0.0.1:1", "--host", "127.0.0.1"]

    result = muster("", "webhook", *usual, *flags)

    assert result.code == 2
    assert told in result.err


# The post-renderer


@pytest.mark.parametrize(
    "objects",
    [[], [own_service()], [one_pod()], [load("job", annotations={"helm.sh/hook": "pre-install"})]],
)
def test_postrender_passes_on_what_it_should_not_gate(objects):
    text = f"# Source: chart/templates/a.yaml\n{yaml.safe_dump_all(objects)}"

    result = muster(text, "postrender", "--image", IMAGE)

    assert (result.code, result.out) == (0, text)
