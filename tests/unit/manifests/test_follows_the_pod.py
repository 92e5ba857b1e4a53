"""Resources, users, images and deadlines: what `inject` adds follows what the pod has."""

import pytest

from tests.unit.manifests.command import (
    KINDS,
    annotated,
    gated,
    inject,
    left_alone,
    load,
    named,
    neighbour,
    pod_spec,
    sidecar_of,
    templates,
    trainer_of,
    variables_of,
    waiter_flags,
    whole,
)

GUARANTEED = {"limits": {"cpu": 8, "memory": "64Gi"}}
START = "--timeout 300 --on-timeout start"
SIDECAR = {"cpu": "250m", "memory": "96Mi"}


def job_with(resources, /, **pod_fields):
    job = load("job")
    trainer_of(job)["resources"] = resources
    pod_spec(job).update(pod_fields)
    return job


def added(objects, field):
    return [each.get(field) for each in pod_spec(objects)["initContainers"]]


def limit_range(**bounds):
    return neighbour("LimitRange", "bounds", {"limits": [{"type": "Container", **bounds}]})


@pytest.mark.parametrize(
    ("pod", "ours"),
    [
        ({"limits": {"nvidia.com/gpu": 8}}, None),
        ({"requests": {"cpu": 8}}, {"requests": {"cpu": "250m"}}),
        ({"requests": {"cpu": "100m"}}, {"requests": {"cpu": "100m"}}),
        (
            {"requests": {"cpu": 8}, "limits": {"memory": "1Gi"}},
            {"requests": SIDECAR, "limits": {"memory": "96Mi"}},
        ),
        (GUARANTEED, {"requests": SIDECAR, "limits": SIDECAR}),
    ],
)
def test_nothing_is_asked_for_or_limited_that_the_pod_does_not(pod, ours):
    assert added(gated(job_with(pod)), "resources") == [ours] * 2


@pytest.mark.parametrize("kind", KINDS)
def test_a_guaranteed_pod_of_any_kind_stays_guaranteed(kind):
    workload = whole(kind)
    for template in templates(workload):
        trainer_of(template)["resources"] = GUARANTEED

    for template in templates(gated(workload)):
        for container in template["spec"].get("initContainers", []):
            resources = container["resources"]
            assert resources["requests"] == resources["limits"]
            assert resources["limits"].keys() == {"cpu", "memory"}


def test_only_the_leaders_template_grows_with_the_group():
    workload = load("leaderworkerset")
    workload["spec"]["leaderWorkerTemplate"]["size"] = 2048
    for template in templates(workload):
        trainer_of(template)["resources"] = GUARANTEED

    leader, worker = (sidecar_of(t)["resources"]["limits"] for t in templates(gated(workload)))

    assert (leader, worker) == ({"cpu": "1000m", "memory": "352Mi"}, SIDECAR)


def test_pod_level_resources_are_shared():
    assert added(gated(job_with(GUARANTEED, resources=GUARANTEED)), "resources") == [None] * 2


def test_a_limit_range_in_the_input_bounds_the_amounts_and_its_defaults_count():
    bounds = limit_range(min={"memory": "128Mi"}, max={"cpu": "200m"})

    ours = {"requests": {"cpu": "200m", "memory": "128Mi"}, "limits": {"cpu": "200m"}}
    assert added(gated([job_with({}), bounds]), "resources") == [ours] * 2


@pytest.mark.parametrize(
    ("pod_fields", "others"),
    [
        ({}, [neighbour("ResourceQuota", "q", {"hard": {"limits.cpu": 32}})]),
        ({}, [limit_range(type="Pod", max={"memory": "64Gi"})]),
        ({"resources": GUARANTEED}, [limit_range(min={"memory": "64Mi"})]),
    ],
)
def test_a_workload_with_no_room_for_the_sidecar_is_left(pod_fields, others):
    assert "would be needed" in left_alone([job_with(GUARANTEED, **pod_fields), *others])


def test_a_queue_with_no_room_for_the_sidecar():
    job = job_with(GUARANTEED)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    flavors = [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 32}]}]
    api = "kueue.x-k8s.io/v1beta2"
    local = neighbour("LocalQueue", "team", {"clusterQueue": "all"}, api)
    queue = neighbour("ClusterQueue", "all", {"resourceGroups": [{"flavors": flavors}]}, api)

    assert "33000m would be needed" in left_alone([job, local, queue])


