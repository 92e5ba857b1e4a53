"""Updates to workloads that exist, and may be running."""

import json
import re
from copy import deepcopy
from pathlib import Path

import pytest

from tests.api.webhook.workloads import (
    for_every_kind,
    load,
    stored_by,
    variable,
)
from tests.unit.manifests.command import pod_spec, templates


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


# Each line has a workload as it was written, and as the injector of that release stored it.
RELEASED = {
    f"{path.stem}-{each['name']}": (each["written"], each["stored"])
    for path in sorted(Path(__file__).with_name("released").iterdir())
    for each in map(json.loads, path.read_text().splitlines())
}
MUTABLE = [name for name in RELEASED if re.search("statefulset|cronjob|leaderworkerset", name)]


@pytest.mark.parametrize("path", ["/inject", "/audit"])
@pytest.mark.parametrize(("written", "stored"), RELEASED.values(), ids=RELEASED)
def test_what_an_earlier_release_gated_survives_an_update(injector, written, stored, path):
    replaced = deepcopy(written)
    replaced["metadata"]["resourceVersion"] = "7"

    for update in (replaced, stored):
        admitted = injector.admit(update, stored, path=path)
        assert (admitted.manifest, admitted.warnings) == (stored, "")


@pytest.mark.parametrize("name", MUTABLE)
def test_an_earlier_releases_gate_is_replaced_whole_when_the_image_changes(injector, name):
    written, stored = deepcopy(RELEASED[name])
    update = deepcopy(stored)
    for manifest in (written, update):
        pod_spec(manifest)["containers"][0]["image"] = "example.com/trainer:2"

    admitted = injector.admit(update, stored).manifest

    assert containers(admitted) == containers(injector.admit(written).manifest)


def containers(manifest):
    """Without their commands, since a StatefulSet that exists gets a shorter deadline."""
    spec = pod_spec(manifest)
    return [each | {"command": None} for each in spec["initContainers"] + spec["containers"]]
