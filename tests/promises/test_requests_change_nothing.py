"""Promise 6: a caller can make a sidecar look sooner, at a capped rate, and nothing more."""

import time

from tests.rig.impostor import Impostor, hangs_up


def test_a_forged_check_in_counts_for_nothing_and_is_not_followed(make_job):
    job = make_job(2)
    leader = job.start(0).up()

    with Impostor("127.0.0.1", job.port, hangs_up) as caller:
        answer = leader.get("/v1/report?rank=1&incarnation=abc&address=127.0.0.1&ready=true").json

        assert leader.stays_shut()
    assert (answer["admitted"], answer["launch"]) == ("", None)
    assert leader.sees(1, "no_dns_record")
    assert caller.connections == 0


def test_claiming_to_be_a_counted_rank_does_not_unseat_it(make_job):
    leader, _ = pods = make_job(2).start_all()
    assert all(pod.opens() for pod in pods)

    for number in range(50):
        leader.get(f"/v1/report?rank=1&incarnation={number:x}")

        assert leader.get("/ready?live=true").status == 200


def test_a_flood_of_knocks_causes_few_lookups(make_job, dns):
    job = make_job(2)
    leader = job.start(0).up()
    leader.sees(1, "no_dns_record")
    dns.queries.clear()
    began = time.monotonic()

    for number in range(1500):
        leader.get(f"/v1/report?rank=1&incarnation={number:x}")

    lookups = sum(name == job.name(1) for name, _, _ in dns.queries)
    assert 1 <= lookups <= 5 + 12 * (time.monotonic() - began)
