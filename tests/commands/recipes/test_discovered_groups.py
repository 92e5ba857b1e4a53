"""Groups that start with no roster, from what their platform tells each pod."""

from tests.rig.job import MUSTER, free_port

# As in docs/recipes.md, with `env` in the place of vLLM.
VLLM = """
export VLLM_HOST_IP=$MUSTER_LOCAL_ADDRESS
export GLOO_SOCKET_IFNAME=$MUSTER_INTERFACE NCCL_SOCKET_IFNAME=$MUSTER_INTERFACE
exec env
"""


def start(job, rank, name, command, env):
    address = job.address(rank)
    job.dns.records[f"{name}.ml.svc.cluster.local"] = [address]
    listen = {"MUSTER_LISTEN": f"{address}:{job.port}"}
    return job.sidecar([*MUSTER, *command], address, env | listen)


def start_lws_pod(job, rank, command):
    env = {
        "LWS_LEADER_ADDRESS": "llm-1.llm.ml",
        "LWS_GROUP_SIZE": str(job.size),
        "LWS_WORKER_INDEX": str(rank),
    }
    return start(job, rank, f"llm-1-{rank}.llm" if rank else "llm-1.llm", command, env)


def printed_environment(pod):
    assert pod.exit_code(60) == 0
    return dict(line.split("=", 1) for line in pod.log.splitlines() if "=" in line)


def test_leader_worker_set_gives_vllm_its_addresses_and_one_free_port(make_job):
    job = make_job(3)
    command = ["run", "--master-port", "auto", "--", "sh", "-c", VLLM]

    pods = {rank: start_lws_pod(job, rank, command) for rank in (2, 1, 0)}

    environments = [printed_environment(pods[rank]) for rank in range(3)]
    addresses = [job.address(rank) for rank in range(3)]
    for rank, env in enumerate(environments):
        assert (env["NODE_RANK"], env["NNODES"]) == (str(rank), "3")
        assert env["MUSTER_PEER_ADDRESSES"] == ",".join(addresses)
        assert (env["MASTER_ADDR"], env["VLLM_HOST_IP"]) == (addresses[0], addresses[rank])
        assert env["GLOO_SOCKET_IFNAME"] == env["NCCL_SOCKET_IFNAME"] == "lo"
        assert pods[rank].log.count("LWS_LEADER_ADDRESS and LWS_GROUP_SIZE") == 1
    [port] = {env["MASTER_PORT"] for env in environments}
    assert int(port) not in (0, 29500, job.port)


def test_peers_lists_this_pods_local_addresses(make_job):
    job = make_job(2)
    pods = [start_lws_pod(job, rank, ["serve"]) for rank in range(2)]

    assert all(pod.opens() for pod in pods)
    for pod in pods:
        listed = pod.get("/peers").json["local_addresses"]
        assert {"address": "127.0.0.1", "interface": "lo"} in listed


def test_a_stateful_set_needs_only_its_size(make_job, tmp_path):
    job, pods = make_job(2), []
    for rank in range(2):
        hosts = tmp_path / f"hosts-{rank}"
        hosts.write_text(f"{job.address(rank)} db-{rank}.db.ml.svc.cluster.local db-{rank}\n")
        env = {"MUSTER_HOSTNAME": f"db-{rank}", "MUSTER_ETC_HOSTS": str(hosts)}
        pods.append(start(job, rank, f"db-{rank}.db", ["run", "--size", 2, "--", "env"], env))

    assert [printed_environment(pod)["NODE_RANK"] for pod in pods] == ["0", "1"]


def test_a_pytorch_job_keeps_what_its_operator_set(make_job):
    job, port, pods = make_job(2), str(free_port()), []
    for rank, name in enumerate(["bert-master-0", "bert-worker-0"]):
        env = {"MASTER_ADDR": "bert-master-0", "MASTER_PORT": port, "WORLD_SIZE": "16"}
        env |= {"PET_NNODES": "2", "RANK": str(rank)}
        pods.append(start(job, rank, name, ["run", "--", "env"], env))

    for env in map(printed_environment, pods):
        assert (env["PET_MASTER_ADDR"], env["PET_MASTER_PORT"]) == ("bert-master-0", port)
        assert (env["NNODES"], env["WORLD_SIZE"]) == ("2", "16")
