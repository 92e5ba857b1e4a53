"""`muster webhook`, asked over TLS about new workloads, as the API server asks it."""

from copy import deepcopy

import pytest

from sidecar.manifests.kinds import READERS
from sidecar.webhook.cluster import SHARED, shared_service
from tests.api.webhook.workloads import (
    EVERY_KIND,
    RECORD,
    for_every_kind,
    is_gated,
    job_under,
    load,
    one_pod,
    own_service,
    variable,
    waiter_flags,
)
from tests.unit.manifests.command import inject, pod_spec, sidecar_of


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
    without_command = job_under("own")
    pod_spec(without_command)["containers"][0] |= {"command": None, "args": ["mpirun"]}

    wrapped, left = injector.admit(job_under("own")), injector.admit(without_command)

    assert "gated 4 pods (exec, " in wrapped.warnings
    assert pod_spec(wrapped.manifest)["containers"][0]["command"][0] == "/run/muster/wait"
    assert "muster-wait" not in str(wrapped.manifest)
    assert left.manifest == without_command
    assert "Service/own: spec.publishNotReadyAddresses: " in left.warnings
    assert api.services == {"own": own_service()}


def test_a_service_that_the_user_named_is_never_made(injector, api):
    admitted = injector.admit(job_under("own"))

    assert (admitted.manifest, api.services) == (job_under("own"), {})
    assert "the Service 'own', which was not found" in admitted.warnings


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
    assert flags(upgraded, timeout="90") == "--timeout 90 --on-timeout start"
    assert flags(injector, timeout="90") == "--timeout 90"


def test_a_job_that_just_fills_an_assumed_quota_is_left_alone(upgraded):
    job = load("job") | {"metadata": {"name": "train", "labels": {"muster/inject": "true"}}}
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


def test_a_sweep_is_left_alone_at_no_cost_and_is_told_how_to_ask(injector, api):
    sweep = load("job")
    pod_spec(sweep)["containers"][0]["command"] = ["python3", "try_one_setting.py"]

    admitted = injector.admit(sweep)

    assert (admitted.manifest, api.requests) == (sweep, [])
    assert 'muster/inject: "true"' in admitted.warnings
    sweep["metadata"]["annotations"] = {"muster/inject": "true"}
    assert is_gated(injector.admit(sweep).manifest)


@pytest.mark.parametrize(
    "condition", [{"check": "exit 1"}, {"preflight": "strict"}, {"require": "dns://store"}]
)
def test_only_its_author_can_have_a_condition_skipped(injector, upgraded, condition):
    def told(by, **more):
        annotations = {f"muster/{name}": value for name, value in (condition | more).items()}
        return by.admit(load("job", annotations=annotations)).warnings

    assert "fails after 600 s" in told(injector)
    assert "fails after 45 s" in told(upgraded)
    assert "starts anyway after 600 s" in told(injector, **{"on-timeout": "start"})


@pytest.mark.parametrize(
    ("annotations", "program"),
    [({}, "/run/muster/wait"), ({"muster/diagnose": "false"}, "torchrun")],
)
def test_the_trainer_is_watched_unless_an_annotation_says_no(injector, annotations, program):
    admitted = injector.admit(load("job", annotations=annotations)).manifest

    assert is_gated(admitted)
    assert pod_spec(admitted)["containers"][0]["command"][0] == program


def test_a_copy_with_a_corrected_image_does_not_wait_in_the_old_one(injector):
    copy = injector.admit(load("job")).manifest
    pod_spec(copy)["containers"][0]["image"] = "example.com/corrected:1"

    admitted = injector.admit(copy).manifest

    assert pod_spec(admitted)["initContainers"][-1]["image"] == "example.com/corrected:1"
