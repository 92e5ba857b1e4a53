"""With several interfaces and a hostname on loopback, a pod exports what its peers reach."""

import os
import subprocess

import pytest

from tests.rig.job import MUSTER

pytestmark = pytest.mark.system

# The network that joins the pods, and one that holds the default route and leads nowhere.
FAMILIES = {
    "ipv4": ("10.77.0.{}", "/24", "10.66.0.{}"),
    "ipv6": ("fd77::{}", "/64 nodad", "fd66::{}"),
}


def ip(line):
    subprocess.run(["ip", *line.split()], check=True)


@pytest.fixture
def namespaces():
    names = [f"muster-{os.getpid()}-{rank}" for rank in range(2)]
    try:
        for name in names:
            ip(f"netns add {name}")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def wire(namespaces, shared, prefix, decoy):
    for name in namespaces:
        ip(f"-n {name} link add eth0 type veth peer name eth0-end")
    ip(f"-n {namespaces[0]} link add data0 type veth peer name data1 netns {namespaces[1]}")
    for rank, name in enumerate(namespaces):
        for link in ("lo", "eth0", "eth0-end", f"data{rank}"):
            ip(f"-n {name} link set {link} up")
        ip(f"-n {name} address add {decoy.format(rank + 1)}{prefix} dev eth0")
        ip(f"-n {name} address add {shared.format(rank + 1)}{prefix} dev data{rank}")
        ip(f"-n {name} route add default via {decoy.format(99)}")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_exported_address_and_interface_are_those_that_peers_reach(
    namespaces, make_job, tmp_path, family
):
    wire(namespaces, *FAMILIES[family])
    addresses = [FAMILIES[family][0].format(rank + 1) for rank in range(2)]
    job, pods = make_job(2), []
    show = "echo got $MUSTER_LOCAL_ADDRESS $MUSTER_INTERFACE $MASTER_ADDR $MUSTER_PEER_ADDRESSES"

    for rank, name in enumerate(namespaces):
        hosts = tmp_path / f"hosts-{rank}"
        hosts.write_text(f"127.0.1.1 node-{rank}\n{addresses[1 - rank]} node-{1 - rank}\n")
        env = {"MUSTER_HOSTNAME": f"node-{rank}", "MUSTER_ETC_HOSTS": str(hosts)}
        line = [*MUSTER, "run", "--peers", "node-{0..1}", "--", "sh", "-c", show]
        pods.append(job.run(["ip", "netns", "exec", name, *line], env))

    for rank, pod in enumerate(pods):
        assert pod.exit_code(60) == 0
        assert f"got {addresses[rank]} data{rank} {addresses[0]} {','.join(addresses)}" in pod.log
