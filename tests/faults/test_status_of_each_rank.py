"""Each rank has its own result and its own age, and no hint goes against what is known."""

import pytest

from sidecar.messages.observation import Observation
from sidecar.messages.states import Cause
from sidecar.messages.waiter import Command
from sidecar.messages.wire import Blocker, Flaw
from tests.api.simulated import held_by_warnings, peers_of, warn
from tests.rig.sim.group import Group
from tests.unit.core.group import Group as Wired
from tests.unit.core.group import address

SMALL_SHM = Flaw("shm", "/dev/shm is 64 MiB", "mount more")


def column(body, name):
    return [peer[name] for peer in body["peers"]]


def ages(body):
    return [None if age is None else round(age) for age in column(body, "state_seconds")]


def problems(pod):
    return [problem.what for problem in pod.view.snapshot(pod.now).group.findings]


def hear(pod, **command):
    pod.participant.hear_waiter(Command("waiter", **command), pod.now)


def test_each_rank_has_its_own_result_of_a_check_and_failures_come_first():
    group, check = Wired(5), "--check `gpus`"
    group.arrive(*range(5), needs_connection=True)
    results = ["still running", "still running", "exit 3", "no end within 60s", "exit 3"]

    for pod, result in zip(group.pods.values(), results, strict=True):
        hear(pod, unmet=(Blocker(Cause.CHECK, check, result),))
    group.settle(then_wait=5)

    assert problems(group.pods[1]) == [
        f"ranks 2,4 have not passed {check} [exit 3]",
        f"rank 3 has not passed {check} [no end within 60s]",
        f"ranks 0-1 have not passed {check} [still running]",
    ]


def test_many_results_of_one_cause_do_not_hide_another_cause():
    group = Wired(8)
    group.arrive(0)
    for rank in range(1, 7):
        group.absent[rank] = Observation(Cause.OTHER_SIZE, address(rank), f"size {rank}, not 8")

    group.settle(then_wait=5)

    assert problems(group.pods[0])[:3] == [
        "rank 1 (10.0.0.1) has size 1, not 8",
        "rank 7 has no DNS record",
        "rank 2 (10.0.0.2) has size 2, not 8",
    ]


@pytest.mark.parametrize("asked", [0, 1])
def test_a_second_lost_pod_has_its_own_age(asked):
    with Group(4) as group:
        pods = group.add_all()
        group.run(100)
        pods[2].stop_sidecar()
        group.run(30)
        pods[3].stop_sidecar()

        group.run(20.4)

        assert ages(peers_of(pods[asked])) == [None, None, 50, 20]
        assert "ranks 2-3 refuse port 7411 for 50s, the latest for 20s (" in pods[asked].summary


def test_ranks_are_unknown_only_since_the_leader_was_lost():
    with Group(20) as group:
        pods = group.add_all()
        group.run(180)

        pods[0].die()
        group.run(6)

        assert set(ages(peers_of(pods[1]))) == {None, 6}


@pytest.mark.parametrize(("rank", "asked"), [(0, 0), (1, 0), (1, 2)])
def test_a_second_fault_of_one_rank_has_its_own_age(rank, asked):
    """Rank 2 has lost the leader, and goes by what its neighbour says."""
    group = Wired(3)
    group.arrive(0, 1, 2)
    group.settle(then_wait=100)
    group.cuts = {(2, 0): Observation(Cause.REFUSED)} if asked else {}
    faulty = group.pods[rank]
    faulty.participant.requirement("file:///a", "gone", faulty.now)
    group.settle(then_wait=50)

    faulty.participant.listens((Blocker(Cause.NOT_LISTENING, "80"),), faulty.now)
    group.settle(then_wait=5)

    seen = group.pods[asked].view.snapshot(group.pods[asked].now)
    lasted = {problem.cause: seen.clock - problem.since for problem in seen.group.findings}
    assert (lasted[Cause.REQUIREMENT], lasted[Cause.NOT_LISTENING]) == (55, 5)


def test_a_rank_that_disagrees_is_marked_since_it_gave_its_answer():
    group = Wired(3)
    group.arrive(0, 1, 2, needs_connection=True)
    group.settle(then_wait=100)

    for pod, digest in zip(group.pods.values(), "aab", strict=True):
        hear(pod, digests=(("nvcc -V", digest),))
    group.settle(then_wait=7)

    ranks = group.pods[0].view.rank_table().ranks
    assert [rank.mark for rank in ranks] == [None, None, Cause.DISAGREE]
    assert "rank 2 differs from the other 2 for 7s" in group.pods[1].summary


