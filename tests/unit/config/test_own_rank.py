"""A pod finds itself in the roster, however either of them spells its name."""

import itertools

import pytest

from tests.unit.config.pods import DOMAIN, pod, refusal, settings

SUFFIXES = ["", ".svc", ".svc.ml", f".svc.{DOMAIN}", f".svc.{DOMAIN}."]


@pytest.mark.parametrize(
    ("in_hostname", "in_roster", "in_hosts"),
    list(itertools.product(["", ".svc", f".svc.{DOMAIN}"], SUFFIXES, SUFFIXES[:4:3])),
)
def test_short_two_part_and_full_names_are_one_name(in_hostname, in_roster, in_hosts):
    me = pod(f"job-1{in_hostname}", hosts=f"10.0.0.9 job-1{in_hosts} job-1")

    assert settings(me, peers=f"JOB-{{rank}}{in_roster}", size="12").rank == 1


def test_the_subdomain_tells_namesakes_apart():
    assert settings(pod("job-0", "b"), peers="job-0.a,job-0.b").rank == 1


def test_missing_from_the_list():
    message = refusal(pod("job-10", "svc"), {"JOB_COMPLETION_INDEX": "1"}, peers="job-{0..3}.svc")

    assert "'job-10'" in message
    assert "not in the peer list" in message


def test_in_the_list_twice():
    message = refusal(pod("job-1", "svc"), peers="job-0,job-1,job-1.svc")

    assert "twice, as 'job-1' (rank 1) and 'job-1.svc' (rank 2)" in message


def test_every_pod_notices_one_that_the_search_list_makes_a_duplicate():
    assert "twice" in refusal(peers=f"job-0.svc,job-1.svc,job-1.svc.{DOMAIN}", rank="0")


@pytest.mark.parametrize(
    ("peers", "listen"),
    [
        ("203.0.113.77,127.0.0.1", None),
        ("127.0.0.1,127.0.0.2", "127.0.0.2"),
        ("localhost:7001,localhost:7002", ":7002"),
        ("127.0.0.1:7001,127.0.0.1:7002", "127.0.0.1:7002"),
    ],
)
def test_found_by_address_and_port(peers, listen):
    assert settings(peers=peers, listen=listen).rank == 1
