"""The chart, rendered by whichever `helm` is on PATH."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from sidecar import __version__
from tests.unit.manifests import operators
from tests.unit.manifests.command import IMAGE, inject, lint, pod_spec, sidecar_of, templates

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(not shutil.which("helm"), reason="helm is not on PATH"),
]

CHART = Path(__file__).parents[2] / "helm" / "muster"
KINDS = ["Job", "JobSet", "StatefulSet", "LeaderWorkerSet"]
TRAINER = {"image": "example.com/trainer:1", "command": ["torchrun", "train.py"]}


def template(values, chart=CHART, release="train"):
    values = values | {"muster": {"image": IMAGE} | values.get("muster", {})}
    command = ["helm", "template", release, chart, "--namespace", "team", "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(**values):
    """By kind."""
    result = template(values)
    assert result.returncode == 0, result.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout) if each}


def without_muster(workload):
    bare = json.loads(json.dumps(workload))
    spec, ours = (
        pod_spec(bare),
        ("muster", "muster-wait", "muster-state", "muster-runtime"),
    )
    for owner, field in [
        (spec, "initContainers"),
        (spec, "volumes"),
        *((c, "volumeMounts") for c in spec["containers"]),
    ]:
        if kept := [each for each in owner.pop(field, []) if each["name"] not in ours]:
            owner[field] = kept
    spec.pop("subdomain", None)
    bare["spec"].pop("serviceName", None)
    for container in spec["containers"]:
        if "--" in (command := container.get("command", [])):
            container["command"] = command[command.index("--") + 1 :]
    return bare


def test_helm_finds_no_fault():
    command = ["helm", "lint", "--strict", CHART, "--set", f"muster.image={IMAGE}"]

    assert subprocess.run(command).returncode == 0


def test_the_chart_has_the_programs_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())

    assert chart["version"] == chart["appVersion"] == __version__


def test_the_trainer_gets_shared_memory_unless_it_has_its_own():
    own = {"volumeMounts": [{"name": "mine", "mountPath": "/dev/shm/"}]}

    given = pod_spec(render(shm={"sizeLimit": "8Gi"})["Job"])
    kept = pod_spec(render(trainer=TRAINER | own)["Job"])

    assert given["containers"][0]["volumeMounts"][0]["mountPath"] == "/dev/shm"
    assert given["volumes"][0]["emptyDir"] == {"medium": "Memory", "sizeLimit": "8Gi"}
    assert kept["containers"][0]["volumeMounts"][:-2] == own["volumeMounts"]


def test_a_leaderworkerset_takes_a_restart_policy_and_the_image_a_pull_policy():
    spec = {"replicas": 3, "leaderWorkerTemplate": {"restartPolicy": "None"}}
    muster = {"imagePullPolicy": "Always"}

    (made,) = render(kind="LeaderWorkerSet", workload={"spec": spec}, muster=muster).values()

    assert made["spec"]["replicas"] == 3
    assert made["spec"]["leaderWorkerTemplate"]["restartPolicy"] == "None"
    assert {each["imagePullPolicy"] for each in pod_spec(made)["initContainers"]} == {"Always"}


@pytest.mark.parametrize("kind", KINDS)
def test_the_defaults_pass_lint_and_go_through_inject_unchanged(kind):
    text = template({"kind": kind}).stdout

    assert (lint(text).code, lint(text).out) == (0, "")
    assert inject(text).out == text


def test_the_trainer_gets_what_torchrun_reads_and_the_users_values_win():
    own = [{"name": "PET_MASTER_PORT", "value": "1234"}, {"name": "NNODES", "value": "9"}]
    workload = render(kind="LeaderWorkerSet", size=3, trainer=TRAINER | {"env": own})
    pod = operators.leaderworkerset(workload["LeaderWorkerSet"], group=1)[0][2]

    found = operators.variables(pod, pod["spec"]["containers"][0])

    wanted = {
        "MASTER_ADDR": "train-1.train",
        "MASTER_PORT": "1234",
        "NNODES": "9",
        "NODE_RANK": "2",
    }
    for name, value in wanted.items():
        assert found[name] == found[f"PET_{name}"] == value


def test_the_sidecar_takes_settings():
    required = {"name": "MUSTER_REQUIRE", "value": "http://store/ready?a={{b}}#: 'c'"}
    muster = {"port": 7500, "env": [required], "resources": {"memory": "1Gi"}, "gate": "probe"}

    job = render(muster=muster | {"prePull": False}, pod={"spec": {"hostNetwork": True}})["Job"]

    (sidecar,) = pod_spec(job)["initContainers"]
    assert sidecar["env"][-2:] == [{"name": "MUSTER_LISTEN", "value": ":7500"}, required]
    assert sidecar["startupProbe"]["httpGet"]["port"] == 7500
    assert sidecar["resources"]["requests"] == sidecar["resources"]["limits"]
    assert sidecar["resources"]["limits"]["memory"] == "1Gi"
    assert pod_spec(job)["dnsPolicy"] == "ClusterFirstWithHostNet"


def test_under_host_network_each_job_has_its_own_port_and_the_network_policy_knows_it():
    values = {"pod": {"spec": {"hostNetwork": True}}, "networkPolicy": {"enabled": True}}

    jobs = [render(nameOverride=name, **values) for name in ("one", "two")]

    ports = [sidecar_of(each["Job"])["ports"][0]["containerPort"] for each in jobs]
    assert len({7411, *ports}) == 3
    assert [
        each["NetworkPolicy"]["spec"]["ingress"][1]["ports"][0]["port"] for each in jobs
    ] == ports


def test_the_users_fields_reach_the_workload_and_the_pod():
    job = render(
        workload={"labels": {"queue": "gpu"}, "spec": {"backoffLimit": 3}},
        pod={"labels": {"team": "a"}, "spec": {"initContainers": [{"name": "download"}]}},
        muster={"timeout": 0},
    )["Job"]

    assert (job["metadata"]["labels"]["queue"], job["spec"]["backoffLimit"]) == ("gpu", 3)
    assert templates(job)[0]["metadata"]["labels"]["team"] == "a"
    assert pod_spec(job)["initContainers"][0] == {"name": "download"}
    assert pod_spec(job)["initContainers"][-1]["command"][-2:] == ["--timeout", "0"]


def test_the_network_policy_admits_peers_dns_and_scraping():
    data = {"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}

    rendered = render(networkPolicy={"enabled": True, "egress": [data]})

    spec = rendered["NetworkPolicy"]["spec"]
    labels = templates(rendered["Job"])[0]["metadata"]["labels"]
    assert spec["podSelector"]["matchLabels"].items() <= labels.items()
    (from_peers, scraping), (to_peers, dns, extra) = spec["ingress"], spec["egress"]
    assert from_peers["from"] == to_peers["to"] == [{"podSelector": spec["podSelector"]}]
    assert scraping["ports"] == [{"protocol": "TCP", "port": 7411}]
    assert {(port["protocol"], port["port"]) for port in dns["ports"]} == {("UDP", 53), ("TCP", 53)}
    assert extra == data


@pytest.mark.parametrize(
    ("values", "told"),
    [
        ({"muster": {"image": ""}}, "muster.image: is not set"),
        ({"muster": {"gate": "door"}}, "gate"),
        ({"muster": {"timout": 5}}, "timout"),
        ({"size": 0}, "size"),
        ({"kind": "Deployment"}, "kind"),
        ({"nameOverride": "v1.2"}, "cannot be part of a host name"),
        ({"nameOverride": "a" * 59, "size": 1001}, "shorten it to 58 characters"),
        (
            {"pod": {"spec": {"subdomain": "own"}}},
            "subdomain: the pods are named under the chart's",
        ),
        ({"workload": {"spec": {"parallelism": 1}}}, "workload.spec.parallelism: the chart sets"),
    ],
)
def test_a_bad_value_is_named(values, told):
    result = template(values)

    assert (result.returncode, result.stdout) == (1, "")
    assert told in result.stderr


def test_another_chart_can_use_the_named_templates(tmp_path):
    parent = shutil.copytree(Path(__file__).with_name("parent"), tmp_path / "parent")
    shutil.copytree(CHART, parent / "charts" / "muster")

    result = subprocess.run(["helm", "template", "train", parent], capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    service, job = yaml.safe_load_all(result.stdout)
    assert sidecar_of(job)["image"] == IMAGE
    assert inject(without_muster(job)).objects == [job, service]


def test_the_example_values_render_a_job_that_passes_lint():
    result = template(yaml.safe_load((CHART.parents[1] / "examples" / "values.yaml").read_text()))

    assert "completions: 8" in result.stdout
    assert (lint(result.stdout).code, lint(result.stdout).out) == (0, "")
