"""What a group says of itself through replacements, restarts and hangs, on the virtual clock."""

import pytest

from sidecar.messages.states import Cause, Phase
from tests.rig.sim.group import Group
from tests.unit.core.group import Group as Wired


@pytest.fixture
def group():
    with Group(3) as group:
        yield group


@pytest.fixture
def pods(group):
    pods = group.add_all(waiter=True)
    group.run(20)
    assert group.released() == [0, 1, 2]
    return pods


@pytest.mark.parametrize("rank", [0, 2])
def test_a_replacement_counts_while_the_name_still_has_the_leaving_pod_too(group, pods, rank):
    pods[rank].say_goodbye()
    group.run(1)

    replacement = group.add(rank)

    assert group.run(3, lambda: replacement.released)
    assert pods[rank].is_up


@pytest.mark.parametrize("rank", [0, 2])
def test_two_live_pods_at_one_rank_both_say_so(group, pods, rank):
    twin = group.add(rank)

    group.run(10)

    assert all(f"rank {rank} is held twice" in pod.summary for pod in [*pods, twin])
    assert not twin.released
    assert not twin.core.whole
    assert pods[rank].core.whole
    twin.die()
    group.run(15)
    assert all(pod.view.group.findings == () for pod in pods)


def test_a_wrong_rank_is_named_once_any_cache_would_have_expired(group):
    leader, _, _ = group.add(0), group.add(1), group.add(2, claims=1)

    group.run(30)
    assert "cached DNS records expire" in leader.summary
    group.run(45)

    assert "[rank 1 is there]" in leader.summary
    assert "check that pod's --rank" in leader.summary


def test_a_finished_rank_is_remembered_through_a_pause_a_restart_and_a_new_leader(group, pods):
    pods[0].freeze(0.6)
    pods[2].waiter.tree.end(0)
    group.run(0.4)
    pods[2].shut_down()
    group.run(5)
    pods[0].restart_sidecar()
    group.run(20)
    assert pods[0].summary == "2/3 present; released; rank 2 has finished"
    assert (pods[0].view.group.lost, pods[0].status_of(2).phase) == (0, Phase.FINISHED)

    pods[0].die()
    retried = group.add(0)
    group.run(20)

    assert retried.summary == "2/3 present; released; rank 2 has finished"


@pytest.mark.parametrize("rank", [0, 2])
def test_a_replacement_is_named_with_when_and_the_first_arrival_stands(group, pods, rank):
    first = pods[1].view.group.last_arrival
    pods[rank].die()
    node = group.add(rank).role.node

    group.run(305)

    assert pods[1].summary == (
        f"3/3 present; released; rank {rank} on node {node} joined as a replacement 5m ago, "
        "among pods that were running"
    )
    assert pods[1].view.group.last_arrival == first


@pytest.mark.parametrize(("may_finish", "gone"), [(False, 1), (True, 0)])
def test_a_pod_that_cannot_have_finished_counts_as_gone_until_it_is_replaced(may_finish, gone):
    with Group(3, may_finish=may_finish) as group:
        pods = group.add_all()
        group.run(5)

        pods[2].shut_down()
        group.run(300)
        assert (pods[1].view.group.gone, pods[1].view.group.lost) == (gone, 0)
        group.add(2)
        group.run(5)

        assert pods[1].view.group.gone == 0


def test_without_the_leader_a_blocked_neighbour_is_shown_as_blocked(group):
    member, blocked = group.add(1), group.add(2, requirements=["db"])

    group.run(10)
    assert member.status_of(2).cause is Cause.REQUIREMENT
    blocked.meet_requirements()
    group.run(1)

    assert member.status_of(2).cause is None


@pytest.mark.parametrize("has_a_table", [True, False])
def test_a_leader_that_gives_no_table_leaves_one_consistent_view(group, pods, has_a_table):
    member = pods[1].sidecar
    view = member.driver.view
    if has_a_table:
        view.table_fetched(pods[0].sidecar.driver.view.rank_table(), member.now())
    pods[0].freeze(60)
    group.run(3)

    view.table_fetched(None, member.now())

    seen = view.with_ranks(member.now())
    assert seen.group.present == sum(rank.cause is None for rank in seen.ranks)
    assert (seen.whole, seen.stale, seen.summary) == (False, True, pods[1].summary)
    assert seen.summary.startswith("2/3 present; released; rank 0 (10.0.0.1) on node gpu-1 does")


