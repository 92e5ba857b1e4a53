"""The injector on a cluster, installed once. The tests run in order."""

import json
import time

import pytest

from tests.cluster.injector import DEPLOYMENT, installed, is_gated, preview, send
from tests.cluster.namespace import until
from tests.cluster.workloads import STAY, unscheduled, workload
from tests.unit.manifests import operators
from tests.unit.manifests.command import pod_spec, trainer_of

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("injector")]

LABELLED = {"muster/inject": "true"}


@pytest.fixture(scope="module")
def release():
    with installed() as made:
        yield made


@pytest.fixture
def team(release, namespace):
    release.cover(namespace, "muster/inject=true")
    until(lambda: is_gated(preview(namespace, job())), "the injector to answer")
    return namespace


def job(size=2, leader="train-0.muster", metadata=None, **pod_fields):
    manifest = workload("job", leader, **pod_fields)
    manifest["spec"] |= {"completions": size, "parallelism": size}
    manifest["metadata"] = metadata or manifest["metadata"]
    pod_spec(manifest)["containers"][0]["env"] = [{"name": "NNODES", "value": str(size)}]
    return manifest


def statefulset(replicas=2, **metadata):
    manifest = workload("statefulset", "train-0.muster", STAY)
    manifest["metadata"] |= metadata
    manifest["spec"]["replicas"] = replicas
    del manifest["spec"]["serviceName"]
    return manifest


def services(namespace):
    return [each["metadata"]["name"] for each in namespace.get("services")["items"]]


def check_held_until_the_last_pod(namespace, count):
    *early, late = pods = namespace.pods(count)
    namespace.schedule(*early)
    namespace.await_present(early[0], count - 1)
    assert not any(map(namespace.has_started, early))
    arrival = time.time()
    namespace.schedule(late)
    assert min(namespace.start_times(pods)) > arrival


def test_an_untouched_job_with_a_generated_name_is_held_and_completes(release, team):
    assert services(team) == []  # after dry runs

    manifest = job(2, "$JOB-0.muster", {"generateName": "train-"}, **unscheduled())
    field = {"fieldRef": {"fieldPath": "metadata.labels['job-name']"}}
    pod_spec(manifest)["containers"][0]["env"] += [{"name": "JOB", "valueFrom": field}]
    name = send(team, manifest, "create")["metadata"]["name"]

    check_held_until_the_last_pod(team, 2)
    team.await_job(name, "Complete")
    for _ in range(3):
        assert is_gated(send(team, manifest, "create"))
    team.kubectl("delete", "jobs", "--all")
    assert services(team) == ["muster"]
    assert release.count("gated") == 4


def test_a_users_service_is_used_as_it_is(team):
    spec = {"clusterIP": "None", "selector": {"job-name": "train"}}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "own"}, "spec": spec}
    before = send(team, service, "create")
    manifest = job(2, "train-0.own", subdomain="own", **unscheduled())
    pod_spec(manifest)["containers"][0]["command"][-1] += "; python3 -V; sleep 3"

    team.apply(manifest)

    check_held_until_the_last_pod(team, 2)
    assert team.get("service", "own") == before
    assert services(team) == ["own"]


def test_the_rest_are_unchanged(release, team):
    opted_out = job(metadata={"name": "a", "annotations": {"muster/inject": "false"}})
    database = statefulset()
    pod_spec(database)["containers"][0] |= {"image": "postgres:17", "command": ["postgres"]}
    labelled = job(metadata={"name": "a", "labels": LABELLED})
    cases = [(team, opted_out), (team, job(1)), (team, database), (release.home, labelled)]
    admitted = [preview(*each) for each in cases]
    team.kubectl("label", "namespace", team.name, "muster/inject-")
    until(lambda: not is_gated(preview(team, job())), "an unlabelled namespace to be left alone")

    for each in [*admitted, preview(team, job())]:
        assert "muster/" not in json.dumps(each["spec"])
        assert not is_gated(each)
        assert "injector.muster" not in json.dumps(each["metadata"])
    assert is_gated(preview(team, labelled))


def test_an_audit_changes_and_creates_nothing(release, team):
    team.kubectl("label", "--overwrite", "namespace", team.name, "muster/inject=audit")
    until(lambda: not is_gated(preview(team, job())), "the new label to count")

    stored = send(team, job(**unscheduled()), "create")

    assert "muster/" not in json.dumps(stored)
    assert services(team) == []
    assert release.count("audited peer gated") == 1


