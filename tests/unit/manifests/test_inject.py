"""What `muster inject` adds to a workload."""

import itertools
import subprocess
import sys

import pytest
import yaml

from tests.unit.manifests.command import (
    IMAGE,
    KINDS,
    WORKLOADS,
    gated,
    inject,
    left_alone,
    lint,
    load,
    named,
    pod_spec,
    sample,
    sidecar_of,
    templates,
)

GATES = ["probe", "init", "exec", "none"]
WORKABLE = [
    (kind, gate)
    for kind, gate in itertools.product(KINDS, GATES)
    if kind not in ("pytorchjob", "tfjob") or gate in ("exec", "none")
]
CLIENT = ["/run/muster/wait"]


def init_names(objects):
    return [each["name"] for each in pod_spec(objects)["initContainers"]]


def test_it_is_a_filter_and_reads_a_file_too():
    command = [sys.executable, "-m", "sidecar", "inject", "--image", IMAGE]

    piped = subprocess.run(command, input=sample("job"), capture_output=True, text=True)

    assert piped.stdout == inject("", str(WORKLOADS / "job.yaml")).out
    assert [each["kind"] for each in yaml.safe_load_all(piped.stdout)] == ["Job", "Service"]
    assert "added the headless Service 'muster-train'" in piped.stderr


@pytest.mark.parametrize(("kind", "gate"), WORKABLE)
def test_the_result_passes_lint_and_a_second_run_changes_nothing(kind, gate):
    once = inject(sample(kind), "--gate", gate, "--timeout", "45").out

    twice = inject(once)

    assert (twice.out, twice.err) == (once, "")
    assert (lint(once).code, lint(once).out) == (0, "")


@pytest.mark.parametrize(
    ("gate", "names", "probed"),
    [
        ("init", ["muster", "muster-wait"], None),
        ("probe", ["muster"], "/ready?wait=5"),
        ("exec", ["muster"], None),
        ("none", ["muster"], None),
    ],
)
def test_each_gate_has_its_containers(gate, names, probed):
    objects = inject(sample("job"), "--gate", gate).objects

    assert init_names(objects) == names
    assert sidecar_of(objects).get("startupProbe", {}).get("httpGet", {}).get("path") == probed


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(GATES, 2)))
def test_changing_the_gate_leaves_nothing_of_the_old_one(first, second):
    changed = inject(inject(sample("job"), "--gate", first).out, "--gate", second)

    assert changed.objects == inject(sample("job"), "--gate", second).objects


@pytest.mark.parametrize("gate", GATES)
def test_the_sidecar_expects_a_probe_for_events_exactly_where_it_has_one(gate):
    sidecar = sidecar_of(gated(load("job"), "--gate", gate, "--listen", ":7500"))

    asked = sidecar.get("livenessProbe", {}).get("httpGet")
    assert asked == ({"path": "/v1/events", "port": 7500} if gate in ("init", "exec") else None)
    assert ("MUSTER_EXPLAIN_AFTER" in str(sidecar)) == bool(asked)


def test_a_pytorchjob_gets_the_exec_gate():
    for template in templates(inject(sample("pytorchjob"), "--timeout", "1.5").objects):
        command = template["spec"]["containers"][0]["command"]
        assert command == [*CLIENT, "--timeout", "1.5", "--supervise", "--", "torchrun", "train.py"]


def test_the_exec_gate_wraps_the_container_with_the_accelerator():
    job = load("job")
    containers = pod_spec(job)["containers"]
    containers[0]["resources"] = {"limits": {"nvidia.com/gpu": 8}}
    containers.insert(0, {"name": "logs", "image": "logs", "command": ["ship"]})

    logs, trainer = pod_spec(inject(job, "--gate", "exec").objects)["containers"]

    assert logs == containers[0]
    assert trainer["command"][:1] == CLIENT


def test_the_users_init_containers_finish_before_the_pod_counts():
    job = load("job")
    pod_spec(job)["initContainers"] = [{"name": "download", "image": "fetcher"}]

    assert init_names(inject(job).objects) == ["download", "muster", "muster-wait"]


