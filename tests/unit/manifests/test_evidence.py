"""Among other workloads, one is gated only on evidence, and its gate then costs it nothing."""

from pathlib import Path

import pytest

from tests.unit.manifests.command import (
    annotated,
    gated,
    inject,
    left_alone,
    lint,
    load,
    neighbour,
    pod_spec,
    sidecar_of,
    templates,
    trainer_of,
    waiter_flags,
)

EXAMPLES = Path(__file__).parents[3] / "examples"


def among_others(workload, *neighbours):
    """What became of the workload, and what was said, in a file that has a second Job."""
    other = load("job") | {"metadata": {"name": "other"}}
    other["spec"]["completions"] = other["spec"]["parallelism"] = 1
    result = inject([workload, other, *neighbours])
    assert (inject(result.out).out, lint(result.out).out) == (result.out, "")
    return result.objects[0], result.err.splitlines()[0]


def running(script, kind="job", **variables):
    workload = load(kind)
    for template in templates(workload):
        env = [{"name": name, "value": value} for name, value in variables.items()]
        trainer_of(template).update(command=["sh", "-c", script], env=env)
    return workload


@pytest.mark.parametrize(
    ("workload", "because"),
    [
        (running("cd /app && torchrun --nnodes $N --nproc-per-node 8 a.py"), "it runs torchrun"),
        (running("A=1 /usr/bin/mpirun fit"), "it runs mpirun"),
        (running("fit", MASTER_ADDR="lead"), "it uses MASTER_ADDR"),
        (
            running("fit --join train-driver-0-0.train:80", "jobset"),
            "it names the peer train-driver",
        ),
        (running("serve", "leaderworkerset"), "its kind is LeaderWorkerSet"),
        (annotated(running("fit"), timeout="5"), "it has muster/timeout"),
    ],
)
def test_the_line_of_a_gated_workload_says_what_the_evidence_was(workload, because):
    result, line = among_others(workload)

    assert sidecar_of(result)
    assert f"because {because}" in line


@pytest.mark.parametrize(
    "workload",
    [
        running("python3 sweep.py --out /runs/train-$JOB_COMPLETION_INDEX.json"),
        running("python3 shard.py", RANK="0", WORLD_SIZE="4", REDIS_MASTER_ADDR="cache"),
        running("torchrun --standalone a.py"),
        running("torchrun --nproc_per_node=8 a.py"),
        running("torchrun --nnodes=1 --master-addr=$POD_IP a.py"),
        running("fit --master_addr $MASTER_ADDR", MASTER_ADDR="localhost"),
        running("pip install deepspeed; python3 /opt/torchrun/a.py --deepspeed ds.json"),
        running("vllm serve model", "jobset"),
        running("store --join train-0.peers", "statefulset"),
    ],
)
def test_pods_that_may_each_work_alone_are_left_and_told_how_to_ask(workload):
    result, line = among_others(workload)

    assert result == workload
    assert 'annotate it with muster/inject: "true"' in line


@pytest.mark.parametrize(("topology", "is_gated"), [("4x4", True), ("2x2", False)])
@pytest.mark.parametrize("is_annotation", [False, True])
def test_a_tpu_slice_is_a_group_if_it_spans_hosts(topology, is_gated, is_annotation):
    job = running("python3 fit.py")
    pod_spec(job)["hostNetwork"] = True
    if is_annotation:
        annotations = {"cloud.google.com/gke-tpu-slice-topology": topology}
        templates(job)[0]["metadata"] = {"annotations": annotations}
    else:
        pod_spec(job)["nodeSelector"] = {"cloud.google.com/gke-tpu-topology": topology}
    trainer_of(job)["resources"] = {"limits": {"google.com/tpu": 4}}

    assert (among_others(job)[0] != job) == is_gated


def test_a_workload_given_alone_was_asked_for():
    assert "because it was given alone" in inject(running("python3 sweep.py")).err


def test_an_audited_workload_is_only_described():
    job = load("job")
    job["metadata"]["labels"] = {"muster/inject": "audit"}

    result = inject(job)

    assert result.objects == [job]
    assert "audit, nothing is changed: " in result.err
    assert "gated 4 pods" in result.err


def job_with(**resources):
    job = load("job")
    trainer_of(job)["resources"] = resources
    return job


def limit_range(**bounds):
    return neighbour("LimitRange", "bounds", {"limits": [{"type": "Container", **bounds}]})


