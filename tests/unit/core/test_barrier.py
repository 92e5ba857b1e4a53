import pytest

from sidecar.core.exchange import Exchange, Question
from sidecar.messages.observation import Observation, identify, mismatch
from sidecar.messages.states import Cause
from sidecar.neighbours import neighbours
from sidecar.roster import parse_peers
from tests.unit.core.group import Group


def released(size, **options):
    group = Group(size)
    group.arrive(*range(size), **options)
    group.settle()
    return group


@pytest.mark.parametrize("size", [1, 2, 16, 17, 300])
def test_a_whole_group_opens_and_knows_every_address(size):
    group = released(size)

    assert group.opened() == list(range(size))
    addresses = group.pods[size - 1].participant.state.launch.addresses.split(",")
    assert addresses == [f"10.0.{rank // 250}.{rank % 250}" for rank in range(size)]


def test_one_broken_link_between_members_holds_everyone():
    group = Group(4)
    group.cuts[1, 3] = Observation(Cause.UNREACHABLE)
    group.arrive(0, 1, 2, 3)

    group.settle()

    assert group.opened() == []


def test_a_replacement_stays_shut_once_a_rank_has_finished():
    group = released(3)
    group.pods[2].participant.leave(0)

    group.arrive(1)
    group.settle()

    assert group.opened() == [0, 2]


def test_a_replacement_leader_opens_only_when_the_members_have_found_it():
    group = released(3)
    group.arrive(0)

    for member in (1, 2):
        group.pods[0].participant.observe(member, group.look(0, member), 0)
    assert group.opened() == [1, 2]

    group.settle()
    assert group.opened() == [0, 1, 2]


def test_a_requirement_met_once_stays_met_until_release_and_is_live_after_it():
    group = Group(2)
    group.arrive(0, requirements=["db"])
    leader = group.pods[0].participant
    leader.requirement("db", None, 0)
    leader.requirement("db", "refused", 0)

    group.arrive(1)
    group.settle()
    assert leader.whole

    leader.requirement("db", "refused", 0)
    assert leader.released
    assert not leader.whole


def test_leader_first_survives_a_restart_of_the_leaders_sidecar():
    group = released(3, leader_first=True)
    group.restart(0)
    group.settle()
    assert group.opened() == [0]

    group.pods[0].participant.master_listens(0)
    group.restart(0)
    group.settle()

    assert group.opened() == [0, 1, 2]


def test_under_leader_first_a_new_leader_must_listen_before_members_are_live_again():
    group = released(3, leader_first=True)
    group.pods[0].participant.master_listens(0)
    group.settle()

    group.arrive(0, leader_first=True)
    group.settle()
    assert not group.pods[1].participant.whole

    group.pods[0].participant.master_listens(0)
    group.settle()
    assert group.pods[1].participant.whole


def test_only_a_peer_that_vanishes_without_a_goodbye_is_lost():
    group = released(3)
    group.pods[1].participant.leave(0)
    group.settle()

    del group.pods[1], group.pods[2]
    group.settle()

    assert (group.pods[0].participant.peers.losses, group.pods[0].view.own_status.lost) == (1, 1)


@pytest.mark.parametrize("size", [*range(2, 70), 1024, 16_384])
def test_neighbours_are_few_and_mutual(size):
    table = {rank: neighbours(rank, size) for rank in range(1, size)}

    for rank, others in table.items():
        assert len(others) == size - 2 if size <= 16 else 6 <= len(others) <= 8
        assert all(other != rank and rank in table[other] for other in others)


def identity(peers="job-{0..3}.svc", rank=1, run="a", namespace="ml"):
    return identify(parse_peers(peers, None, 7411), rank, run, namespace)


@pytest.mark.parametrize(
    ("theirs", "cause"),
    [
        (identity(), None),
        (identity(namespace=""), None),
        (identity(namespace="other"), Cause.STALE_ADDRESS),
        (identity(rank=2), Cause.STALE_ADDRESS),
        (identity("job-{0..3}.other"), Cause.STALE_ADDRESS),
        (identity("job-{0..4}.svc", run="b"), Cause.OTHER_SIZE),
        (identity(run="b"), Cause.OTHER_RUN),
        (identity(run=""), Cause.OTHER_RUN),
        (identity("job-{0..2}.svc,spare.svc"), Cause.OTHER_ROSTER),
    ],
)
def test_only_the_same_group_run_and_rank_counts(theirs, cause):
    wrong = mismatch(identity(), 1, theirs)

    assert (wrong and wrong[0]) == cause


@pytest.mark.parametrize("peers", ["a.svc.one,b.svc.two", "head.one,head.two"])
def test_names_that_say_their_namespace_may_span_several(peers):
    assert mismatch(identity(peers, 0, "", "one"), 1, identity(peers, 1, "", "two")) is None


def test_a_released_pod_offers_no_spare_port_though_its_next_report_is_not_out():
    """The port is closed by then, and a refusal from one that is offered is taken for a filter."""
    group = Group(2)
    group.arrive(0, 1, spare_port=40_000)
    leader, member = group.pods[0].participant, group.pods[1].participant
    member.observe(0, group.look(1, 0), 0)
    exchange = Exchange(member, group.pods[1].view, "")
    question = Question(0, leader.state.incarnation, "", "", 0)
    assert exchange.answer(question, 0, 0, 0).report.spare_port == 40_000

    group.settle()

    assert member.released
    assert exchange.answer(question, 0, 0, 0).report.spare_port == 0
