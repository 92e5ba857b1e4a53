"""The dashboard's queries and the alerts, on a real Prometheus that scrapes real sidecars."""

import re
from dataclasses import dataclass

import pytest

from sidecar.messages.states import Cause
from tests.api.prometheus import DASHBOARD, QUERIES, Prometheus
from tests.api.scenes import stall, stuck, targets, unstick
from tests.api.stand_in import StandIn
from tests.rig.dns_server import DnsServer
from tests.rig.job import Job


@dataclass(eq=False)
class Between:
    low: float
    high: float

    def __eq__(self, value):
        return self.low < value < self.high


SECONDS = Between(0, 600)


def variables(namespace, job):
    return {"namespace": namespace, "group": f"job-0.svc:{job.port}"}


@pytest.fixture
def other_job(tmp_path):
    """Of three pods, with a DNS server of its own."""
    job = Job(3, DnsServer(), tmp_path / "other")
    yield job
    job.close()
    job.dns.close()


@pytest.mark.system
@pytest.mark.timeout(400)
def test_a_stuck_start_a_release_and_a_lost_peer(make_job, other_job):
    """Job `a` lacks three members, and job `b` its leader."""
    a, b = make_job(5), other_job
    in_a, in_b = variables("a", a), variables("b", b)
    row_a, row_b = f"{in_a['group']} a", f"{in_b['group']} b"
    prometheus = Prometheus(a, {"a": targets(a), "b": targets(b)})

    b_pods = {rank: b.start(rank, "--state-dir", b.state_dir(rank)) for rank in (1, 2)}
    pods = stuck(a)

    prometheus.shows(
        {
            "Jobs waiting": 2,
            "Pods waiting": 5,
            "Longest wait": SECONDS,
            "Jobs that lost a pod": 0,
            ("Waiting jobs", "A"): {row_a: SECONDS, row_b: SECONDS},
            ("Waiting jobs", "B"): {row_a: 2, row_b: 2},
            ("Waiting jobs", "C"): {row_a: 5, row_b: 3},
            ("Waiting jobs", "D"): {row_a: 3, row_b: 2},
            ("Waiting jobs", "E"): {f"missing {row_a}": SECONDS, f"missing {row_b}": SECONDS},
            "Leading causes": {"missing": 2, "refused": 1, "requirement": 1},
        }
    )
    assert prometheus.variable("namespace") == ["a", "b"]
    assert prometheus.variable("group", namespace="b") == [in_b["group"]]
    prometheus.shows(
        {
            "Gate": 0,
            "Present": 2,
            "Expected": 5,
            "Sidecars up": 3,
            "Leader": 1,
            "Waited": SECONDS,
            "Lost": 0,
            "Problems": {f"{c} {c}": SECONDS for c in ("missing", "refused", "requirement")},
            "Ranks at fault": {
                "2 job-2.svc gpu-2 blocked": SECONDS,
                "3 job-3.svc refused": SECONDS,
                "4 job-4.svc no_dns_record": SECONDS,
            },
            ("Pods by state", "A"): 2,
            ("Pods by state", "B"): {"blocked": 1, "refused": 1, "no_dns_record": 1},
            "Unmet requirements": {f"file://{a.directory}/data": 1},
            "Last arrival": {},
            ("Latency", "A"): Between(0, 5.1),
            ("Latency", "B"): Between(0, 5.1),
            ("Failures", "A"): Between(-1, 0.1),
            ("Failures", "B"): Between(0, 100),
        },
        **in_a,
    )
    prometheus.shows(
        {
            "Leader": 0,
            "Present": 2,
            "Problems": {"missing missing": SECONDS},
            "Ranks at fault": {"0 job-0.svc no_dns_record": SECONDS},
            ("Pods by state", "B"): {"no_dns_record": 1},
        },
        **in_b,
    )
    prometheus.fires("MusterJobStuck a", "MusterJobStuck b")

    stall(pods[1])

    prometheus.shows({("Losses and late sidecars", "B"): Between(0.9, 100)}, **in_a)

    unstick(a, pods)
    b_pods[0] = b.start(0, "--state-dir", b.state_dir(0))
    assert all(pod.opens() for pod in b_pods.values())

    lag = pytest.approx(pods[0].get("/peers").json["last_arrival"]["lag_seconds"])
    prometheus.shows(
        {
            "Jobs waiting": 0,
            "Pods waiting": 0,
            "Longest wait": 0,
            ("Waiting jobs", "A"): {},
            "Leading causes": {},
            "Slowest nodes": {"gpu-4": lag},
            "Gate": 1,
            "Present": 5,
            "Problems": {},
            "Ranks at fault": {},
            "Unmet requirements": {},
            "Last arrival": {"4 job-4.svc gpu-4": lag},
        },
        **in_a,
    )
    prometheus.fires()

    # `b` finishes, its leader first, as the preStop hook and the kubelet would have it.
    for rank in (0, 1):
        (b.state_dir(rank) / "leaving").touch()
        for other in range(rank + 1, 3):
            b_pods[other].sees(rank, "leaving")
        b_pods[rank].terminate()
    pods[3].kill()

    prometheus.shows(
        {
            "Jobs that lost a pod": 1,
            "Gate": 1,
            "Present": 4,
            "Lost": 1,
            "Ranks at fault": {"3 job-3.svc gpu-3 refused": SECONDS},
            ("Losses and late sidecars", "A"): Between(3, 20),
        },
        **in_a,
    )
    prometheus.shows({"Sidecars up": 1, "Leader": 0, "Lost": 0}, **in_b)
    prometheus.fires("MusterPeerLost a")

    pods[0].kill()

    prometheus.shows({"Leader": 0, "Lost": 2, "Present": 3}, **in_a)
    prometheus.fires("MusterPeerLost a")
    assert prometheus.asked == set(QUERIES) - {(title, "A") for title in [*AFTER_RESTARTS, *COSTS]}


