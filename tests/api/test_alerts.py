"""The alert rules as they ship, under `promtool test rules`."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.api.prometheus import FILES

RULES = {
    rule["alert"]: rule
    for rule in yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"][0]["rules"]
}


def pod(
    rank,
    group="a",
    released="1x10",
    waited="5x10",
    lost="0x10",
    dns="0x10",
    gone="0x10",
    failures="0x10",
):
    """One sidecar's series, with a sample a minute."""
    labels = f'namespace="ml", group="{group}", rank="{rank}", instance="{group}-{rank}"'
    return [
        {"series": f"muster_released{{{labels}}}", "values": released},
        {"series": f"muster_waited_seconds{{{labels}}}", "values": waited},
        {"series": f"muster_pods_gone{{{labels}}}", "values": gone},
        {"series": f"muster_failures_total{{{labels}}}", "values": failures},
        {"series": f"muster_pods_lost{{{labels}}}", "values": lost},
        {"series": f'muster_pods_absent{{{labels}, reason="dns_failure"}}', "values": dns},
        {"series": f'muster_pods_absent{{{labels}, reason="refused"}}', "values": "1x10"},
    ]


def waiting(rank, **series):
    return pod(rank, **{"released": "0x10", "waited": "0+60x10"} | series)


def ended(rank):
    return pod(
        rank,
        released="1 stale",
        waited="5 stale",
        lost="0 stale",
        dns="0 stale",
        gone="0 stale",
        failures="0 stale",
    )


def stalled(rank, seconds, cause="odd_stack"):
    labels = f'namespace="ml", group="a", rank="{rank}", cause="{cause}"'
    return [{"series": f"muster_job_stalled_seconds{{{labels}}}", "values": seconds}]


def waited_for(seconds, kind):
    labels = f'namespace="ml", group="a", rank="0", kind="{kind}"'
    return [{"series": f"muster_job_waiting_seconds{{{labels}}}", "values": seconds}]


def failed(group, attempt, values="_x5 1 stale", **labels):
    usual = {
        "run": "1",
        "peer_node": "gpu-7",
        "cause": "exit",
        "doubtful": "false",
        "instance": "old",
    }
    labels = usual | {"namespace": "ml", "group": group, "attempt": attempt} | labels
    text = ", ".join(f'{name}="{value}"' for name, value in labels.items())
    return [{"series": f"muster_failure_info{{{text}}}", "values": values}]


