"""The checks of the trainer's container. Each has a real fault, and a look-alike that is sound."""

import shutil
import socket

import pytest

from tests.api.scenes import metric
from tests.rig.job import eventually, free_port
from tests.rig.namespaces import SIZE, ip
from tests.rig.supervised import Supervised


def start(job, faulty=1, env=None, prepare=None, options=()):
    """Two pods. In one, `prepare` is run in a mount namespace of its own."""
    private = ["unshare", "--mount", "sh", "-c", f'{prepare} && exec "$@"', "sh"] if prepare else []
    return [
        job.start(
            rank, *options, "--", "sh", "-c", "echo started; exec sleep 600", command="run",
            env=env if rank == faulty else None, wrapper=private * (rank == faulty),
        )
        for rank in range(2)
    ]  # fmt: skip


def warnings(pod, check):
    """The machine itself may have a small /dev/shm."""
    found = [each["what"] for each in pod.get("/peers").json["warnings"]]
    return found if check == "shm" else [what for what in found if "/dev/shm" not in what]


def check_outcome(pods, check, said):
    eventually(lambda: all("started" in pod.log for pod in pods))
    if said:
        for pod in pods:
            assert eventually(lambda pod=pod: warnings(pod, check)) == [said]
        assert said in pods[0].summary
        assert metric(pods[0], "muster_warnings", "check")[check] == 1
    else:
        assert pods[1].says("arrived last")
        assert warnings(pods[0], check) == []


@pytest.mark.parametrize(
    ("env", "check", "said"),
    [
        ({"NNODES": "4"}, "nnodes", "rank 1: NNODES is 4 in a group of 2"),
        ({"NNODES": "4", "PET_NNODES": "1:4"}, "nnodes", ""),
        (
            {"MASTER_ADDR": "jbo-0.svc"},
            "master_addr",
            "rank 1: MASTER_ADDR=jbo-0.svc does not resolve",
        ),
        ({"MASTER_ADDR": "job-0.svc.ml"}, "master_addr", ""),
        (
            {"NCCL_SOCKET_IFNAME": "ib9"},
            "interface",
            "rank 1: NCCL_SOCKET_IFNAME=ib9 matches no interface",
        ),
        (
            {"GLOO_SOCKET_IFNAME": "l"},
            "interface",
            "rank 1: GLOO_SOCKET_IFNAME=l matches no interface",
        ),
        ({"NCCL_SOCKET_IFNAME": "ib9,l", "UCX_SOCKET_IFNAME": "^ib9"}, "interface", ""),
    ],
)
def test_a_variable_that_contradicts_the_group_or_the_pod(make_job, env, check, said):
    check_outcome(start(make_job(2), env=env), check, said)


PROXY = "http://user:secret@127.0.0.1:9"


@pytest.mark.parametrize(
    ("env", "variable"),
    [
        ({"https_proxy": PROXY, "no_proxy": "localhost,.svc,127.0.0.1"}, "https_proxy"),
        ({"http_proxy": PROXY, "NO_PROXY": "127.0.0.0/8"}, "http_proxy"),
        ({"HTTP_PROXY": PROXY, "NO_PROXY": f"{'a.example, ' * 60}127.1.0.0/16"}, ""),
        ({"grpc_proxy": PROXY, "no_grpc_proxy": "127.1.0.1", "http_proxy": ""}, ""),
    ],
)
def test_a_proxy_that_covers_the_peers(make_job, env, variable):
    pods = start(make_job(2), env=env)

    said = f"rank 1: {variable} also covers the peers' addresses" if variable else ""
    check_outcome(pods, "proxy", said)
    assert "secret" not in pods[0].get("/peers").text + pods[0].log + pods[1].log