COSTS = ["GPU-hours lost", "Jobs that lose most"]  # test_record.py asks for these.
AFTER_RESTARTS = {
    "Jobs that fail most": {"x a": 3, "y b": 1},
    "Nodes that fail most": {"gpu-7": 3},
    "Attempt": 3,
    "Attempts": 3,
    "Failures so far": 3,
    "Time to recover": 0.25,
    "Finished": 1,
    "Not listening": 2,
    "Age of the view": 0,
    "First failures": {"0 2 gpu-7": 1, "1 5": 1, "2 2 gpu-7": 1},
    "Warnings": {"shm": 1},
    "Stalled jobs": {"odd_stack x a": 310},
    "Ranks that others wait for": {"x slow a 4 gpu-9": 200},
    "Ranks named in stalls": {"x a 5 gpu-2": 1},
}
SCRAPE_OF_X = b"""
muster_attempt{group="x",rank="0"} 3
muster_attempt{group="x",rank="1"} 2
muster_failures_total{group="x",rank="0"} 3
muster_failures_total{group="x",rank="1"} 2
muster_failure_info{group="x",doubtful="false",attempt="0",peer="2",peer_node="gpu-7"} 1
muster_failure_info{group="x",doubtful="false",attempt="1",peer="5",peer_node=""} 1
muster_failure_info{group="x",doubtful="false",attempt="2",peer="2",peer_node="gpu-7"} 1
muster_recovery_seconds{group="x",rank="0"} 0.25
muster_pods_finished{group="x",rank="0"} 1
muster_pods_not_listening{group="x",rank="0"} 2
muster_view_age_seconds{group="x",rank="0"} 0
muster_view_age_seconds{group="x",rank="1"} 4
muster_job_stalled_seconds{group="x",rank="0",cause="odd_stack"} 310
muster_job_stalled_seconds{group="x",rank="1",cause="odd_stack"} 311
muster_job_stall_suspect{group="x",rank="0",peer="5",peer_host="x-5",peer_node="gpu-2"} 1
muster_job_awaited_seconds{group="x",rank="0",kind="slow",peer="4",peer_node="gpu-9"} 200
muster_warnings{group="x",rank="0",check="shm"} 1
muster_warnings{group="x",rank="0",check="clock"} 0
muster_warnings{group="x",rank="1",check="clock"} 1
"""
SCRAPE_OF_Y = b"""
muster_attempt{group="y",rank="1"} 1
muster_failures_total{group="y",rank="1"} 1
muster_failure_info{group="y",doubtful="false",attempt="0",peer="2",peer_node="gpu-7"} 1
"""


@pytest.mark.system
def test_restarts_are_counted_once_and_by_the_leader_where_there_is_one(make_job):
    """Job `x` has had two leaders, which list the same failures."""
    with StandIn(SCRAPE_OF_X) as old, StandIn(SCRAPE_OF_X) as new, StandIn(SCRAPE_OF_Y) as other:
        prometheus = Prometheus(
            make_job(1), {"a": [old.address, new.address], "b": [other.address]}
        )

        prometheus.shows({"Attempt": 1, "Failures so far": 1}, namespace="b", group="y")
        prometheus.gives("sum(up)", {"": 3})
        prometheus.shows(AFTER_RESTARTS, namespace="a", group="x")


@pytest.mark.system
def test_dns_that_does_not_answer_fires_once(make_job, dns):
    job, dns.loss = make_job(2), 1.0
    prometheus = Prometheus(job, {"a": targets(job)})

    job.start_all()

    prometheus.fires("MusterDnsFailing a", "MusterJobStuck a")
    prometheus.shows(
        {"Leading causes": {"dns_failure": 1}, "Failures": Between(0, 100)}, **variables("a", job)
    )


def test_every_metric_on_the_dashboard_is_one_that_a_leader_has(make_job):
    asked = set(re.findall(r"muster_\w+", " ".join(QUERIES.values())))

    described = re.findall(r"# TYPE (\w+)", make_job(2).start(0).up().get("/metrics").text)

    assert {name.removesuffix("_bucket") for name in asked} <= set(described)


def test_the_dashboard_has_advice_for_every_cause():
    (panel,) = [panel for panel in DASHBOARD["panels"] if panel["title"] == "Problems"]
    properties = [p for each in panel["fieldConfig"]["overrides"] for p in each["properties"]]

    (mapping,) = [each["value"][0] for each in properties if each["id"] == "mappings"]

    assert set(mapping["options"]) == set(Cause)


def test_no_two_panels_overlap_or_share_a_title():
    places = [panel["gridPos"] for panel in DASHBOARD["panels"]]

    cells = [
        (place["x"] + x, place["y"] + y)
        for place in places
        for x in range(place["w"])
        for y in range(place["h"])
    ]

    assert len(cells) == len(set(cells))
    assert max(cells)[0] == 23
    assert len({panel["title"] for panel in DASHBOARD["panels"]}) == len(places)