def test_a_pod_that_is_replaced_before_the_release_arrives_anew(group):
    leader, early, _ = group.add(0), group.add(1), group.add(2, sidecar=False)
    group.run(10)
    early.die()
    group.pods[2].start_sidecar()
    group.run(20)

    node = group.add(1).role.node
    group.run(3)

    assert f"rank 1 on node {node} arrived last, by 20." in leader.summary


def test_waits_and_arrivals_survive_a_restart_of_the_sidecar(group):
    leader, _ = group.add(0), group.add(1)
    group.run(100)
    leader.restart_sidecar()
    group.run(10)
    assert "rank 2 has no DNS record after at least 9s" in leader.summary
    group.add(2)
    group.run(5)
    line = leader.summary

    leader.restart_sidecar()
    group.run(10)

    assert leader.summary == line
    assert "rank 2 on node gpu-3 arrived last, by 110." in line
    assert round(leader.core.state.waited(leader.sidecar.now())) == 110


def test_a_new_reason_does_not_reset_how_long_a_rank_has_been_missing(group):
    leader, _ = group.add(0), group.add(1)
    group.run(360)

    group.add(2, sidecar=False)
    group.run(30)

    assert ", not ready for 6m (is it still in its init containers" in leader.summary
    assert leader.status_of(2).since == 0


def test_an_old_leaders_address_in_dns_is_named_before_a_policy(group, pods):
    pods[0].shut_down()
    group.run(2)
    group.network.records[pods[0].name] = [pods[0].address]

    leader = group.add(0, publish=False)
    group.run(20)

    assert "(a cached DNS record of an earlier pod, or a NetworkPolicy?)" in leader.summary
    assert "cached DNS records expire" in pods[1].summary


@pytest.mark.parametrize("seed", range(4))
def test_a_released_pod_that_hangs_is_never_said_to_be_connecting(seed):
    with Group(3, seed) as group:
        pods = group.add_all()
        group.run(30)
        pods[2].freeze(100)
        lines = set()

        group.run(30, lambda: lines.add(pods[0].summary))

    troubles = {line for line in lines if not line.startswith("3/3")}
    assert troubles
    assert all("hung" in line or "dead node" in line for line in troubles), troubles


def test_a_fifth_problem_is_counted_and_a_long_path_keeps_its_end():
    wired = Wired(6)
    wired.arrive(0)
    for rank in range(1, 6):
        wired.arrive(rank, requirements=[f"file:///{'data/' * 40}shard-{rank}"])

    wired.settle(then_wait=10)

    assert wired.pods[1].view.snapshot(0).group.more == 1
    assert "..." in wired.pods[1].summary
    assert "/shard-1 [" in wired.pods[1].summary
    assert wired.pods[1].summary.endswith("; and 4 more")


def test_our_own_stall_is_not_blamed_on_peers(group, pods):
    """Frozen for longer than a poll may take, the leader finds every timer expired at once."""
    pods[0].freeze(30)

    group.run(60)

    assert pods[0].core.whole
    assert pods[0].core.peers.losses == 0


def test_a_silent_death_and_a_deleted_record_show_and_so_does_their_end(group, pods):
    pods[1].freeze(100)
    pods[2].unpublish()

    group.run(40)
    assert [pods[0].status_of(rank).cause for rank in (1, 2)] == [Cause.UNREACHABLE, Cause.MISSING]
    pods[2].publish()

    assert group.run(100, lambda: all(pod.core.whole for pod in pods))


def test_a_moment_of_dns_failure_does_not_cost_a_slow_retry():
    """Of 4,096 pods, a neighbour that has given no sign of life is retried after over a minute."""
    with Group(4096) as group:
        member, neighbour = group.add(1, publish=False), group.add(2)
        group.run(1)
        group.network.dns_is_down = True
        member.tell(
            lambda sidecar: sidecar.peers._watchers[2].call_began(neighbour.state.incarnation, 0)
        )
        group.run(10)
        assert member.status_of(2).cause is Cause.DNS_FAILURE

        group.network.dns_is_down = False

        assert group.run(15, lambda: member.status_of(2).address == neighbour.address)


@pytest.mark.parametrize(("skew", "warnings"), [(30, 1), (-30, 1), (3, 0)])
def test_a_clock_that_is_off_is_named_and_slow_messages_are_not(group, skew, warnings):
    group.network.slowest = 1.5
    pods = [group.add(0), group.add(1), group.add(2, skew=skew)]

    group.run(60)

    assert group.released() == [0, 1, 2]
    found = [warning.what for warning in pods[1].view.group.warnings]
    assert len(found) == warnings
    assert all(what.startswith("rank 2 on node gpu-3: the clock is") for what in found)
