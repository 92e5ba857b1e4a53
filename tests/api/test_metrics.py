"""`/metrics`, from real sidecars; and its size, from the worst states that can be fed to one."""

import asyncio
import re
import subprocess
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest

from sidecar import __version__
from sidecar.api.metrics import render
from sidecar.config.from_options import Options, make_settings
from sidecar.config.pod import Pod
from sidecar.messages.observation import Observation
from sidecar.messages.stalls import Waiting, WaitingKind
from sidecar.messages.states import Cause
from sidecar.messages.status import Arrival, GroupStatus, Problem
from sidecar.messages.wire import Answer, Report
from sidecar.runtime.sidecar import Sidecar
from tests.api.scenes import metric, samples, stall, stuck, unstick
from tests.rig.job import eventually

DOCS = Path(__file__).parents[2] / "docs" / "api.md"
FAULTS = [Cause.MISSING, Cause.DNS_FAILURE, Cause.REFUSED, Cause.UNREACHABLE, Cause.OTHER_RUN]


def absent(pod):
    return {reason: n for reason, n in metric(pod, "muster_pods_absent", "reason").items() if n}


def named(pod):
    return set(metric(pod, "muster_peer_absent_seconds", "peer", "reason"))


def test_every_pod_gives_the_groups_state_and_the_leader_names_the_ranks(make_job):
    job = make_job(5)

    leader, member, blocked = pods = stuck(job)

    for pod in pods:
        assert absent(pod) == {"blocked": 1, "refused": 1, "no_dns_record": 1}
        assert (metric(pod, "muster_pods_present"), metric(pod, "muster_pods_expected")) == (2, 5)
        assert metric(pod, "muster_released") == metric(pod, "muster_whole") == 0
        assert metric(pod, "muster_leaderless") == 0
        causes = metric(pod, "muster_problem_seconds", "cause")
        assert set(causes) == {"requirement", "refused", "missing"}
    assert named(leader) == {("2", "blocked"), ("3", "refused"), ("4", "no_dns_record")}
    assert named(member) == set()
    met = metric(blocked, "muster_requirement_met", "requirement")
    assert met == {f"file://{job.directory}/data": 0}
    assert metric(member, "muster_build_info", "group", "rank", "version") == {
        (f"job-0.svc:{job.port}", "1", __version__): 1
    }
    assert metric(leader, "muster_connect_failures_total") > 0
    assert metric(leader, "muster_dns_query_duration_seconds_count") > 0


def test_the_wait_stops_at_release_and_a_loss_is_counted(make_job):
    job = make_job(5)
    pods = stuck(job)
    leader = pods[0]
    before = metric(leader, "muster_waited_seconds")

    unstick(job, pods)
    waited = metric(leader, "muster_waited_seconds")
    last = metric(pods[1], "muster_last_arrival_lag_seconds", "peer", "peer_host", "peer_node")
    assert metric(leader, "muster_whole") == 1
    pods[3].kill()

    eventually(
        lambda: metric(leader, "muster_pods_lost") == metric(pods[1], "muster_pods_lost") == 1
    )
    assert before < waited == metric(leader, "muster_waited_seconds")
    assert list(last) == [("4", "job-4.svc", "gpu-4")]
    assert (metric(leader, "muster_released"), metric(leader, "muster_whole")) == (1, 0)
    assert metric(leader, "muster_peer_losses_total") >= 1
    assert set(metric(pods[2], "muster_requirement_met", "requirement").values()) == {1}


def test_without_the_leader_a_member_names_it(make_job):
    member = make_job(2).start(1).up()

    member.sees(0, "no_dns_record")

    assert metric(member, "muster_leaderless") == 1
    assert named(member) == {("0", "no_dns_record")}


def test_a_stall_is_counted(make_job):
    pod = make_job(2).start(0).up()
    pod.sees(1, "no_dns_record")
    before = metric(pod, "muster_stalls_total")

    stall(pod)

    eventually(lambda: metric(pod, "muster_stalls_total") > before)


