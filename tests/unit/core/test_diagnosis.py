"""The exact line for each cause."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.messages.observation import Observation
from sidecar.messages.states import Cause
from sidecar.messages.wire import Evidence
from tests.unit.core.group import Group, address

SILENCE = Observation(Cause.UNREACHABLE)
LINES = {}


def line(text, asked=0, size=8):
    def register(scene):
        LINES[scene.__name__] = (scene, size, asked, text)

    return register


def all_but(group, *ranks, seen=None):
    for rank in range(group.size):
        if rank not in ranks:
            group.arrive(rank, node=f"gpu-{rank // 2}")
        elif seen:
            group.absent[rank] = Observation(seen[0], address(rank), *seen[1:])


@line(
    "3/400 present; ranks 3-399 have no DNS record after 40s (are those pods scheduled?)",
    asked=1,
    size=400,
)
def most_pods_missing(group):
    group.arrive(0, 1, 2)


@line(
    "199/200 present; rank 5 (10.0.0.5) refuses port 7411 for 40s (is it still in its init "
    "containers, or is its sidecar down?)",
    asked=100,
    size=200,
)
def a_rank_that_this_pod_does_not_watch(group):
    all_but(group, 5, seen=[Cause.REFUSED])


@line(
    "7/8 present; rank 0 has no DNS record after 40s (is that pod scheduled?); without the "
    "leader, only neighbours are known",
    asked=3,
)
def the_leader_missing(group):
    all_but(group, 0)


@line(
    "6/8 present; rank 0 has no DNS record after 40s (is that pod scheduled?); rank 5 has not "
    "been looked up yet for 40s (lookups are slow until the leader is found); without the leader, "
    "only neighbours are known",
    asked=3,
)
def a_neighbour_whose_turn_has_not_come(group):
    all_but(group, 0)
    group.cuts[3, 5] = Observation(Cause.UNKNOWN)


@line(
    "1/8 present; this pod (rank 3) is cut off: no peer answers it for 40s (a NetworkPolicy, or"
    " this node's network?); without the leader, only neighbours are known",
    asked=3,
)
def cut_off(group):
    all_but(group)
    group.cuts = {(3, other): SILENCE for other in range(8)}
    group.cuts |= {(other, 3): SILENCE for other in range(8)}


@line(
    "6/8 present; released; ranks 2-3 on node gpu-1 do not answer on port 7411 for 40s (a dead "
    "node, a hang or a NetworkPolicy? If a dead node's pod stays Terminating: "
    "kubectl delete pod NAME --force)"
)
def a_dead_node(group):
    all_but(group)
    group.settle()
    del group.pods[2], group.pods[3]
    group.absent = {2: SILENCE, 3: SILENCE}


@line(
    "1/8 present; no pod has a DNS record, not even this one, after 40s (is there a headless "
    "Service with publishNotReadyAddresses: true?); without the leader, only neighbours are "
    "known",
    asked=3,
)
def nobody_resolves(group):
    group.arrive(3)
    group.pods[3].view.learn_self_in_dns(False)


@line(
    "1/8 present; ranks 1-7 have no DNS record after 40s (unscheduled, or a start order? A "
    "StatefulSet needs podManagementPolicy: Parallel)"
)
def ordered_start(group):
    group.arrive(0)
    group.pods[0].view.learn_self_in_dns(True)


@line(
    "1/8 present; ranks 0-2,4-7 have no DNS record after 40s (this pod lacks cluster DNS; with "
    "hostNetwork, set dnsPolicy: ClusterFirstWithHostNet); without the leader, only neighbours "
    "are known",
    asked=3,
)
def host_network(group):
    group.arrive(3, lacks_cluster_dns=True)


@line(
    "7/8 present; rank 5 has no DNS record after 40s (running, but not in DNS: is there a "
    "headless Service with publishNotReadyAddresses: true?)"
)
def running_without_a_record(group):
    all_but(group, 5)
    group.absent[5] = Observation(Cause.MISSING, calling=True)


@line(
    "1/8 present; ranks 1-7 cannot be looked up because DNS fails [no answer from 10.96.0.10] "
    "for 40s (is cluster DNS up, and allowed by policy?)"
)
def dns_fails(group):
    group.arrive(0)
    failure = Observation(Cause.DNS_FAILURE, detail="no answer from 10.96.0.10")
    group.absent = dict.fromkeys(range(8), failure)


@line(
    "7/8 present; rank 5 (10.0.0.5) has a stale address [a pod of another group is there] for "
    "40s (cached DNS records expire, usually within 30s)"
)
def stale_address(group):
    all_but(group, 5, seen=[Cause.STALE_ADDRESS, "a pod of another group is there"])


@line(
    "7/8 present; rank 5 (10.0.0.5) has a stale address [it is up, but not there] for 40s "
    "(cached DNS records expire, usually within 30s)"
)
def stale_address_of_a_pod_that_calls(group):
    all_but(group, 5, seen=[Cause.REFUSED, "", None, True])


@line(
    "7/8 present; rank 3 (10.0.0.3) belongs to another run [run 'attempt-1'] for 40s (is an "
    "earlier run of this job still up?)"
)
def earlier_attempt(group):
    all_but(group, 3, seen=[Cause.OTHER_RUN, "run 'attempt-1'"])


@line(
    "7/8 present; rank 5 (10.0.0.5) answers on port 7411, but not as Muster [HTTP 503] for 40s "
    "(a mesh proxy, another program, or a sidecar starved of CPU?)"
)
def mesh_proxy(group):
    all_but(group, 5, seen=[Cause.NOT_MUSTER, "HTTP 503"])


@line(
    "7/8 present; rank 2 on node gpu-1 cannot reach rank 5 [no answer] for 40s (a "
    "NetworkPolicy, or the node's network?)",
    asked=7,
)
def one_way_between_two_members(group):
    all_but(group)
    group.cuts[2, 5] = SILENCE


@line(
    "7/8 present; rank 2 on node gpu-1 and rank 5 cannot reach each other [no answer] for 40s "
    "(a NetworkPolicy, or the node's network?)"
)
def both_ways_between_two_members(group):
    all_but(group)
    group.cuts = {(2, 5): SILENCE, (5, 2): SILENCE}


@line(
    "7/8 present; ranks 1-3,6 cannot reach rank 5 on node gpu-2 [no answer] for 40s (a "
    "NetworkPolicy, or the node's network?)"
)
def one_pod_that_members_cannot_reach(group):
    all_but(group)
    group.cuts = {(other, 5): SILENCE for other in (1, 2, 3, 6)}


@line(
    "6/8 present; ranks 1-3,6 cannot reach ranks 4-5 on node gpu-2 [no answer] for 40s (a "
    "NetworkPolicy, or the node's network?)"
)
def one_node_that_members_cannot_reach(group):
    all_but(group)
    group.cuts = {(other, rank): SILENCE for other in (1, 2, 3, 6) for rank in (4, 5)}


@line(
    "7/8 present; rank 0 on node gpu-0 cannot reach rank 5 [no answer] for 40s (a "
    "NetworkPolicy, or the node's network?)"
)
def only_the_leader_cannot_reach_it(group):
    all_but(group)
    group.cuts[0, 5] = SILENCE


@line(
    "6/8 present; ranks 2,5 cannot reach rank 0 [DNS fails] for 40s "
    "(is cluster DNS up, and allowed by policy?)"
)
def members_whose_dns_fails_are_blamed_and_not_the_leader(group):
    all_but(group)
    group.cuts = {(rank, 0): Observation(Cause.DNS_FAILURE) for rank in (2, 5)}


@line(
    "7/8 present; rank 5 on node gpu-2 cannot reach ranks 0-4,6-7 [DNS fails] for 40s "
    "(is cluster DNS up, and allowed by policy?)"
)
def one_members_dns_fails(group):
    all_but(group)
    group.cuts = {(5, other): Observation(Cause.DNS_FAILURE) for other in range(8)}


@line(
    "6/8 present; ranks 5-6 wait on tcp://db:5432 [connection refused] for 40s (a --require is "
    "unmet; is it up, and reachable?)",
    asked=1,
)
def requirement(group):
    all_but(group)
    group.arrive(5, 6, requirements=["tcp://db:5432"])
    for rank in (5, 6):
        group.pods[rank].participant.requirement("tcp://db:5432", "connection refused", 0)


@line(
    "7/8 present; rank 5 has no `muster wait` running for 40s (still pulling an image, or timed"
    " out?)"
)
def no_waiter(group):
    all_but(group)
    group.arrive(5, needs_waiter=True)


@line(
    "7/8 present; rank 5 (10.0.0.5) has size 16, not 8 for 40s (the settings disagree; give "
    "every pod the same --size)"
)
def sizes_disagree(group):
    all_but(group, 5, seen=[Cause.OTHER_SIZE, "size 16, not 8"])


@line(
    "7/8 present; rank 5 has --leader-first, which the leader lacks for 40s (the settings "
    "disagree; give every pod the same options)"
)
def options_disagree(group):
    all_but(group)
    group.arrive(5, leader_first=True)


@line(
    "8/8 present; members wait for the leader to listen on port 29500 for 40s (--leader-first; "
    "has its trainer started, with that port?)",
    asked=1,
)
def leader_first(group):
    group.arrive(*range(8), leader_first=True)


@line("7/8 present; rank 5 (10.0.0.5) is leaving or gone for 40s (timed out, evicted or deleted?)")
def leaving(group):
    all_but(group)
    group.pods[5].participant.leave(0)


@line(
    "5/8 present; rank 2 (10.0.0.2) refuses port 7411 for 40s (is it still in its init "
    "containers, or is its sidecar down?); ranks "
    "5-6 have no DNS record after 40s (are those pods scheduled?)"
)
def several_causes(group):
    all_but(group, 2, 5, 6)
    group.absent[2] = Observation(Cause.REFUSED, address(2))


@line("8/8 present; released; rank 5 on node gpu-2 arrived last, by 12.5s", asked=1)
def released(group):
    all_but(group, 5)
    group.settle(then_wait=12.5)
    group.arrive(5, node="gpu-2")


@pytest.mark.parametrize("name", LINES)
def test_the_line(name):
    scene, size, asked, expected = LINES[name]
    group = Group(size)
    scene(group)

    group.settle(then_wait=40)

    assert group.pods[asked].summary == expected


def test_a_link_is_not_blamed_in_the_moment_after_an_arrival():
    group = Group(3)
    group.cuts[1, 2] = Observation(Cause.REFUSED)
    group.arrive(0, 1, 2)

    group.settle(then_wait=0.5)

    assert group.pods[0].summary == "2/3 present; some pods are still connecting"


def test_a_leader_that_comes_late_knows_that_it_was_last():
    group = Group(3)
    group.arrive(1, 2)
    group.settle(then_wait=300)

    group.arrive(0)
    group.settle()

    assert group.pods[2].summary == "3/3 present; released; rank 0 arrived last, by 5m"


faults = st.builds(
    Observation,
    st.sampled_from(list(Cause)[:9]),
    st.just("fd00:1234:5678:9abc:def0:1234:5678:9abc"),
    st.text(max_size=8).map(lambda text: text * 50),
)


@given(st.dictionaries(st.integers(0, 19), faults), st.text(max_size=8))
@pytest.mark.parametrize("after_release", [False, True])
def test_any_mix_of_faults_fits_one_printable_line(after_release, absent, text):
    group = Group(20)
    if after_release:
        group.arrive(*range(20), node=text * 30)
        group.settle()
        group.pods = {rank: pod for rank, pod in group.pods.items() if rank not in absent}
    group.absent = absent
    fresh = set(range(20)) - set(absent) - set(group.pods)
    group.arrive(*fresh, requirements=[text * 40], node=text * 30)
    for pod in list(group.pods.values())[-1:] * after_release:
        failure = Evidence(pod.participant.state.round, pod.participant.rank, "", text * 30, 0, 1)
        pod.participant.state = replace(pod.participant.state, evidence=(failure,))
        pod.participant.changed(pod.now)

    group.settle(then_wait=10_000)

    for pod in group.pods.values():
        assert len(pod.summary) < 300
        assert pod.summary.isprintable()
        assert "/20 present; " in pod.summary[:15]
