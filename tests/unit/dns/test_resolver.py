"""Lookups against a real DNS server on loopback."""

import asyncio
import socket

import dns.rcode as rcodes
import pytest

from sidecar.config.pod import Pod, parse_hosts, parse_resolv_conf
from sidecar.probes.dns.client import DnsClient, DnsFailure
from sidecar.probes.dns.resolver import Resolver
from tests.rig.dns_server import DnsServer

NAME = "job-0.svc.ml.svc.cluster.local"


def resolver(conf, hosts=""):
    return Resolver(Pod("me", parse_hosts(hosts), parse_resolv_conf(conf, "me", {})))


def look_up(conf, host, hosts=""):
    return asyncio.run(resolver(conf, hosts).lookup(host))


@pytest.mark.parametrize(
    "host", ["job-0.svc", "job-0.svc.ml", "job-0.svc.ml.svc", NAME, NAME + "."]
)
def test_every_form_of_a_name_is_found(dns, host):
    dns.records[NAME] = ["127.1.0.1"]

    assert look_up(dns.resolv_conf(), host) == ["127.1.0.1"]


def test_the_hosts_file_comes_first_and_asks_nobody(dns):
    dns.records[NAME] = ["127.1.0.1"]

    assert look_up(dns.resolv_conf(), "job-0.svc", "127.9.9.9 x Job-0.svc") == ["127.9.9.9"]
    assert dns.queries == []


@pytest.mark.parametrize(("ndots", "expected"), [(1, "127.0.0.2"), (2, "127.0.0.3")])
def test_ndots_decides_between_the_name_itself_and_the_search_list(dns, ndots, expected):
    dns.records |= {"a.b": ["127.0.0.2"], "a.b.example": ["127.0.0.3"]}

    assert look_up(dns.resolv_conf("example", ndots), "a.b") == [expected]


def test_any_cluster_domain(dns):
    dns.records["job-0.svc.ml.svc.k8s.example"] = ["127.1.0.1"]

    assert look_up(dns.resolv_conf("ml.svc.k8s.example k8s.example"), "job-0.svc") == ["127.1.0.1"]


def test_an_early_suffix_with_an_empty_answer_or_servfail_is_passed_over(dns):
    dns.records |= {"a.one": [], "a.three": ["127.0.0.3"]}
    dns.rcodes[".two"] = rcodes.SERVFAIL

    assert look_up(dns.resolv_conf("one two three"), "a") == ["127.0.0.3"]


def test_a_truncated_reply_is_asked_for_again_over_tcp(dns):
    dns.records[NAME] = [f"127.1.0.{n}" for n in range(1, 101)]

    assert sorted(look_up(dns.resolv_conf(), "job-0.svc")) == sorted(dns.records[NAME])
    assert (NAME, 1, "tcp") in dns.queries


@pytest.mark.parametrize("addresses", [["::1"], ["127.1.0.1", "::1"]])
def test_either_family_or_both(dns, addresses):
    dns.records[NAME] = addresses

    assert look_up(dns.resolv_conf(), "job-0.svc") == addresses


@pytest.mark.parametrize("fault", ["silent", "closed", "refusing"])
def test_the_next_server_is_asked_when_the_first_is_down(dns, fault):
    dns.records[NAME] = ["127.1.0.1"]
    first = DnsServer()
    first.loss, first.rcodes = float(fault == "silent"), {"": rcodes.REFUSED}
    if fault == "closed":
        first.close()

    found = look_up(f"nameserver {first.address}\n{dns.resolv_conf()}", "job-0.svc")

    first.close()
    assert found == ["127.1.0.1"]


def test_a_silent_server_is_not_buried_in_resends(dns):
    dns.loss = 1.0

    async def ask():
        client = DnsClient(parse_resolv_conf(dns.resolv_conf(), "me", {}), lambda *_: None)
        asking = [client.ask(f"pod-{number}.example.", 1) for number in range(50)]
        return await asyncio.gather(*asking, return_exceptions=True)

    assert all(isinstance(result, DnsFailure) for result in asyncio.run(ask()))
    assert len(dns.queries) <= 2 * 50 + 8


def test_a_failing_server_is_not_a_missing_name(dns):
    dns.rcodes[""] = rcodes.SERVFAIL

    with pytest.raises(DnsFailure, match="SERVFAIL"):
        look_up(dns.resolv_conf(), "job-0.svc")


def test_a_dead_upstream_does_not_hide_that_a_pod_is_missing(dns):
    dns.rcodes[".corp.example"] = rcodes.SERVFAIL

    assert look_up(dns.resolv_conf("ml.svc.cluster.local corp.example"), "job-0.svc") == []


@pytest.mark.parametrize("fault", [rcodes.REFUSED, rcodes.SERVFAIL])
def test_with_low_ndots_a_failing_upstream_does_not_end_the_search(dns, fault):
    dns.records[NAME] = ["127.1.0.1"]
    dns.rcodes[".svc"] = fault

    assert look_up(dns.resolv_conf(ndots=1), "job-0.svc") == ["127.1.0.1"]
    assert look_up(dns.resolv_conf(ndots=1), "job-1.svc") == []