@pytest.mark.system
def test_nccl_would_pick_an_interface_that_does_not_reach_the_peers(network):
    """Each pod has one more interface, listed before eth0. NCCL skips docker0 by its name, and
    the last two pods tell NCCL which to use.
    """
    for rank, name in enumerate(["br-1f2e", "docker0", "br-1f2e", "br-1f2e"]):
        pod = network.names[rank]
        ip(f"-n {pod} link add {name} type veth peer name end")
        ip(f"-n {pod} link delete eth0")
        ip(f"-n {network.names['hub']} link add pod{rank} type veth peer name eth0 netns {pod}")
        ip(f"-n {network.names['hub']} link set pod{rank} master switch up")
        for link, address in [(name, "172.18.0.1/16"), ("eth0", f"10.78.0.{rank + 1}/24")]:
            ip(f"-n {pod} address add {address} dev {link}")
            ip(f"-n {pod} link set {link} up")
        ip(f"-n {pod} link set end up")
    settings = network.job.directory / "nccl.conf"
    settings.write_text("NCCL_DEBUG=WARN\nNCCL_SOCKET_IFNAME=eth\n")
    envs = [{}, {}, {"NCCL_SOCKET_IFNAME": "eth0"}, {"NCCL_CONF_FILE": str(settings)}]
    network.serve_dns()

    for rank, env in zip(range(SIZE), envs, strict=True):
        env["GLOO_SOCKET_IFNAME"] = "eth0"
        network.start(rank, command="run", options=["--", "sleep", "600"], env=env)

    network.says(1, "released")
    group = network.shows(1, lambda group: "NCCL" in str(group["warnings"]))
    assert [
        (each["what"], each["hint"]) for each in group["warnings"] if "NCCL" in each["what"]
    ] == [
        (
            "rank 0: NCCL would use br-1f2e, but the peers are reached through eth0",
            "set NCCL_SOCKET_IFNAME=eth0, unless br-1f2e reaches them",
        )
    ]


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_master_port_that_is_taken(make_job, is_ours):
    port, other = free_port(), free_port()

    with socket.create_server(("127.0.0.1", port if is_ours else other)):
        pods = start(make_job(2), options=["--master-port", port])

        check_outcome(pods, "master_port", f"rank 0: the master port {port} is taken" * is_ours)


@pytest.mark.system
@pytest.mark.parametrize(("size", "said"), [("64m", "rank 1: /dev/shm is 64 MiB"), ("1g", "")])
def test_a_small_dev_shm(make_job, size, said):
    pods = start(make_job(2), prepare=f"mount -t tmpfs -o size={size} shm /dev/shm")

    check_outcome(pods, "shm", said)


@pytest.mark.system
@pytest.mark.parametrize(
    ("devices", "said"),
    [("infiniband", "rank 1: memlock is 64 KiB beside RDMA devices"), ("other", "")],
)
def test_a_small_memlock_limit_beside_rdma_devices(make_job, devices, said):
    prepare = (
        f"mount -t tmpfs dev /dev && mkdir /dev/{devices} && ulimit -l 64 && "
        'set -- setpriv --bounding-set -ipc_lock "$@"'
    )

    check_outcome(start(make_job(2), prepare=prepare), "memlock", said)


def test_strict_holds_on_a_warning_and_off_looks_at_nothing(make_job):
    held = start(make_job(2), env={"NNODES": "4"}, options=["--preflight", "strict"])
    unchecked = start(make_job(2), env={"NNODES": "4"}, options=["--preflight", "off"])

    assert "warning: rank 1: NNODES is 4" in held[0].up().says("held by --preflight strict")
    assert held[0].stays_shut(0)
    check_outcome(unchecked, "nnodes", "")


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("echo the secret; exit 3", "exit 3"),
        ("no-such-tool", "exit 127, not found"),
        ("sleep 600", "no end within 0.5s"),
        ("yes", "printed over 1 MiB"),
    ],
)
def test_a_check_that_fails_is_named_and_its_output_stays_in_its_pod(make_job, command, why):
    job = make_job(2)
    (job.directory / "check").write_text(command)
    check = ["--check", f"sh {job.directory}/check", "--check-timeout", 0.5]
    pods = Supervised(job, waiter=["--timeout", 2.5])
    pods.start(0)
    pods.start(1, *check)

    assert [waiter.exit_code() for waiter in pods.waiters.values()] == [124, 124]
    for rank in range(2):
        assert "rank 1 on node gpu-1 has not passed --check 1 (sh)" in pods.message(rank)
        assert f"[{why}]" in pods.message(rank)
    assert ("the secret" in pods.waiters[1].log) == ("secret" in command)
    assert "the secret" not in pods.sidecars[0].log + pods.sidecars[1].log + pods.waiters[0].log
    assert pods.starts() == []


