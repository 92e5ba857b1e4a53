"""Paths that pass a small request to the sidecar's port, and would not carry the job."""

import re

import pytest

from tests.rig.namespaces import SIZE, address, ip

pytestmark = pytest.mark.system

TRAINER = {"command": "run", "options": ["--", "sleep", 600]}


def warnings(group):
    return [each["what"] for each in group["warnings"] if "/dev/shm" not in each["what"]]


def send_packets_as_they_are(network):
    """A veth pair would otherwise pass many segments as one."""
    for rank in range(SIZE):
        ip(f"-n {network.names[rank]} link set eth0 gso_max_segs 1")


@pytest.mark.parametrize("fault", ["firewall", "bridge"])
def test_a_path_that_loses_large_packets_holds_the_group_and_is_named(network, fault):
    network.serve_dns()
    send_packets_as_they_are(network)
    if fault == "firewall":
        network.drop(2, "meta length > 1400")
    else:
        ip(f"-n {network.names['hub']} link set pod2 mtu 1400")

    network.start(*range(SIZE))

    group = network.says(1, "ranks 0-1,3 cannot reach rank 2 [packets over about")
    assert re.search(r"about 1,(350|400|450) bytes vanish\].*MTU", group["summary"])
    assert not group["released"]


def test_a_small_mtu_that_the_pod_knows_of_is_no_fault_and_a_sound_group_has_no_warning(network):
    network.serve_dns()
    send_packets_as_they_are(network)
    ip(f"-n {network.names['hub']} link set pod2 mtu 1400")
    ip(f"-n {network.names[2]} link set eth0 mtu 1400")

    network.start(*range(SIZE), options=["--preflight", "strict"])

    assert warnings(network.says(1, "4/4 present; released")) == []


@pytest.mark.parametrize("verdict", ["drop", "reject with tcp reset"])
def test_a_policy_that_opens_only_named_ports_is_warned_of(network, verdict):
    network.serve_dns()
    network.drop(2, "tcp flags syn / syn,ack tcp dport != { 7411, 29500 }", verdict)
    # A refusal shows a filter only before the release; silence shows one afterwards too.
    network.start(*range(SIZE - (verdict != "drop")))

    said = "cannot reach rank 2 [on a port that the kernel chose]"
    group = network.shows(1, lambda group: any(said in what for what in warnings(group)))

    assert "allow every TCP port" in group["warnings"][0]["hint"]
    assert group["released"] == (verdict == "drop")


def test_strict_holds_for_closed_ports_until_they_open(network):
    network.serve_dns()
    network.drop(2, "tcp flags syn / syn,ack tcp dport != 7411")
    network.start(*range(SIZE), options=["--preflight", "strict"])

    assert not network.says(0, "held by --preflight strict")["released"]
    network.allow(2)

    assert warnings(network.says(0, "4/4 present; released")) == []


def test_a_hostname_that_maps_to_loopback_is_named_unless_gloo_has_an_interface(network):
    network.serve_dns()
    hosts = f"127.0.1.1 pod-1 pod-2\n{address(0)} pod-0\n{address(3)} pod-3\n"
    (network.job.directory / "hosts").write_text(hosts)

    for rank in range(SIZE):
        named = ["unshare", "--uts", "sh", "-c", f'hostname pod-{rank} && exec "$@"', "sh"]
        env = {"GLOO_SOCKET_IFNAME": "eth0"} if rank == 1 else {}
        network.start(rank, **TRAINER, env=env, wrapper=named)

    group = network.shows(0, warnings)
    assert warnings(group) == ["rank 2: the hostname maps to loopback"]
    assert group["released"]
