"""Workloads that a gate would harm, and their near neighbours that it would not."""

import json

import pytest

from tests.unit.manifests import operators
from tests.unit.manifests.command import (
    annotated,
    gated,
    inject,
    left_alone,
    lint,
    load,
    neighbour,
    pod_spec,
    templates,
    trainer_of,
    variables_of,
    waiter_flags,
    whole,
)

OWN_SERVICE = [
    ("jobset", {"jobset.sigs.k8s.io/jobset-name": "train"}),
    ("leaderworkerset", {"leaderworkerset.sigs.k8s.io/name": "train"}),
    ("volcano", {"volcano.sh/job-name": "train"}),
]


@pytest.mark.parametrize(("kind", "selector"), OWN_SERVICE)
def test_a_service_that_takes_the_operators_place_is_repaired_or_named(kind, selector):
    def service(**spec):
        return neighbour("Service", "train", {"clusterIP": "None", "selector": selector} | spec)

    assert gated([whole(kind), service()])[1]["spec"]["publishNotReadyAddresses"]
    leader_only = service(selector=selector | {"role": "leader"})
    assert "does not select all pods" in left_alone([whole(kind), leader_only])
    assert "is not headless" in left_alone([whole(kind), service(clusterIP="")])
    assert "only some DNS servers" in left_alone([whole(kind), service(clusterIP="")])


def test_a_workload_that_is_left_alone_leaves_its_service_unrepaired_too():
    workload = load("statefulset")
    trainer_of(workload)["ports"] = [{"containerPort": 7411}]
    service = neighbour("Service", "peers", {"clusterIP": "None", "selector": {"app": "train"}})

    assert "listens on port 7411 too" in left_alone([workload, service])


def test_a_job_that_kueue_may_shrink():
    job = load("job")
    job["metadata"]["annotations"] = {"kueue.x-k8s.io/job-min-parallelism": "2"}

    assert "Kueue may admit fewer than 4 pods" in left_alone(job)
    assert lint(job).code == 1


def with_init(kind, script, **fields):
    workload = json.loads(json.dumps(whole(kind)))
    container = {"name": "setup", "image": "busybox", "command": ["sh", "-c", script], **fields}
    templates(workload)[-1]["spec"]["initContainers"] = [container]
    return workload


@pytest.mark.parametrize(
    ("kind", "script"),
    [
        ("leaderworkerset", "until nc -z $(LWS_LEADER_ADDRESS) 6379; do sleep 1; done"),
        ("jobset", "until curl -s http://train-driver-0-0.train:8000; do sleep 1; done"),
        ("jobset", "while [ ! -f /shared/started ]; do sleep 1; done"),
        ("job", "[ $JOB_COMPLETION_INDEX = 0 ] || wait-for-it train-0.peers:29500"),
        ("volcano", "kubectl wait --for=condition=Ready pod -l role=worker"),
    ],
)
def test_an_init_container_that_waits_for_a_peer(kind, script):
    assert "seems to wait for a peer" in left_alone(with_init(kind, script))


def test_such_a_script_is_found_in_a_configmap():
    mounts = [{"name": "scripts", "mountPath": "/s"}]
    workload = with_init("leaderworkerset", "/s/run", volumeMounts=mounts)
    templates(workload)[-1]["spec"]["volumes"] = [{"name": "scripts", "configMap": {"name": "s"}}]
    scripts = neighbour("ConfigMap", "s", None) | {"data": {"run": "nc -z $LWS_LEADER_ADDRESS 80"}}

    assert "seems to wait for a peer" in left_alone([workload, scripts])


@pytest.mark.parametrize(
    "script",
    [
        "until getent hosts $(LWS_LEADER_ADDRESS); do sleep 1; done",
        "until nc -z database 5432; do sleep 1; done",
        "wget -O /data/train.tar https://example.com/train.tar",
        "echo $(LWS_LEADER_ADDRESS) > /shared/leader",
    ],
)
def test_an_init_container_that_ends_without_a_peers_trainer_is_no_obstacle(script):
    assert gated(with_init("leaderworkerset", script))


def leader_ready(probe):
    workload = load("leaderworkerset")
    workload["spec"]["startupPolicy"] = "LeaderReady"
    trainer_of(workload)["readinessProbe"] = probe
    return workload


