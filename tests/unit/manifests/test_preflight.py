"""The warnings of preflight that `lint` can give. Each has a look-alike that is sound."""

import pytest

from tests.unit.manifests.command import (
    annotated,
    inject,
    lint,
    load,
    neighbour,
    pod_spec,
    trainer_of,
)

GPU = {"resources": {"limits": {"nvidia.com/gpu": 8}}}
RDMA = {"resources": {"limits": {"rdma/hca": 1}}}
SHM = {"volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}]}
SERVICE = neighbour(
    "Service",
    "peers",
    {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {"job-name": "train"}},
)


def job(trainer, pod):
    made = load("job")
    trainer_of(made).update(trainer)
    spec = pod_spec(made)
    spec |= pod | {
        "subdomain": "peers",
        "containers": spec["containers"] + pod.get("containers", []),
    }
    return made


def env(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


def shm(size):
    return {"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": size}}]}


def beside(port):
    return {"containers": [{"name": "b", "image": "b", "ports": [{"containerPort": port}]}]}


def warnings(*objects):
    result = lint(list(objects))
    assert (result.code, result.out) == (0, "")
    return result.err.splitlines()


@pytest.mark.parametrize(
    ("trainer", "pod", "told"),
    [
        (GPU, {}, "/dev/shm is 64 MiB"),
        (GPU | SHM, shm("64Mi"), "/dev/shm is 64Mi"),
        (GPU | SHM, shm("8Gi"), ""),
        (GPU, {"hostIPC": True}, ""),
        ({"resources": {"limits": {"google.com/tpu": 4}}}, {}, ""),
        (RDMA, {}, "add IPC_LOCK"),
        (RDMA | {"securityContext": {"capabilities": {"add": ["IPC_LOCK"]}}}, {}, ""),
        (env(NNODES="8"), {}, "is 8 in a group of 4"),
        (env(NNODES="8") | {"args": ["--nnodes=2:4"]}, {}, ""),
        ({"args": ["--nnodes", "2"]}, {}, "is 2 in a group of 4"),
        (env(MASTER_ADDR="localhost"), {}, "find only themselves"),
        (env(MASTER_ADDR="train-0.perrs"), {}, "rank 0 is 'train-0.peers'"),
        (env(MASTER_ADDR="train-0"), {}, "rank 0 is 'train-0.peers'"),
        (env(MASTER_ADDR="train-0.peers.ml.svc"), {}, ""),
        (env(MASTER_ADDR="store.example.com"), {}, ""),
        ({}, beside(29500), "29500 is the master port"),
        (env(MASTER_PORT="1234"), beside(29500), ""),
    ],
)
def test_what_a_pod_template_shows(trainer, pod, told):
    found = warnings(job(trainer, pod), SERVICE)

    assert [told in line for line in found] == [True] * bool(told)


@pytest.mark.parametrize(
    ("ports", "count"),
    [
        ([{"port": 7411}, {"port": 29500}], 1),
        ([{"port": "muster"}], 1),
        ([{"port": 1024, "endPort": 65535}], 0),
        ([], 0),
    ],
)
def test_a_policy_that_opens_only_some_ports(ports, count):
    spec = {"podSelector": {}, "ingress": [{"ports": ports}]}
    policy = neighbour("NetworkPolicy", "fence", spec, "networking.k8s.io/v1")

    found = warnings(job({}, {}), SERVICE, policy)

    assert ["allow every TCP port" in line for line in found] == [True] * count


def test_inject_does_not_repeat_them_and_off_silences_them():
    assert "warning" not in inject([job(GPU, {}), SERVICE]).err
    assert warnings(annotated(job(GPU, {}), preflight="off"), SERVICE) == []