def test_a_runtime_follows_the_trainjobs_that_use_it():
    spec = {"runtimeRef": {"name": "torch"}, "trainer": {"resourcesPerNode": GUARANTEED}}
    user = neighbour("TrainJob", "llama", spec, "trainer.kubeflow.org/v1alpha1")

    assert sidecar_of(gated([load("trainingruntime"), user]))["resources"]["limits"].keys() == {
        "cpu",
        "memory",
    }


@pytest.mark.parametrize(
    ("limits", "count"),
    [
        ({"nvidia.com/gpu": 8, "rdma/hca": 4, "vpc.amazonaws.com/efa": 32}, "16"),
        ({"google.com/tpu": "4"}, "8"),
        ({"nvidia.com/gpu": 0, "nvidia.com/gpumem": 3000}, None),
    ],
)
def test_the_sidecar_is_told_how_many_accelerators_the_whole_pod_holds(limits, count):
    job = job_with({"limits": limits})
    pod_spec(job)["containers"].append(trainer_of(job) | {"name": "second"})

    assert variables_of(gated(job)).get("MUSTER_ACCELERATORS") == count


def test_resources_can_be_set():
    by_flag = gated(load("job"), "--cpu", "50m", "--memory", "80Mi")
    by_annotation = gated(annotated(load("job"), cpu="50m", memory="80Mi"))

    amounts = {"cpu": "50m", "memory": "80Mi"}
    for objects in (by_flag, by_annotation):
        assert sidecar_of(objects)["resources"] == {"requests": amounts, "limits": amounts}


def test_a_pod_that_names_no_user_or_profile_gets_none():
    sidecar, waiter = contexts = added(gated(load("job")), "securityContext")

    assert not any(each.keys() & {"runAsUser", "seccompProfile"} for each in contexts)
    assert "runAsNonRoot" not in waiter  # the trainer's image may well run as root
    assert sidecar["runAsNonRoot"]