def test_a_scrape_never_probes(make_job, dns):
    """The watchers' own slow lookups go on, but they are far fewer than the scrapes."""
    job = make_job(2)
    pods = job.start_all()
    assert all(pod.opens() for pod in pods)
    queries, attempts = len(dns.queries), metric(pods[1], "muster_connect_duration_seconds_count")

    for _ in range(200):
        pods[1].get("/metrics")

    assert len(dns.queries) - queries < 50
    assert metric(pods[1], "muster_connect_duration_seconds_count") - attempts < 50


def scrape(size, rank, feed, **options):
    """The text of a sidecar with 16 requirements that was told whatever `feed` tells it."""

    async def run():
        require = tuple(f"file:///data/{number}" for number in range(16))
        given = Options(
            peers="job-{rank}.svc", size=str(size), rank=str(rank), require=require, **options
        )
        sidecar = Sidecar(make_settings(given, Pod(), {}))
        feed(sidecar.participant)
        return render(sidecar).decode()

    return asyncio.run(run())


def everyone_fails(participant):
    """Each having been there once, so that there is a last arrival too."""
    for label in participant.options.requirements:
        participant.requirement(label, None, 1)
    for rank in participant.peers:
        participant.observe(rank, Observation(None, "10.0.0.1"), 2)
    for rank, cause in zip(participant.peers, cycle(FAULTS)):
        participant.observe(rank, Observation(cause), 3)


def the_leader_says_too_much(participant):
    findings = tuple(Problem(cause, "what", "hint", 0) for cause in list(Cause)[:8])
    reasons = {f"novel_{number}": 1 for number in range(32)}
    progress = GroupStatus(1, False, reasons, findings, 1, Arrival(1, 1.0, "node"))
    report = Report(replace(participant.options.identity, rank=0), "abc", status=progress)
    participant.observe(0, Observation(None, "10.0.0.1", answer=Answer(report)), 1)


@pytest.mark.parametrize("size", [2, 16, 16384])
@pytest.mark.parametrize(
    ("rank", "feed", "peer_check", "most"),
    [
        (0, everyone_fails, "sidecar", 150),
        (1, everyone_fails, "sidecar", 80),
        (1, everyone_fails, "dns", 80),
        (1, the_leader_says_too_much, "sidecar", 80),
    ],
)
def test_the_series_are_few_and_distinct_at_any_size(size, rank, feed, peer_check, most):
    series = samples(scrape(size, rank, feed, peer_check=peer_check))

    assert 50 < len(series) <= most
    assert len({(each.name, *sorted(each.labels.items())) for each in series}) == len(series)


def test_a_rare_reason_is_named_among_thousands_of_a_common_one():
    def feed(participant):
        for rank in participant.peers:
            participant.observe(
                rank, Observation(Cause.REFUSED if rank == 1900 else Cause.MISSING), 1
            )

    series = samples(scrape(2000, 0, feed))

    ranks = [each.labels["peer"] for each in series if each.name == "muster_peer_absent_seconds"]
    assert len(ranks) == 32
    assert "1900" in ranks


def test_the_rank_that_others_wait_for_is_a_series():
    def feed(participant):
        participant.inquiry.waiting = Waiting(WaitingKind.SLOW, 0.0, "rank 1 is slow", ranks=(1,))
        participant.revision += 1

    labels = {each.name: each.labels for each in samples(scrape(2, 0, feed))}

    assert labels["muster_job_waiting_seconds"]["kind"] == "slow"
    assert labels["muster_job_awaited_seconds"].items() >= {"peer": "1", "kind": "slow"}.items()


def test_the_docs_list_every_metric():
    names = set(re.findall(r"^# TYPE (\S+)", scrape(2, 0, everyone_fails), re.MULTILINE))

    assert names == set(re.findall(r"`(muster_\w+)`", DOCS.read_text()))


@pytest.mark.system
@pytest.mark.parametrize("rank", [0, 1])
def test_promtool_finds_no_fault(rank):
    text = scrape(64, rank, everyone_fails)

    result = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
    )

    assert (result.returncode, result.stdout + result.stderr) == (0, "")
