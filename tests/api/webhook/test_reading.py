"""What the injector reads from the cluster, and what it does when it cannot."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.api.webhook.workloads import is_gated, load, one_pod, stored_by
from tests.rig.job import eventually
from tests.unit.manifests.command import neighbour, pod_spec, templates

CLOSED = neighbour("NetworkPolicy", "closed", {"podSelector": {}, "ingress": []})
CLOSED["apiVersion"] = "networking.k8s.io/v1"


def test_a_policy_counts_from_the_next_review_and_only_in_its_namespace(injector, api):
    assert is_gated(injector.admit(load("job")).manifest)

    api.add(CLOSED)

    admitted = injector.admit(load("job"))
    assert admitted.manifest == load("job")
    assert "NetworkPolicy/closed" in admitted.warnings
    assert is_gated(injector.admit(load("job"), namespace="other").manifest)


def test_a_limit_range_that_would_enlarge_the_pod_leaves_it_alone(injector, api):
    limits = [{"type": "Container", "min": {"memory": "128Mi"}}]
    api.add(neighbour("LimitRange", "bounds", {"limits": limits}))

    admitted = injector.admit(load("job"))

    assert (admitted.manifest, api.services) == (load("job"), {})
    assert "LimitRange/bounds" in admitted.warnings


def test_an_operator_too_old_for_sidecars_is_noticed(injector, api):
    """The injector keeps a definition for a while, so this one is of a version of its own."""
    job = load("pytorchjob") | {"apiVersion": "kubeflow.org/v0"}
    schema = {"items": {"properties": {"name": {"type": "string"}}}}
    for key in ("initContainers", "spec", "template"):
        schema = {"properties": {key: schema}}
    schema = {"additionalProperties": schema}
    for key in ("pytorchReplicaSpecs", "spec"):
        schema = {"properties": {key: schema}}
    versions = [{"name": "v0", "schema": {"openAPIV3Schema": schema}}]
    spec = {"group": "kubeflow.org", "names": {"kind": "PyTorchJob"}, "versions": versions}
    definition = neighbour("CustomResourceDefinition", "pytorchjobs.kubeflow.org", spec)
    api.add(definition | {"apiVersion": "apiextensions.k8s.io/v1"})

    admitted = injector.admit(job)

    assert admitted.manifest == job
    assert "upgrade its operator" in admitted.warnings


def test_the_last_service_that_a_quota_allows_is_left_for_the_user(injector, api):
    quota = neighbour("ResourceQuota", "few", {"hard": {"services": "3"}})
    api.add(quota | {"status": {"used": {"services": "2"}}})

    admitted = injector.admit(load("job"))

    assert (admitted.manifest, api.services) == (load("job"), {})
    assert "ResourceQuota/few" in admitted.warnings


def test_a_workload_that_is_no_group_costs_no_request(injector, api):
    injector.admit(one_pod())

    assert api.requests == []


def test_nothing_is_gated_without_the_right_to_read_the_policies(injector, api):
    api.forbidden = ["limitranges"]

    admitted = injector.admit(load("job"))

    assert admitted.manifest == load("job")
    assert "could not list limitranges" in admitted.warnings


def test_a_runtime_with_no_namespace_and_an_init_container_is_gated(injector, api):
    runtime = load("trainingruntime") | {"kind": "ClusterTrainingRuntime"}
    for template in templates(runtime):
        template["spec"]["initContainers"] = [{"name": "fetch", "image": "busybox"}]

    assert is_gated(injector.admit(runtime, namespace="").manifest)
    assert {namespace for _, namespace, *_ in api.requests} <= {None}


def test_reviews_that_wait_for_the_api_server_hold_up_no_other(injector, api):
    stored, answer = stored_by(injector, load("job")), Event()
    api.pause = lambda: answer.wait(30)

    with ThreadPoolExecutor(8) as callers:
        try:
            creates = [callers.submit(injector.admit, load("job"), namespace=n) for n in "abcdefgh"]
            eventually(lambda: {"a", "h"} <= {namespace for _, namespace, *_ in api.requests})
            updated = injector.admit(load("job", resourceVersion="7"), stored)
            assert not any(each.done() for each in creates)
        finally:
            answer.set()

    assert updated.manifest == stored
    assert all(is_gated(each.result().manifest) for each in creates)


@pytest.mark.parametrize("annotations", [{}, {"muster/check": "true"}])
def test_a_queue_that_is_named_after_our_review_gives_the_same_gate(injector, annotations):
    queue = {"kueue.x-k8s.io/queue-name": "default"}
    first = injector.admit(load("job", annotations=annotations)).manifest
    first["metadata"]["labels"] = queue

    second = injector.admit(first).manifest

    assert second == injector.admit(load("job", annotations=annotations, labels=queue)).manifest


def test_annotations_are_measured_in_bytes_as_the_api_server_does(injector):
    job = load("job", annotations={"notes": "训练" * 40_000})

    assert is_gated(injector.admit(job).manifest)


def test_a_workload_that_a_gate_would_make_too_large_is_left_alone(injector):
    job = load("job")
    pod_spec(job)["containers"][0]["env"] = [{"name": "DATA", "value": "x" * 1_309_000}]

    admitted = injector.admit(job)

    assert admitted.manifest == job
    assert "too large for the cluster to store" in admitted.warnings