def test_a_wildcard_that_stood_in_for_a_late_pod_is_forgotten(dns):
    dns.records["job-0.svc.corp.example"] = ["127.9.9.9"]

    async def look():
        ours = resolver(dns.resolv_conf("ml.svc.cluster.local corp.example"))
        before = await ours.lookup("job-0.svc")
        dns.records[NAME] = ["127.1.0.1"]
        return before, await ours.lookup("job-0.svc")

    assert asyncio.run(look()) == (["127.9.9.9"], ["127.1.0.1"])


def test_an_upstream_that_rejects_scouts_does_not_stop_them_in_the_cluster(dns):
    dns.unknown_types, dns.unknown_types_below = "refuse", ".example"

    async def look():
        ours = resolver(dns.resolv_conf("ml.svc.cluster.local corp.example"))
        for _ in range(2):
            await asyncio.gather(*(ours.lookup(f"job-{rank}.svc") for rank in range(8)))

    asyncio.run(look())

    plain = {name for name, kind, _ in dns.queries if kind == 1}
    assert "job-0.svc.corp.example" in plain
    assert NAME not in plain


@pytest.mark.parametrize("treatment", ["deny", "fail"])
def test_an_outside_name_whose_server_knows_only_addresses_is_found_at_once(dns, treatment):
    dns.unknown_types, dns.unknown_types_below = treatment, ".example.com"
    dns.records |= {"store.example.com": ["127.0.0.9"], "other.example.com": ["127.0.0.8"]}

    async def look():
        ours = resolver(dns.resolv_conf())
        return [await ours.lookup(f"{name}.example.com") for name in ("other", "none", "store")]

    assert asyncio.run(look()) == [["127.0.0.8"], [], ["127.0.0.9"]]


def test_a_cluster_name_whose_server_fails_on_scouts_is_found(dns):
    dns.unknown_types, dns.unknown_types_below = "fail", NAME
    dns.records |= {NAME: ["127.1.0.1"], "other.ml.svc.cluster.local": ["127.0.0.8"]}

    async def look():
        ours = resolver(dns.resolv_conf())
        return [await ours.lookup(name) for name in ("other", "job-0.svc")]

    assert asyncio.run(look()) == [["127.0.0.8"], ["127.1.0.1"]]


def test_a_refused_suffix_ends_the_search_but_the_bare_name_is_still_tried(dns):
    dns.rcodes[".one"] = rcodes.REFUSED
    dns.records |= {"store.example.two": ["127.0.0.2"], "store.example": ["127.0.0.9"]}

    assert look_up(dns.resolv_conf("one two"), "store.example") == ["127.0.0.9"]


def test_once_one_peer_is_found_a_missing_one_costs_one_query(dns):
    dns.records[NAME] = ["127.1.0.1"]

    async def look():
        ours = resolver(dns.resolv_conf())
        await ours.lookup("job-0.svc")
        dns.queries.clear()
        return await ours.lookup("job-1.svc")

    assert asyncio.run(look()) == []
    assert len(dns.queries) == 1


def test_any_peer_that_was_found_can_be_checked_without_asking_for_its_address(dns):
    hosts = ["job-0.svc", "job-1.svc", "job-2.svc"]
    dns.records |= {f"{host}.ml.svc.cluster.local": ["127.1.0.1"] for host in hosts}

    async def look():
        ours = resolver(dns.resolv_conf())
        for host in hosts:
            await ours.lookup(host)
        del dns.records["job-2.svc.ml.svc.cluster.local"]
        dns.queries.clear()
        return [await ours.still_exists(host) for host in hosts]

    assert asyncio.run(look()) == [True, True, False]
    assert not {kind for _, kind, _ in dns.queries} & {1, 28}


@pytest.mark.parametrize("treatment", ["refuse", "drop", "deny"])
def test_a_resolver_that_mistreats_scouts_gets_plain_lookups(make_job, dns, treatment):
    dns.unknown_types = treatment

    pods = make_job(2).start_all()

    assert all(pod.opens(40) for pod in pods)
    assert all("using plain lookups" in pod.log for pod in pods)


def test_a_group_starts_through_slow_lossy_and_lying_dns(make_job, dns):
    dns.loss, dns.stalls, dns.lies = 0.1, 0.1, 0.1
    job = make_job(4)

    pods = job.start_all()

    assert all(pod.opens(60) for pod in pods)
    addresses = pods[3].get("/env?format=json").json["MUSTER_PEER_ADDRESSES"]
    assert addresses.split(",") == [job.address(rank) for rank in range(4)]


def test_a_peer_with_both_families_is_found_on_the_one_where_it_listens(make_job):
    if not socket.has_dualstack_ipv6():
        pytest.skip("this machine has no IPv6")
    job = make_job(2)
    job.publish(0, job.address(0), "::1")

    pods = [job.start(0, host="::1", publish=False), job.start(1)]

    assert all(pod.opens() for pod in pods)
    assert [pod.get("/env?format=json").json["MASTER_ADDR"] for pod in pods] == ["::1", "::1"]