@pytest.mark.parametrize("strict", [False, True])
def test_warnings_are_counted_as_warnings_and_say_whether_they_hold(strict):
    body = held_by_warnings(strict)

    assert (len(body["warnings"]), body["more_warnings"], body["more_problems"]) == (10, 0, 0)
    assert (body["warnings_hold"], body["released"]) == (strict, not strict)
    assert body["summary"].endswith(f"; and {10 - body['summary'].count('warning:')} more warnings")
    assert column(body, "state") == ["ready", *["blocked" if strict else "warning"] * 10]
    assert column(body, "note")[10] == "NNODES is 10 in a group of 11"


@pytest.mark.parametrize("restarts", [None, 1])
@pytest.mark.parametrize(
    ("happens", "state", "said"),
    [
        (
            lambda pod: pod.waiter.tree.end(3),
            "blocked",
            "rank 2 has no command running [exit 3]",
        ),
        (lambda pod: pod.stop_sidecar(), "refused", "refuses port 7411"),
        (lambda pod: warn(pod, SMALL_SHM), "warning", "/dev/shm is 64 MiB"),
    ],
    ids=["crash", "loss", "warning"],
)
def test_with_a_frozen_leader_a_neighbours_trouble_shows(restarts, happens, state, said):
    with Group(3, restarts=restarts) as group:
        pods = group.add_all(waiter=True)
        group.run(20)
        member = pods[1].sidecar
        member.driver.view.table_fetched(pods[0].sidecar.driver.view.rank_table(), member.now())
        pods[0].freeze(100)

        happens(pods[2])
        group.run(4)

        assert said in pods[1].summary
        assert column(peers_of(pods[1]), "state") == ["unreachable", "ready", state]


@pytest.mark.parametrize("seed", range(3))
def test_two_live_leaders_in_dns_are_not_blamed_on_a_cache(seed):
    with Group(5, seed) as group:
        group.add(0)
        group.add(1)
        group.run(1)
        group.add(0)
        group.network.records["job-0.svc"].reverse()
        group.add(2)
        group.add(3)

        group.run(20)

        for pod in group.every_pod:
            assert "rank 0 is held twice" in pod.summary
            assert "cache" not in str(peers_of(pod)["problems"])


def test_a_leader_that_has_just_started_does_not_blame_a_firewall():
    """The members last looked while its port was still shut, and it was slow to find them."""
    group = Wired(3)
    group.arrive(0, 1, 2)
    group.cuts = {(rank, 0): Observation(Cause.REFUSED, address(0)) for rank in (1, 2)}
    group.time += 6

    group.settle(then_wait=0.5)
    assert group.pods[0].summary == "2/3 present; some pods are still connecting"
    group.settle(then_wait=10)

    assert "for 10s (a firewall" in group.pods[0].summary


def test_a_link_that_may_still_settle_is_listed_without_a_guess():
    with Group(2) as group:
        member, leader = group.add(1), group.add(0, publish=False)

        group.run(1)

        assert member.status_of(0).cause is Cause.MISSING
        assert "may pass in a moment" in peers_of(leader)["problems"][0]["hint"]


@pytest.mark.parametrize("asked", [0, 1])
def test_a_rank_that_has_run_is_not_said_to_be_unscheduled(asked):
    with Group(3) as group:
        pods = group.add_all()
        group.run(20)

        pods[2].die()
        group.run(60)

        assert "rank 2 has no DNS record" in pods[asked].summary
        assert "(it was up earlier; has its pod ended?)" in pods[asked].summary


def test_a_group_of_one_names_its_rank_once():
    with Group(1) as group:
        (pod,) = group.add_all(waiter=True)
        group.run(5)

        pod.waiter.tree.end(0)
        group.run(30)

        assert pod.summary == "1/1 finished; rank 0 has finished"


@pytest.mark.parametrize("restarts", [None, 2])
@pytest.mark.parametrize("lost", [0, 2])
def test_the_summary_says_how_to_free_the_pod_of_a_dead_node(lost, restarts):
    with Group(3, restarts=restarts) as group:
        pods = [
            group.add(rank, waiter=True, node=f"gke-a3-pool-1f2e3d4c-{rank}") for rank in range(3)
        ]
        group.run(20)

        pods[lost].die(silently=True)
        pods[lost].group.network.records[pods[lost].name] = [pods[lost].address]
        pods[1].waiter.tree.end(1)
        group.run(75)

        assert "stays Terminating: kubectl delete pod NAME --force" in pods[1].summary
        assert f"-{lost} does not answer" in pods[1].summary


def test_the_timeless_summary_changes_only_with_the_news():
    with Group(4) as group:
        leader, _, lost = group.add(0), group.add(1), group.add(2)
        group.run(30)
        lost.stop_sidecar()
        group.run(20)
        before = leader.view

        group.run(300)

        assert leader.view.summary != before.summary
        assert leader.view.timeless_summary == before.timeless_summary
        assert before.timeless_summary == (
            "2/4 present; rank 3 has no DNS record (is that pod scheduled?); "
            "rank 2 (10.0.0.3) refuses port 7411 (is its sidecar running?)"
        )
