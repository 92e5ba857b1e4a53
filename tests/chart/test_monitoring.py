"""The chart's PodMonitor, dashboard and alerts, and the scrape config in the docs."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.chart.test_chart import CHART, KINDS, render, template
from tests.unit.manifests.command import templates

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(not shutil.which("helm"), reason="helm is not on PATH"),
]

ON = {"enabled": True}
PARTS = {"podMonitor": "PodMonitor", "dashboard": "ConfigMap", "alerts": "PrometheusRule"}


def test_nothing_is_rendered_unasked():
    assert not set(render()) & set(PARTS.values())


@pytest.mark.parametrize("part", PARTS)
def test_each_part_has_its_own_switch_and_needs_no_workload(part):
    assert list(render(kind="none", monitoring={part: ON})) == [PARTS[part]]


@pytest.mark.parametrize("kind", KINDS)
def test_the_pod_monitor_selects_the_sidecars_port_on_the_workloads_pods(kind):
    found = render(kind=kind, monitoring={"podMonitor": ON | {"interval": "5s"}})

    spec = found["PodMonitor"]["spec"]
    assert spec["podMetricsEndpoints"] == [{"port": "muster", "interval": "5s"}]
    assert spec["selector"] == {"matchLabels": {"muster/group": "train"}}
    (pod, *_) = templates(found[kind])
    (sidecar,) = [each for each in pod["spec"]["initContainers"] if each["name"] == "muster"]
    assert pod["metadata"]["labels"]["muster/group"] == "train"
    assert sidecar["ports"][0]["name"] == "muster"


def test_without_a_workload_the_pod_monitor_selects_every_job():
    spec = render(kind="none", monitoring={"podMonitor": ON})["PodMonitor"]["spec"]

    assert spec["namespaceSelector"] == {"any": True}
    assert spec["selector"] == {"matchExpressions": [{"key": "muster/group", "operator": "Exists"}]}


def test_the_config_map_holds_the_dashboard_and_the_loaders_label():
    found = render(monitoring={"dashboard": ON})["ConfigMap"]

    assert found["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(found["data"]["muster.json"]) == json.loads(
        (CHART / "files" / "dashboard.json").read_text()
    )


@pytest.mark.parametrize("seconds", [300, 45, 7_200_000])
def test_the_rules_are_those_of_the_file_with_the_chosen_threshold(seconds):
    found = render(monitoring={"alerts": ON | {"stuckAfter": seconds}})["PrometheusRule"]

    rules = (CHART / "files" / "alerts.yaml").read_text()
    assert found["spec"] == yaml.safe_load(rules.replace("> 300", f"> {seconds}"))
    assert found["spec"]["groups"][0]["rules"][0]["expr"].endswith(f"> {seconds}")


def test_labels_reach_what_prometheus_selects():
    found = render(monitoring={"labels": {"release": "yes"}, "podMonitor": ON, "alerts": ON})

    for kind in ("PodMonitor", "PrometheusRule"):
        assert found[kind]["metadata"]["labels"]["release"] == "yes"


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [("alerts", "stuckAfter", "5m"), ("podMonitor", "interval", 15), ("dashboard", "enable", True)],
)
def test_a_bad_value_is_refused_by_name(part, name, value):
    result = template({"monitoring": {part: {name: value}}})

    assert result.returncode != 0
    assert name in result.stderr


def test_the_scrape_config_in_the_docs_keeps_waiting_and_running_sidecars(tmp_path):
    """Debian's Prometheus has no Kubernetes discovery, so the test lists what that would find."""
    docs = (CHART.parents[1] / "docs" / "api.md").read_text()
    config = yaml.safe_load(re.search(r"```yaml\n(scrape_configs:.*?)```", docs, re.S)[1])
    (job,) = config["scrape_configs"]
    assert job.pop("kubernetes_sd_configs")[0]["role"] == "pod"
    job["static_configs"] = [
        discovered(phase, port)
        for phase in ("Pending", "Running", "Succeeded", "Failed")
        for port in ("muster", "trainer")
    ]
    (tmp_path / "config").write_text(json.dumps(config))

    command = [
        "promtool",
        "check",
        "service-discovery",
        "--timeout=3s",
        tmp_path / "config",
        "muster",
    ]
    targets = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    kept = {(t["labels"]["namespace"], t["labels"]["pod"]) for t in targets if t["labels"]}
    assert kept == {("team", "Pending-muster"), ("team", "Running-muster")}


def discovered(phase, port):
    meta = {"namespace": "team", "pod_name": f"{phase}-{port}", "pod_phase": phase}
    meta["pod_container_port_name"] = port
    labels = {f"__meta_kubernetes_{name}": value for name, value in meta.items()}
    return {"targets": ["127.0.0.1:7411"], "labels": labels}
