"""What an earlier release injected becomes what this one makes of the same workload.

Each line of `released/COMMIT.jsonl` has a workload, and what that release's `inject` made of it.
"""

import json
from pathlib import Path

import pytest

from tests.unit.manifests.command import (
    gated,
    inject,
    lint,
    load,
    pod_spec,
    sidecar_of,
    templates,
    variables_of,
)

RELEASED = {
    f"{path.stem}-{each['written']['metadata']['name']}": (each["written"], each["injected"])
    for path in Path(__file__).with_name("released").glob("*.jsonl")
    for each in map(json.loads, path.read_text().splitlines())
}
# That release overwrote these workloads' own retry policies, so only their pods can be compared.
OVERWRITTEN = ("2f5cdb6-set", "2f5cdb6-torch")


@pytest.mark.parametrize("name", sorted(RELEASED))
def test_the_result_is_that_of_a_first_run(name):
    fresh, upgraded = map(gated, RELEASED[name])

    assert templates(upgraded) == templates(fresh)
    assert upgraded == fresh or name in OVERWRITTEN


@pytest.mark.parametrize("name", sorted(n for n in RELEASED if n.startswith("7ec42c9")))
def test_lint_faults_only_the_policy_under_which_a_dead_node_wedges_the_job(name):
    assert lint(RELEASED[name][1]).code == name.endswith("final")


def test_giving_up_no_longer_ends_a_jobset_that_restarts():
    (jobset,) = gated(RELEASED["2f5cdb6-set"][1])

    assert jobset["spec"]["failurePolicy"] == {"maxRestarts": 2}
    assert "podFailurePolicy" not in jobset["spec"]["replicatedJobs"][0]["template"]["spec"]


def test_a_pytorchjob_is_retried_a_limited_number_of_times():
    result = inject(RELEASED["2f5cdb6-torch"][1])

    spec = result.objects[0]["spec"]
    assert spec["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] == "OnFailure"
    assert spec["runPolicy"] == {"backoffLimit": 24, "cleanPodPolicy": "Running"}
    assert "took out the retry policy" in result.err


def test_rules_like_those_of_an_earlier_release_stay_where_the_user_wrote_them():
    written, (injected, _) = RELEASED["7ec42c9-final"]
    policy = injected["spec"]["podFailurePolicy"]
    job = written | {"spec": written["spec"] | {"backoffLimit": 2, "podFailurePolicy": policy}}

    assert gated(job)[0]["spec"]["podFailurePolicy"]["rules"][-2:] == policy["rules"]


def test_what_the_user_added_by_hand_is_carried_over():
    objects = gated(load("job"), "--log-format", "json")
    secret = {"name": "MUSTER_REQUIRE", "valueFrom": {"secretKeyRef": {"name": "s", "key": "url"}}}
    mount = {"name": "certificates", "mountPath": "/etc/ssl"}
    sidecar_of(objects)["env"] += [secret, {"name": "TZ", "value": "UTC"}]
    sidecar_of(objects)["volumeMounts"].append(mount)
    sidecar_of(objects)["imagePullPolicy"] = "Always"
    pod_spec(objects)["initContainers"].append({"name": "after-the-gate", "image": "tools"})

    again = gated(objects)

    assert pod_spec(again)["initContainers"][-1]["name"] == "after-the-gate"
    assert variables_of(again).items() >= {"TZ": "UTC", "MUSTER_LOG_FORMAT": "json"}.items()
    assert secret in sidecar_of(again)["env"]
    assert mount in sidecar_of(again)["volumeMounts"]
    assert sidecar_of(again)["imagePullPolicy"] == "Always"