def test_a_restricted_trainer_gets_restricted_company():
    restricted = {
        "runAsNonRoot": True,
        "runAsUser": 1000,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    job = load("job")
    trainer_of(job)["securityContext"] = restricted

    assert added(gated(job), "securityContext") == [restricted] * 2


def test_added_containers_do_not_inherit_root_from_the_pod():
    contexts = added(gated(job_with({}, securityContext={"runAsUser": 0})), "securityContext")

    assert [each["runAsUser"] for each in contexts] == [65532] * 2


def test_two_containers_with_accelerators_are_both_held_by_the_exec_gate():
    job = job_with({"limits": {"google.com/tpu": 2}})
    pod_spec(job)["containers"].append(trainer_of(job) | {"name": "second", "image": "other"})

    for container in pod_spec(gated(job, "--gate", "exec"))["containers"]:
        assert container["command"][0] == "/run/muster/wait"


def queued(workload):
    workload["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "gpus"}
    return workload


def elastic():
    workload = load("pytorchjob")
    workload["spec"]["elasticPolicy"] = {"minReplicas": 1, "maxReplicas": 64}
    return workload


def wrapped(workload):
    spec = {"components": [{"template": workload}]}
    return neighbour("AppWrapper", "outer", spec, "workload.codeflare.dev/v1beta2")


@pytest.mark.parametrize(
    ("workload", "arguments", "flags"),
    [
        (load("job"), [], "--timeout 600"),
        (queued(load("job")), [], "--timeout 600 --on-timeout start"),
        (wrapped(load("job")), [], "--timeout 600 --on-timeout start"),
        (job_with({}, restartPolicy="OnFailure"), [], "--timeout 600 --on-timeout start"),
        (load("leaderworkerset"), [], "--timeout 600 --on-timeout start"),
        (whole("statefulset"), ["--on-timeout", "start"], "--timeout 600 --on-timeout start"),
        (queued(load("job")), ["--timeout", "600"], "--timeout 600 --on-timeout fail"),
        (load("job") | {"spec": load("job")["spec"] | {"maxFailedIndexes": 1}}, [], START),
        (load("jobset"), ["--check", "true"], "--timeout 600 --on-timeout fail"),
        (whole("statefulset"), ["--preflight", "strict"], "--timeout 600 --on-timeout fail"),
        (whole("statefulset"), ["--timeout", "0"], "--timeout 0"),
        (queued(load("job")), ["--require", "dns://store"], "--timeout 2400 --on-timeout fail"),
        (elastic(), ["--agree", "id"], "--timeout 600 --on-timeout fail"),
        (
            load("job"),
            ["--check", "true", "--on-timeout", "start"],
            "--timeout 600 --on-timeout start",
        ),
        (elastic(), [], START),
        (elastic(), ["--timeout", "20"], "--timeout 20 --on-timeout start"),
        (annotated(load("job"), timeout="45"), ["--timeout", "9"], "--timeout 45"),
        (annotated(wrapped(load("job")), timeout="45"), [], "--timeout 45"),
    ],
)
def test_every_gate_has_a_deadline_that_spends_no_retry_and_skips_no_condition(
    workload, arguments, flags
):
    assert waiter_flags(gated(workload, *arguments)).removesuffix(" --supervise") == flags


def mpi_worker(**fields):
    workload = load("mpijob")
    trainer_of(templates(workload)[1]).update({"command": None} | fields)
    return workload


@pytest.mark.parametrize(
    ("workload", "check"),
    [
        (load("mpijob"), "tcp:2200"),
        (mpi_worker(readinessProbe={"tcpSocket": {"port": 2022}}), "tcp:2022"),
        (annotated(mpi_worker(), ssh_port="222"), "tcp:222"),
        (mpi_worker(), "dns"),
        (mpi_worker(image="mpioperator/openmpi"), "dns"),
    ],
)
def test_a_launcher_waits_for_sshd_only_on_a_port_that_the_manifest_shows(workload, check):
    (result,) = gated(workload)

    assert named(sidecar_of(result)["env"], "MUSTER_PEER_CHECK")["value"] == check
    assert templates(result)[1] == templates(workload)[1]


def test_a_trainer_mpi_launcher_reads_each_trainjobs_hostfile():
    runtime = load("trainingruntime")
    runtime["spec"]["mlPolicy"] = {"numNodes": 1, "mpi": {}}
    launcher, node = ({"spec": {"template": each}} for each in templates(load("mpijob")))
    jobs = [{"name": "launcher", "template": launcher}, {"name": "node", "template": node}]
    runtime["spec"]["template"]["spec"]["replicatedJobs"] = jobs

    sidecar = sidecar_of(gated(runtime))

    assert named(sidecar["env"], "MUSTER_PEERS_FILE")["value"] == "/etc/mpi/hostfile"
    assert named(sidecar["volumeMounts"], "mpi-hostfile")["mountPath"] == "/etc/mpi"


@pytest.mark.parametrize("plugins", [{"mpi": ["--port=2200"]}, {"ssh": [], "svc": []}])
def test_volcanos_mpi_master_is_held_alone_and_is_not_restarted(plugins):
    workload = load("volcano")
    workload["spec"]["plugins"] = plugins
    for task, pod in zip(workload["spec"]["tasks"], templates(load("mpijob"))[::-1], strict=True):
        task["template"] = pod

    worker, master = templates(gated(annotated(workload, restarts="3")))

    assert "MUSTER_RESTARTS" not in str(master)
    assert "initContainers" not in worker["spec"]
    assert named(sidecar_of(master)["env"], "MUSTER_PEER_CHECK")["value"] == "tcp:2200"


@pytest.mark.parametrize("plugins", [None, {"svc": []}, {"pytorch": []}])
def test_volcano_is_told_to_publish_pods_that_are_not_ready(plugins):
    workload = load("volcano")
    workload["spec"]["plugins"] = plugins

    arguments = gated(workload)[0]["spec"]["plugins"]["svc"]

    assert "--publish-not-ready-addresses=true" in arguments
    assert ("--disable-network-policy=true" in arguments) == (plugins is None)


def test_what_inject_prints_is_short():
    assert inject(load("jobset")).err == (
        "muster: stdin:1: JobSet/train: gated 4 pods (init, starts anyway after 600 s), "
        "because it runs torchrun\n"
    )
