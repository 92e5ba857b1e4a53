"""`--peer-check`: waiting for peers that have no sidecar."""

from contextlib import ExitStack

import pytest

from tests.rig.job import eventually, free_port
from tests.unit.requirements.servers import Listener


@pytest.mark.parametrize("rank", [0, 2])
def test_dns_opens_once_every_name_resolves(make_job, dns, rank):
    job = make_job(3)
    dns.cache_seconds = 300
    job.publish(2 - rank)
    pod = job.start(rank, "--peer-check", "dns").up()
    pod.sees(1, "no_dns_record")
    assert pod.stays_shut()

    job.publish(1)

    assert pod.opens()
    assert pod.get("/env?format=json").json["MASTER_ADDR"] == job.address(0)
    assert dns.plain_lookup(job.name(1)) == [job.address(1)]


@pytest.mark.parametrize("rank", [0, 2])
def test_tcp_opens_once_every_other_pod_listens(make_job, rank):
    job, port = make_job(3), free_port()
    for each in range(3):
        job.publish(each)

    with ExitStack() as stack:
        stack.enter_context(Listener(job.address(2 - rank), port))
        pod = job.start(rank, "--peer-check", f"tcp:{port}").up()
        pod.sees(1, "refused")
        assert pod.stays_shut()
        late = stack.enter_context(Listener(job.address(1), port, banner=b"SSH-2.0-test\r\n"))

        assert pod.opens()
        assert set(eventually(lambda: late.callers)) == {b""}


def test_an_early_pod_of_a_large_group_notices_the_rest_arrive(make_job):
    job = make_job(600)
    pod = job.start(0, "--peer-check", "dns")
    pod.says("1/600 present; ranks 1-599 have no DNS record", 60)

    for rank in range(600):
        job.publish(rank)

    assert pod.opens(40)