def test_a_second_run_keeps_what_the_user_gave_the_sidecar():
    objects = inject(sample("job"), "--gate", "probe").objects
    required = {"name": "MUSTER_REQUIRE", "value": "tcp://store:9000"}
    sidecar_of(objects)["env"] += [required, {"name": "MUSTER_LISTEN", "value": ":7500"}]
    sidecar_of(objects)["resources"] = {"limits": {"memory": "1Gi"}}

    sidecar = sidecar_of(inject(objects).objects)

    assert required in sidecar["env"]
    assert sidecar["resources"]["requests"]["memory"] == "1Gi"
    assert sidecar["startupProbe"]["httpGet"]["port"] == 7500
    assert sidecar["ports"] == [{"name": "muster", "containerPort": 7500}]


def test_an_ordered_statefulset_and_its_service_are_repaired_aloud():
    result = inject(sample("statefulset"))

    workload, service = result.objects
    assert workload["spec"]["podManagementPolicy"] == "Parallel"
    assert service["spec"]["publishNotReadyAddresses"] is True
    assert "spec.podManagementPolicy: set to Parallel" in result.err
    assert "Service/peers: spec.publishNotReadyAddresses: set to true" in result.err


def test_observing_leaves_the_start_up_order_and_the_service_alone():
    workload, service = inject(sample("statefulset"), "--gate", "none").objects

    assert "podManagementPolicy" not in workload["spec"]
    assert "publishNotReadyAddresses" not in service["spec"]


@pytest.mark.parametrize("kind", ["job", "statefulset"])
def test_a_service_that_the_user_named_is_asked_for_and_never_printed(kind):
    workload = load(kind)
    workload["metadata"]["namespace"] = "team"
    if kind == "job":
        pod_spec(workload)["subdomain"] = "peers"

    example = left_alone(workload).partition("add this: ")[2].removesuffix(" (left as it is)")

    service = yaml.safe_load(example)
    assert service["metadata"].items() >= {"name": "peers", "namespace": "team"}.items()
    result, kept = gated([workload, service])
    assert kept == service
    assert templates(result)[0]["metadata"]["labels"].items() >= service["spec"]["selector"].items()
    assert inject(result).objects == [result]


def test_jobs_on_the_hosts_network_get_different_ports():
    jobs = [load("job") | {"metadata": {"name": name}} for name in ("train", "evaluate", "train-2")]
    jobs.append(load("job") | {"metadata": {"name": "train", "namespace": "other"}})
    ports = set()
    for job in jobs:
        pod_spec(job)["hostNetwork"] = True
        sidecar = sidecar_of(gated(job))
        (port,) = sidecar["ports"]
        assert named(sidecar["env"], "MUSTER_LISTEN")["value"] == f":{port['containerPort']}"
        ports.add(port["containerPort"])

    assert len(ports) == 4
    assert sidecar_of(gated(jobs[0], "--listen", ":7500"))["ports"][0]["containerPort"] == 7500


def test_a_headless_service_that_fits_is_used():
    spec = {"clusterIP": "None", "selector": {"job-name": "train"}}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "mine"}, "spec": spec}

    job, _ = inject([load("job"), service]).objects

    assert pod_spec(job)["subdomain"] == "mine"


def test_host_network_gets_cluster_dns():
    job = load("job")
    pod_spec(job)["hostNetwork"] = True

    assert pod_spec(inject(job).objects)["dnsPolicy"] == "ClusterFirstWithHostNet"


def test_a_migration_a_database_and_an_opted_out_workload_are_left_alone():
    migration, database, opted_out = load("job"), load("statefulset"), load("jobset")
    migration["metadata"]["name"] = "migrate"
    migration["spec"] = {"template": migration["spec"]["template"]}
    database["spec"]["replicas"] = 1
    opted_out["metadata"]["annotations"] = {"muster/inject": "false"}

    result = inject([migration, database, opted_out, load("job")])

    assert result.objects[:3] == [migration, database, opted_out]
    assert named(pod_spec(result.objects[3])["initContainers"], "muster")["image"] == IMAGE
    assert result.err.count("left as it is") == 3


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--timeout", "-1"), ("--timeout", "nan"), ("--gate", "door"), ("--image", "two words")],
)
def test_a_bad_flag_is_named(flag, value):
    result = inject(sample("job"), flag, value)

    assert (result.code, result.out) == (2, "")
    assert flag in result.err
