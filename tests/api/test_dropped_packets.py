"""A firewall that silently drops DNS, or one direction between two members."""

import pytest

from tests.rig.namespaces import DNS, SIZE, address

pytestmark = pytest.mark.system


def reasons(group):
    return [peer["reason"] for peer in group["peers"]]


def test_dropped_packets_differ_from_a_missing_name_and_a_refusal(network):
    network.serve_dns(ranks=[0, 2, 3])
    network.drop(3, "tcp dport 7411")

    network.start(0)

    expected = [None, "no_dns_record", "refused", "unreachable"]
    group = network.shows(0, lambda group: reasons(group) == expected)
    assert f"rank 3 ({address(3)}) does not answer on port 7411" in group["summary"]


def test_dropped_dns_is_a_dns_failure_and_the_other_pods_name_the_victim(network):
    network.serve_dns()
    network.drop("hub", f"ip saddr {address(2)} th dport 53")

    network.start(*range(SIZE))

    expected = ["dns_failure", "dns_failure", None, "dns_failure"]
    victim = network.shows(2, lambda group: reasons(group) == expected)
    assert f"DNS fails [no answer from {DNS}]" in victim["summary"]
    other = network.says(1, "3/4 present; rank 2 cannot reach ranks 0-1,3 [DNS fails]")
    assert not victim["released"]
    assert not other["released"]

    network.allow("hub")

    network.says(2, "4/4 present; released")


def test_one_dropped_direction_is_named_by_every_pod(network):
    network.serve_dns()
    network.drop(3, f"ip saddr {address(2)} tcp dport 7411")

    network.start(*range(SIZE))

    for rank in range(SIZE):
        group = network.says(rank, "3/4 present; rank 2 cannot reach rank 3 [no answer]")
        assert "NetworkPolicy" in group["summary"]
        assert not group["released"]

    network.allow(3)

    network.says(2, "4/4 present; released")