STUCK = ("MusterJobStuck", "a", "10m 0s")
# The pods, and what fires at the tenth minute: (alert, group, the value in its description).
CASES = {
    "a stuck job fires once": ([waiting(0), waiting(1), waiting(2)], [STUCK]),
    "so does one whose leader is missing": ([waiting(1), waiting(2)], [STUCK]),
    "so does a replacement that is never let in": ([pod(0), waiting(1)], [STUCK]),
    "two stuck jobs fire apart": (
        [waiting(0), waiting(0, group="b")],
        [STUCK, ("MusterJobStuck", "b", "10m 0s")],
    ),
    "a short wait is quiet": ([waiting(0, waited="_x6 0+60x4")], []),
    "a long wait that has ended is quiet": ([pod(0, waited="900x10")], []),
    "a lost peer fires once, with the leader's count": (
        [pod(0, lost="1x10"), pod(1, lost="1x10"), pod(2, lost="8x10")],
        [("MusterPeerLost", "a", "1")],
    ),
    "a lost leader fires, though a replacement knows of no loss": (
        [ended(0), pod(1, lost="1x10"), pod(2, lost="2x10"), pod(3, released="0x10")],
        [("MusterPeerLost", "a", "1")],
    ),
    "a sidecar that restarts is quiet": ([pod(0, lost="0x8 1 1")], []),
    "a job that finishes is quiet": ([ended(0), ended(1), pod(2)], []),
    "so it is if one member missed the goodbye": ([ended(0), pod(1, lost="1x10"), pod(2)], []),
    "a deleted pod that is not replaced fires once": (
        [pod(0, gone="1x10"), pod(1, gone="1x10"), ended(2)],
        [("MusterPodNotReplaced", "a", "1")],
    ),
    "one that is replaced in time is quiet": ([pod(0, gone="0x5 1 1 1 1 0")], []),
    "one that the rest wait for at the gate is only stuck": ([waiting(0, gone="1x10")], [STUCK]),
    "a restart loop fires once, through a new leader": (
        [ended(0), pod(1, failures="0 0 1 1 2 2 3x4"), pod(2, failures="_x5 2 3x4")],
        [("MusterRestartLoop", "a", "3")],
    ),
    "old failures are quiet, though a new pod has just learnt of them": (
        [pod(0, failures="7x10"), pod(1, failures="_x8 0 7 7")],
        [],
    ),
    "a stall fires once, though its cause has changed": (
        [
            stalled(0, "_x4 120 180 stale", "unknown"),
            stalled(0, "_x6 240+60x4"),
            stalled(1, "_x6 239+60x4"),
        ],
        [("MusterJobStalled", "a", "8m 0s")],
    ),
    "a stall that has ended is quiet": ([pod(0), stalled(0, "_x6 300 360 stale")], []),
    "a slow rank fires": ([waited_for("600+60x10", "slow")], [("MusterRanksWait", "a", "20m 0s")]),
    "a checkpoint of ten minutes is quiet": ([waited_for("0+60x10", "frozen")], []),
    "a wait that is a stall fires only as one": (
        [waited_for("600+60x10", "frozen"), stalled(0, "600+60x10")],
        [("MusterJobStalled", "a", "20m 0s")],
    ),
    "a node fires for jobs that have ended, one of which was recreated": (
        [failed("a", 0), failed("a", 0, run="2"), failed("b", 0), failed("b", 0, instance="new")],
        [("MusterNodeFailing", "gpu-7", "3")],
    ),
    "evictions, near ties and other nodes do not count against a node": (
        [
            failed("a", 0),
            failed("a", 1),
            failed("a", 2, cause="eviction"),
            failed("a", 3, doubtful="true"),
            failed("a", 4, peer_node="gpu-8"),
        ],
        [],
    ),
    "DNS that fails after release is not a lost peer": (
        [pod(0, lost="2x10", dns="2x10"), pod(1, lost="2x10", dns="2x10")],
        [("MusterDnsFailing", "a", "")],
    ),
    "DNS that fails for one member fires": (
        [pod(0), pod(1, dns="3x10")],
        [("MusterDnsFailing", "a", "")],
    ),
    "DNS that fails for a moment is quiet": ([pod(0, dns="0x6 2 0 2 2")], []),
}


def expected(alert, group, value):
    def expand(text):
        return re.sub(r"{{ \$value.*?}}", value, re.sub(r"{{ \$labels.*?}}", group, text))

    job = {"namespace": "ml", "group": group}
    return {
        "exp_labels": ({"peer_node": group} if "Node" in alert else job) | {"severity": "warning"},
        "exp_annotations": {name: expand(t) for name, t in RULES[alert]["annotations"].items()},
    }


@pytest.mark.system
@pytest.mark.parametrize("case", CASES)
def test_exactly_the_right_alerts_fire(case, tmp_path):
    pods, firing = CASES[case]
    checks = [
        {
            "eval_time": "10m",
            "alertname": alert,
            "exp_alerts": [expected(*each) for each in firing if each[0] == alert],
        }
        for alert in RULES
    ]
    series = [each for one in pods for each in one]
    suite = {
        "rule_files": [str(FILES / "alerts.yaml")],
        "tests": [{"interval": "1m", "input_series": series, "alert_rule_test": checks}],
    }
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))

    result = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "suite.yaml"], capture_output=True, text=True
    )

    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("alert", RULES)
def test_every_alert_has_a_firing_case_and_a_runbook_entry(alert):
    path, anchor = RULES[alert]["annotations"]["runbook"].split("#")

    assert any(each[0] == alert for _, firing in CASES.values() for each in firing)
    assert f"\n### {alert}\n" in (Path(__file__).parents[2] / path).read_text()
    assert anchor == alert.lower()
