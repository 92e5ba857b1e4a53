"""A running group leaves no address in the DNS cache, and still follows what DNS says."""

import time

import pytest

from sidecar.core.presence import Presence
from sidecar.messages.observation import Observation
from sidecar.messages.states import Cause
from tests.rig.job import eventually
from tests.rig.supervised import Supervised


def released(job, *options):
    """The cache starts empty, as it is half a minute after a start, and then forgets nothing."""
    pods = job.start_all(*options)
    assert all(pod.opens() for pod in pods)
    job.dns.cache_seconds = 600
    job.dns.queries.clear()
    return pods


def await_question(job, rank):
    def asked():
        return sum(name == job.name(rank) for name, _, _ in job.dns.queries)

    before = asked()
    eventually(lambda: asked() > before, 45)


@pytest.mark.faults
@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_group_that_is_recreated_at_new_addresses_starts(make_job, dns, ending):
    job = make_job(3)
    pods = released(job)
    for rank in (1, 0):
        getattr(pods[rank], ending)()
        eventually(lambda rank=rank: any(name == job.name(rank) for name, _, _ in dns.queries))
    pods[2].kill()
    for rank in range(3):
        job.publish(rank, job.address(rank, 1))

    again = [job.start(rank, host=job.address(rank, 1)) for rank in range(3)]

    assert all(pod.opens(10) for pod in again)
    assert dns.plain_lookup(job.name(0)) == [job.address(0, 1)]


@pytest.mark.faults
@pytest.mark.parametrize("lost", [0, 1])
def test_a_replacement_is_found_beside_the_record_of_a_pod_on_a_dead_node(make_job, lost):
    job = make_job(2)
    pods = released(job)
    pods[lost].kill()
    await_question(job, lost)
    job.publish(lost, job.address(lost), job.address(lost, 1))

    replacement = job.start(lost, host=job.address(lost, 1), publish=False)

    assert replacement.opens(10)


@pytest.mark.faults
@pytest.mark.parametrize("lost", [0, 1])
def test_a_replacement_that_calls_before_its_record_is_published_is_found(make_job, dns, lost):
    job = make_job(2)
    pods = Supervised(job, "--restarts", 1)
    pods.env = {"MASTER_ADDR": "job-0.svc"}
    pods.start_all().await_attempt(0)
    dns.cache_seconds = 600
    pods.lose(lost)
    pods.end(1 - lost, 1)
    await_question(job, lost)
    dns.queries.clear()
    job.publish, publish = lambda *_: None, job.publish

    pods.start(lost)
    eventually(lambda: (job.name(1 - lost), 1, "udp") in dns.queries)
    time.sleep(0.3)
    publish(lost, job.address(lost), job.address(lost, 1))

    pods.await_attempt(1)


def test_a_new_pod_at_the_old_address_counts_only_when_dns_leads_to_it(make_job, dns):
    job = make_job(2)
    leader, member = released(job)
    dns.cache_seconds = 0
    member.kill()
    job.publish(1, job.address(1, 1))

    replacement = job.start(1, publish=False)

    assert replacement.stays_shut()
    assert not leader.peer(1)["ready"]
    job.publish(1)
    assert replacement.opens()


@pytest.mark.faults
@pytest.mark.parametrize("check", ["sidecar", "dns"])
def test_checking_the_name_of_a_running_peer_does_not_cache_its_address(make_job, dns, check):
    job = make_job(2)
    released(job, "--peer-check", check)

    await_question(job, 1)
    time.sleep(0.5)

    job.publish(1, job.address(1, 1))
    assert dns.plain_lookup(job.name(1)) == [job.address(1, 1)]


@pytest.mark.faults
def test_a_running_peer_that_loses_its_record_is_reported_until_the_record_returns(make_job):
    job = make_job(2)
    leader, _ = released(job)

    job.unpublish(1)
    leader.sees(1, "no_dns_record", 30)
    job.publish(1)

    leader.sees(1, None)


def test_the_address_of_a_peer_that_stays_lost_is_asked_for_every_ten_minutes():
    presence = Presence()
    presence.follow(Observation(None, "10.0.0.1"), now=0)
    silent = [Observation(Cause.UNREACHABLE, "10.0.0.1")]
    asked = []

    for now in range(0, 1500, 7):
        known = presence.known_address(now)
        presence.looked(["10.0.0.1"], silent, bool(known), now)
        asked += [] if known else [now]

    assert asked == [602, 1204]