def test_leader_ready_on_a_port_becomes_leader_first_on_that_port():
    (workload,) = gated(leader_ready({"tcpSocket": {"port": 6379}}))

    assert workload["spec"]["startupPolicy"] == "LeaderCreated"
    for template in templates(workload):
        wanted = {"MUSTER_LEADER_FIRST": "true", "MUSTER_MASTER_PORT": "6379"}
        assert variables_of(template).items() >= wanted.items()


@pytest.mark.parametrize("probe", [None, {"httpGet": {"path": "/health", "port": 8000}}])
def test_any_other_leader_ready_has_no_equal(probe):
    assert "start-up is ordered" in left_alone(leader_ready(probe))


def staged(**jobs):
    """Each job is (pods, {what it depends on: status})."""
    workload = load("jobset")
    pod = templates(workload)[0]
    workload["spec"]["replicatedJobs"] = [
        {
            "name": name,
            "dependsOn": [{"name": other, "status": status} for other, status in needs.items()],
            "template": {"spec": {"completions": pods, "parallelism": pods, "template": pod}},
        }
        for name, (pods, needs) in jobs.items()
    ]
    return workload


def rosters(workload):
    return [
        variables_of(each)["MUSTER_PEERS"] if "initContainers" in each["spec"] else None
        for each in templates(gated(workload))
    ]


def test_trainers_that_an_export_waits_for_are_a_group():
    workload = staged(fit=(8, {}), export=(1, {"fit": "Complete"}))

    assert rosters(workload) == ["train-fit-0-{0..7}.train", None]


def test_no_roster_spans_a_dependency_however_indirect():
    workload = staged(cache=(2, {}), load=(1, {"cache": "Ready"}), fit=(4, {"load": "Complete"}))

    assert rosters(workload) == ["train-cache-0-{0..1}.train", None, "train-fit-0-{0..3}.train"]


def test_two_downloads_are_not_each_others_peers():
    workload = staged(a=(1, {}), b=(1, {}), fit=(2, {"a": "Complete", "b": "Complete"}))

    assert rosters(workload) == [None, None, "train-fit-0-{0..1}.train"]


def test_jobs_in_order_stay_in_order():
    workload = staged(first=(2, {}), second=(3, {}))
    workload["spec"]["startupPolicy"] = {"startupPolicyOrder": "InOrder"}

    assert rosters(workload) == ["train-first-0-{0..1}.train", "train-second-0-{0..2}.train"]
    assert gated(workload)[0]["spec"]["startupPolicy"] == {"startupPolicyOrder": "InOrder"}
    assert "Ready while held" in inject(workload, "--gate", "exec").err
    assert "muster-wait" in str(templates(gated(workload, "--gate", "exec"))[0])


@pytest.mark.parametrize(
    "metadata",
    [
        {"ownerReferences": [{"kind": "JobSet", "name": "train"}]},
        {"labels": {"jobset.sigs.k8s.io/jobset-name": "train"}},
    ],
)
def test_the_job_of_an_injected_jobset(metadata):
    child = operators.jobset(gated(load("jobset"))[0])[0][1]
    child["metadata"] |= metadata

    assert "its JobSet decides the group" in left_alone(child)
    assert lint(child).code == 0


@pytest.mark.parametrize("policy", [{"jax": {}}, {}])
def test_a_runtime_that_cannot_tell_the_sidecar_its_size(policy):
    runtime = load("trainingruntime")
    runtime["spec"]["mlPolicy"] = {"numNodes": 1, **policy}

    assert "each TrainJob sets its own size" in left_alone(runtime)


def policy(**spec):
    return neighbour("NetworkPolicy", "fence", {"podSelector": {}} | spec, "networking.k8s.io/v1")


@pytest.mark.parametrize(
    "spec",
    [
        {"ingress": [{"ports": [{"port": 29500}]}]},
        {"policyTypes": ["Ingress"]},
        {"ingress": [{"from": [{"podSelector": {"matchLabels": {"app": "gateway"}}}]}]},
        {"policyTypes": ["Egress"], "egress": [{"ports": [{"port": 53, "protocol": "UDP"}]}]},
    ],
)
def test_a_network_policy_that_shuts_the_sidecars_out(spec):
    assert "allow TCP port 7411" in left_alone([load("job"), policy(**spec)])


