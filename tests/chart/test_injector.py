"""The injector's part of the chart."""

import json

import pytest
import yaml

from sidecar.manifests.field import Document, Field
from sidecar.manifests.kinds import READERS
from sidecar.manifests.read.neighbours import matches
from tests.chart.test_chart import CHART, pytestmark, render, template  # noqa: F401
from tests.unit.manifests.command import pod_spec


def injector(**values):
    return render(kind="none", injector={"enabled": True, **values})


def test_it_is_off_by_default_and_never_beside_a_job():
    assert not render(kind="none")
    assert "also set kind=none" in template({"injector": {"enabled": True}}).stderr


def test_it_has_two_replicas_a_budget_and_may_write_nothing_but_new_services():
    made = injector()

    assert made["Deployment"]["spec"]["replicas"] == 2
    assert made["PodDisruptionBudget"]["spec"]["selector"] == made["Deployment"]["spec"]["selector"]
    services, *others, own, definitions = made["ClusterRole"]["rules"]
    assert services["verbs"] == ["get", "list", "create"]
    assert {verb for rule in others for verb in rule["verbs"]} == {"list"}
    assert own["verbs"] == definitions["verbs"] == ["get"]
    assert own["resourceNames"] == [made["MutatingWebhookConfiguration"]["metadata"]["name"]]
    custom = {f"{kind.lower()}s.{group}" for group, kind in READERS if "." in group}
    assert custom <= set(definitions["resourceNames"])


def test_it_fails_open_and_keeps_out_of_system_namespaces_and_its_own():
    made = injector(excludeNamespaces=["infra"])

    by_namespace, by_workload, *_ = webhooks = made["MutatingWebhookConfiguration"]["webhooks"]
    for webhook in webhooks:
        spared = webhook["namespaceSelector"]["matchExpressions"][0]
        assert spared["operator"] == "NotIn"
        assert {"kube-system", "kube-public", "team", "infra"} <= set(spared["values"])
        assert (webhook["failurePolicy"], webhook["timeoutSeconds"]) == ("Ignore", 3)
        assert webhook["clientConfig"]["caBundle"] == made["Secret"]["data"]["ca.crt"]
    sent = {(r["apiGroups"][0], each) for r in by_workload["rules"] for each in r["resources"]}
    assert {(group, f"{kind.lower()}s") for group, kind in READERS} <= sent
    assert "statefulsets" not in json.dumps(by_namespace)


@pytest.mark.parametrize(
    ("of_namespace", "of_workload", "paths"),
    [
        (None, None, []),
        ("true", None, ["/inject"]),
        ("audit", None, ["/audit"]),
        (None, "audit", ["/audit"]),
        ("true", "audit", ["/audit"]),
        ("audit", "true", ["/inject"]),
    ],
)
def test_the_nearer_label_decides_where_a_workload_is_sent(of_namespace, of_workload, paths):
    def selects(selector, value):
        return matches(Field(Document("", 1, selector)), {"muster/inject": value} if value else {})

    assert paths == [
        each["clientConfig"]["service"]["path"].rpartition("/")[0]
        for each in injector()["MutatingWebhookConfiguration"]["webhooks"]
        if selects(each["namespaceSelector"], of_namespace)
        and selects(each["objectSelector"], of_workload)
    ]


@pytest.mark.parametrize("values", [{}, {"certManager": {"issuerRef": {"name": "internal"}}}])
def test_each_install_has_secret_paths_that_only_its_webhook_configuration_holds(values):
    def secrets(made):
        webhooks = made.pop("MutatingWebhookConfiguration")["webhooks"]
        return {each["clientConfig"]["service"]["path"].split("/")[2] for each in webhooks}

    made = injector(**values)

    (secret,), (another,) = secrets(made), secrets(injector(**values))
    assert len(secret) == 40
    assert secret != another
    assert secret not in json.dumps(made)
    arguments = pod_spec(made["Deployment"])["containers"][0]["args"]
    assert "--configuration=train-injector.team" in arguments


def test_with_cert_manager_the_chart_makes_no_key():
    issuer = {"kind": "ClusterIssuer", "name": "internal"}

    made = injector(certManager={"issuerRef": issuer})

    configuration, certificate = made["MutatingWebhookConfiguration"], made["Certificate"]["spec"]
    assert "Secret" not in made
    assert "caBundle" not in json.dumps(configuration)
    assert configuration["metadata"]["annotations"] == {
        "cert-manager.io/inject-ca-from": "team/train-injector"
    }
    assert certificate["issuerRef"] == issuer
    assert certificate["dnsNames"] == [f"{made['Service']['metadata']['name']}.team.svc"]
    mounted = pod_spec(made["Deployment"])["volumes"][0]["secret"]["secretName"]
    assert certificate["secretName"] == mounted


def test_defaults_become_flags():
    defaults = {"check": ["test $(id -u) != 0", "true"], "leader-first": True, "pre-pull": False}
    defaults["diagnose"] = False

    made = injector(defaults=defaults | {"timeout": 1000000})

    assert pod_spec(made["Deployment"])["containers"][0]["args"][6:] == [
        "--check=test $$(id -u) != 0",
        "--check=true",
        "--no-diagnose",
        "--leader-first",
        "--pre-pull=false",
        "--timeout=1000000",
    ]


def test_the_monitor_scrapes_the_injector_too():
    values = {"kind": "none", "injector": {"enabled": True}}
    result = template(values | {"monitoring": {"podMonitor": {"enabled": True}}})

    made = {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(result.stdout) if o}
    monitor, deployment = (made[kind, "train-injector"] for kind in ("PodMonitor", "Deployment"))
    assert monitor["spec"]["selector"] == deployment["spec"]["selector"]