def test_a_check_is_retried_and_runs_again_on_every_attempt(make_job):
    job = make_job(2)
    runs, go = job.directory / "runs", job.directory / "go"
    pods = Supervised(job, "--restarts", 1)
    pods.start(0)
    pods.start(1, "--check", f"test -e {go} && echo >>{runs}")
    pods.sidecars[0].up().says("[exit 1]")

    go.touch()
    pods.await_attempt(0)
    pods.end(0, 1)
    pods.await_attempt(1)

    assert runs.read_text() == "\n\n"


@pytest.mark.parametrize(
    ("outputs", "said"),
    [
        ("887", "rank 2 on node gpu-2 differs from the other 2"),
        ("788", "rank 0 on node gpu-0 differs from the other 2"),
        ("8877", "a tie, ranks 0-1 against ranks 2-3"),
    ],
)
def test_ranks_that_disagree_are_held_until_they_agree(make_job, outputs, said):
    job = make_job(len(outputs))
    pods = Supervised(job, run=True)
    for rank, output in enumerate(outputs):
        (job.directory / f"gpus-{rank}").write_text(output)
        pods.env = {"FILE": f"{job.directory}/gpus-{rank}", "MUSTER_AGREE": 'cat "$FILE"\necho a b'}
        pods.start(rank)

    line = pods.sidecars[1].up().says(f"`: {said}")
    assert "ranks disagree on `--agree 1 (cat) #" in line
    assert line.startswith(f"{job.size}/{job.size} present; ranks disagree")
    marked = [peer["state"] == "disagrees" for peer in pods.sidecars[1].get("/peers").json["peers"]]
    assert marked == [outputs.count(output) <= len(outputs) / 2 for output in outputs]
    assert pods.starts() == []
    for rank in range(job.size):
        (job.directory / f"gpus-{rank}").write_text("8\n")

    pods.await_attempt("none")


@pytest.mark.parametrize(
    ("members", "said"),
    [
        (
            "echo  8",
            "--agree cannot compare `--agree 1 (echo) #d3923` on rank 0 "
            "with `--agree 1 (echo) #f5ea3` on rank 1",
        ),
        ("echo 8\necho members only", ""),
    ],
)
def test_agree_commands_that_no_rank_shares_are_warned_of(make_job, members, said):
    job = make_job(2)
    job.env["MUSTER_AGREE"] = "echo 8"

    check_outcome(start(job, env={"MUSTER_AGREE": members}), "agree", said)


def test_an_expected_port_is_read_from_the_socket_table_and_never_dialled(make_job):
    job, port = make_job(2), free_port()
    leader, member = job.start(0), job.start(1, "--expect-port", port)
    assert leader.opens()

    leader.says(f"1/2 present; released; rank 1 does not listen on port {port}")
    assert leader.get("/ready?live=true").status == 503
    assert metric(leader, "muster_pods_not_listening") == 1
    with socket.create_server(("127.0.0.1", port)):
        leader.says(f"rank 1 listens on port {port} only on loopback")
    with socket.create_server(("0.0.0.0", port)) as server:
        assert all(pod.get("/ready?live=true&wait=20").status == 200 for pod in (leader, member))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_replacement_is_released_though_a_running_rank_does_not_listen_yet(make_job):
    job = make_job(2)
    leader, member = job.start_all("--expect-port", free_port())
    assert member.opens()

    member.kill()

    assert job.start(1, host=job.address(1, 1)).opens()
    assert leader.get("/ready?live=true").status == 503


def test_the_spare_port_is_closed_before_the_release(make_job):
    job = make_job(2)
    leader = job.start(0).up()
    port = leader.get("/v1/report").json["report"]["spare_port"]
    socket.create_connection((leader.host, port)).close()

    job.start(1)

    assert leader.opens()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((leader.host, port))


def test_strict_lets_a_restart_go_once_its_warning_has_passed(make_job):
    port = free_port()
    pods = Supervised(make_job(2), "--restarts", 1, "--preflight", "strict", "--master-port", port)
    if shutil.disk_usage("/dev/shm").total <= 64 << 20:
        pytest.skip("this machine's own /dev/shm would hold the group")
    pods.start_all().await_attempt(0)

    with socket.create_server(("127.0.0.1", port)):
        pods.end(1, 1)
        pods.sidecars[0].says("held by --preflight strict")

    pods.await_attempt(1)