@pytest.mark.parametrize(
    "spec",
    [
        {"ingress": [{"from": [{"podSelector": {"matchLabels": {"job-name": "train"}}}]}]},
        {"ingress": [{"ports": [{"port": 1024, "endPort": 65535}]}]},
        {"podSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}},
    ],
)
def test_a_network_policy_that_lets_them_through(spec):
    assert gated([load("job"), policy(**spec)])


def test_a_mesh_whose_proxy_would_start_after_the_gate():
    job = load("job")
    templates(job)[0]["metadata"] = {"labels": {"sidecar.istio.io/inject": "true"}}

    assert "exempt port 7411" in left_alone(job)
    assert gated(job, "--gate", "exec")


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"command": None}, "command: is missing"),
        ({"readinessProbe": {"tcpSocket": {"port": 23456}}}, "names only while Ready"),
    ],
)
def test_a_pytorchjob_that_the_exec_gate_cannot_hold(change, told):
    workload = load("pytorchjob")
    trainer_of(workload).update(change)

    assert told in left_alone(workload)
    assert told in lint(workload).out


def test_bystanders_get_a_line_each_and_the_training_job_its_gate():
    plain, batch, database = load("job"), load("job"), whole("statefulset")
    del plain["spec"]["completionMode"]
    batch["spec"]["completions"] = 500
    trainer_of(database).update(image="example.com/ledger:3", command=["ledger"])
    ray = neighbour("RayCluster", "ray", {}, "ray.io/v1")

    result = inject([plain, batch, database, ray, load("jobset")])

    assert result.objects[:4] == [plain, batch, database, ray]
    told = ["not Indexed", "only 4 of 500", "nothing shows", "Ray's workers", "gated 4 pods"]
    assert all(a in b for a, b in zip(told, result.err.splitlines(), strict=True))
    assert lint(result.out).code == 0


def test_a_database_is_gated_only_when_asked_even_alone():
    database = whole("statefulset")
    trainer_of(database).update(image="postgres:16", command=None)

    assert "looks like a database" in left_alone(database)
    assert gated(annotated(database, inject="true"))


def test_a_statefulset_that_is_running_rolls_or_is_left():
    live = whole("statefulset")
    live["spec"]["serviceName"] = "muster-train"
    live["metadata"]["resourceVersion"] = "41"
    assert "Kubernetes forbids that" in left_alone(live)

    live["spec"]["podManagementPolicy"] = "Parallel"

    assert waiter_flags(gated(live)) == "--timeout 300 --on-timeout start"
    assert "delete its pods together" in inject(whole("statefulset")).err


def test_a_volcano_job_that_may_run_short():
    workload = load("volcano")
    workload["spec"]["minAvailable"] = 1

    assert "may run only 1 of 4 pods" in left_alone(workload)


def test_an_mpijob_of_the_old_operator():
    assert "uses no ssh" in left_alone(load("mpijob") | {"apiVersion": "kubeflow.org/v1"})


def test_a_gate_that_has_become_harmful_is_taken_out():
    job, service = gated(load("job"))
    job["spec"]["parallelism"] = 2

    result = inject([job, service])

    assert pod_spec(result.objects[0]).keys() == {"containers", "restartPolicy", "subdomain"}
    assert "took Muster out" in result.err


@pytest.mark.parametrize("kind", ["jobset", "trainingruntime"])
def test_runs_that_would_share_the_first_ones_service(kind):
    workload = load(kind)
    spec = workload["spec"] if kind == "jobset" else workload["spec"]["template"]["spec"]
    spec["network"] = {"subdomain": "peers"}
    if kind == "jobset":
        assert gated(workload)
        workload["metadata"] = {"generateName": "train-"}
    for template in templates(workload):
        template["metadata"] = {"labels": {"app": "train"}}
    shared = neighbour("Service", "peers", {"clusterIP": "None", "selector": {"app": "train"}})

    assert "later runs have no names" in left_alone(workload)
    assert gated([workload, shared])


def test_a_workload_that_cannot_be_read_does_not_stop_the_others():
    unlabelled, dotted = load("trainingruntime"), load("job") | {"metadata": {"name": "v1.2"}}
    (part,) = unlabelled["spec"]["template"]["spec"]["replicatedJobs"]
    part["name"] = "workers"
    del part["template"]["metadata"]

    result = inject([unlabelled, dotted, load("jobset")])

    assert result.objects[:2] == [unlabelled, dotted]
    told = ["none of these is the trainer", "cannot be part of a host name", "gated 4 pods"]
    assert all(a in b for a, b in zip(told, result.err.splitlines(), strict=True))
    assert inject(dotted).code == 2