def test_a_jobsets_child_is_not_injected_twice(team):
    """The JobSet is an object of a real API, and the test makes its Jobs as the operator would."""
    version = {"name": "v1alpha2", "served": True, "storage": True}
    version["schema"] = {
        "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    }
    spec = {"group": "jobset.x-k8s.io", "scope": "Namespaced", "versions": [version]}
    spec["names"] = {"kind": "JobSet", "plural": "jobsets"}
    name = "jobsets.jobset.x-k8s.io"
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    is_ours = not team.attempt("get", "crd", name)
    if is_ours:
        team.apply(definition | {"metadata": {"name": name}, "spec": spec})
        team.kubectl("wait", f"crd/{name}", "--for=condition=Established")
    try:
        jobset = preview(team, workload("jobset", "train-driver-0-0.train"))
    finally:
        if is_ours:
            team.kubectl("delete", "crd", name)

    children, _ = operators.jobset(jobset)

    for child in children:
        sent, stored = pod_spec(child), pod_spec(preview(team, child))
        names = [each["name"] for each in stored["initContainers"]]
        assert names == [each["name"] for each in sent["initContainers"]]
        assert names.count("muster") == 1
        assert stored["subdomain"] == "train"
    assert len(children) == 2


@pytest.mark.parametrize("gate", ["init", "exec"])
def test_an_owner_applies_its_child_again_with_no_error_and_no_write(team, gate):
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner"}}
    uid = send(team, owner, "create")["metadata"]["uid"]
    owners = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]
    metadata = {"name": "train", "ownerReferences": owners, "annotations": {"muster/gate": gate}}
    child = job(metadata=metadata, **unscheduled())
    child["spec"]["suspend"] = True
    apply = ["apply", "--server-side", "--field-manager=owner"]
    assert is_gated(send(team, child, *apply))
    team.await_job("train", "Suspended")
    first = team.get("job", "train")
    time.sleep(1)  # a write in the same second would not show in the managed fields' times

    for _ in range(3):
        assert send(team, child, *apply) == first

    child["spec"]["suspend"] = False
    pod_spec(child)["nodeSelector"] = {"kubernetes.io/os": "linux"}
    resumed = send(team, child, *apply)
    assert pod_spec(resumed) == pod_spec(first) | {"nodeSelector": {"kubernetes.io/os": "linux"}}


def test_a_job_runs_ungated_if_it_cannot_be_read_or_given_a_service(release, team):
    unreadable = job(metadata={"name": "odd", "annotations": {"muster/timeout": "soon"}})
    team.kubectl("create", "quota", "none", "--hard=services=0")
    until(lambda: team.get("quota", "none")["status"], "the quota to count")

    stored = [send(team, each, "create") for each in (unreadable, job())]

    assert not any(map(is_gated, stored))
    team.await_job("odd", "Complete")
    team.await_job("train", "Complete")
    assert (release.count("skipped no_room"), release.count("skipped invalid")) == (1, 1)


def test_a_resize_is_followed(team):
    manifest = statefulset(3, labels=LABELLED)
    pod_spec(manifest).update(unscheduled())
    team.apply(manifest)
    team.pods(3)

    manifest["spec"]["replicas"] = 2
    team.apply(manifest)
    team.kubectl("delete", "pods", "--all", "--ignore-not-found")
    team.schedule(*team.pods(2))

    team.start_times(team.pods(2))
    assert len(team.peers("train-0")) == 2


def test_upgrading_stopping_and_removing_it_restart_nothing_and_hold_up_nothing(release, team):
    def running():
        pods = team.get("pods", "--selector", "app=train")["items"]
        specs = [team.get("statefulset", "train")["spec"], team.get("job", "held")["spec"]]
        return [each["metadata"]["uid"] for each in pods], specs

    def runs_ungated(name):
        assert not is_gated(send(team, job(metadata={"name": name}), "create"))
        team.await_job(name, "Complete")

    gated, held = statefulset(labels=LABELLED), job(metadata={"name": "held"}, **unscheduled())
    team.apply(gated)
    team.start_times(team.pods(2))
    team.apply(held)
    before, secret = running(), release.home.get("secret", "muster-injector")["data"]

    shared = {"shareProcessNamespace": True}
    release.install(defaults={"log-format": "json"}, replicas=1, podSpec=shared)
    until(lambda: "MUSTER_LOG_FORMAT" in json.dumps(preview(team, job())), "the new default")
    until(lambda: len(release.home.get("pods")["items"]) == 1, "the old replicas to go")
    team.apply(gated, held)
    send(team, gated, "replace")
    # Another manager has written the wrapped command, which differs from the one in the file.
    send(team, gated, "apply", "--server-side", "--force-conflicts")
    assert running() == before
    assert release.home.get("secret", "muster-injector")["data"] == secret

    release.install(defaults={"log-format": "json"}, replicas=1, podSpec=shared, timeoutSeconds=1)
    release.signal("STOP")
    runs_ungated("slow")
    release.signal("CONT")

    release.home.kubectl("scale", DEPLOYMENT, "--replicas=0")
    until(lambda: not release.home.get("pods")["items"], "the injector to end")
    runs_ungated("down")

    release.helm("uninstall", "muster")
    assert running() == before
    assert services(team) == ["muster"]

    # With no injector, the file's own command replaces the wrapped one. The gate stays.
    assert is_gated(stored := send(team, gated, "apply"))
    assert trainer_of(stored)["command"] == trainer_of(gated)["command"]