@pytest.mark.parametrize(
    ("own", "bounds", "ours"),
    [
        ({"requests": {"cpu": "400m"}}, {}, {"requests": {"cpu": "0"}}),
        (
            {"limits": {"memory": "1Gi"}},
            {},
            {"requests": {"memory": "0"}, "limits": {"memory": "0"}},
        ),
        (
            {},
            {"defaultRequest": {"ephemeral-storage": "1Gi"}},
            {"requests": {"ephemeral-storage": "0"}},
        ),
        (
            {},
            {"max": {"memory": "1Gi"}},
            {"requests": {"memory": "0"}, "limits": {"memory": "96Mi"}},
        ),
    ],
)
def test_a_gate_that_nobody_asked_for_asks_for_nothing_and_opens_in_the_end(own, bounds, ours):
    result, _ = among_others(job_with(**own), limit_range(**bounds))

    assert sidecar_of(result)["resources"] == ours
    for container in pod_spec(result)["initContainers"]:
        assert container["resources"]["requests"] == ours["requests"]
    assert waiter_flags(result) == "--timeout 600 --on-timeout start"


@pytest.mark.parametrize(
    ("own", "neighbours"),
    [
        ({"limits": {"cpu": 8, "memory": "1Gi"}}, []),
        ({}, [limit_range(min={"memory": "128Mi"})]),
        ({"limits": {"cpu": 1}}, [limit_range(maxLimitRequestRatio={"cpu": 2})]),
        (
            {},
            [
                limit_range(max={"cpu": 2}),
                neighbour("ResourceQuota", "q", {"hard": {"limits.cpu": 99}}),
            ],
        ),
    ],
)
def test_where_a_sidecar_cannot_be_free_it_must_be_asked_for(own, neighbours):
    job = job_with(**own)

    result, line = among_others(job, *neighbours)

    assert (result, 'muster/inject: "true"' in line) == (job, True)
    assert sidecar_of(among_others(annotated(job, inject="true"), *neighbours)[0])


def test_a_gate_that_nobody_asked_for_keeps_no_pods_from_sharing_a_node():
    job = load("job")
    pod_spec(job)["hostNetwork"] = True

    result, line = among_others(job)

    assert (result, "from sharing a node" in line) == (job, True)
    trainer_of(job)["ports"] = [{"containerPort": 29500}]
    assert sidecar_of(among_others(job)[0])


def test_volcanos_topology_policy_gets_whole_cpus_or_no_gate():
    job = load("volcano")
    job["spec"]["tasks"][0]["topologyPolicy"] = "restricted"
    trainer_of(job)["resources"] = {"requests": {"cpu": 4}}

    for container in pod_spec(gated(job))["initContainers"]:
        assert container["resources"]["requests"]["cpu"] == "1000m"
    assert among_others(job)[0] == job


def test_volcanos_own_wait_and_its_partial_start_leave_a_job_alone():
    waiting, partial = load("volcano"), load("volcano")
    waiting["spec"]["plugins"]["pytorch"] = ["--wait-master-enabled=true"]
    partitions = {"totalPartitions": 3, "partitionSize": 1, "minPartitions": 2}
    partial["spec"]["tasks"][0]["partitionPolicy"] = partitions

    assert "wait for the master's port" in left_alone(waiting)
    assert "only 2 of 3 pods" in left_alone(partial)


def definition(*container_fields):
    schema = {"items": {"properties": {name: {"type": "string"} for name in container_fields}}}
    for name in ("initContainers", "spec", "template"):
        schema = {"properties": {name: schema}}
    schema = {"properties": {"pytorchReplicaSpecs": {"additionalProperties": schema}}}
    version = {"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"spec": schema}}}}
    spec = {"group": "kubeflow.org", "names": {"kind": "PyTorchJob"}, "versions": [version]}
    return neighbour("CustomResourceDefinition", "pytorchjobs", spec, "apiextensions.k8s.io/v1")


def test_an_operator_whose_crd_would_drop_the_sidecars_restart_policy():
    assert "upgrade its operator" in left_alone([load("pytorchjob"), definition("name")])
    assert gated([load("pytorchjob"), definition("name", "restartPolicy")])


@pytest.mark.parametrize("name", ["job", "restarts", "by-hand"])
def test_the_examples_pass_lint(name):
    result = lint((EXAMPLES / f"{name}.yaml").read_text())

    assert (result.code, result.out) == (0, "")
