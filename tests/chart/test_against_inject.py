"""The chart and `muster inject` make the same workload, over values that are drawn from a seed.

MUSTER_TEST_CHART_CASES sets how many.
"""

import json
import os
import random
import shutil
import subprocess

import pytest
import yaml

from tests.chart import test_chart
from tests.chart.test_chart import CHART, KINDS, without_muster
from tests.unit.manifests.command import IMAGE, inject, lint, trainer_of

pytestmark = test_chart.pytestmark

CASES = range(int(os.environ.get("MUSTER_TEST_CHART_CASES", "80")))
FLAGS = {"checks": "--check", "expectPorts": "--expect-port", "port": "--listen"}


def rule(action, operator, *codes, **more):
    return {"action": action, "onExitCodes": {"operator": operator, "values": [*codes], **more}}


def beside(gpus, **more):
    resources = {"limits": {"nvidia.com/gpu": gpus}}
    return [{"name": "b", "image": "other", "resources": resources, **more}]


# The values that each field may take. Any of them may also be left out.
TRAINER = {
    "imagePullPolicy": ["Always", "Never"],
    "terminationMessagePath": ["/tmp/why"],
    "resources": [
        {"limits": {"cpu": 8, "memory": "64Gi", "nvidia.com/gpu": 8, "rdma/ib": 1}},
        {"requests": {"cpu": "100m", "memory": "2G", "google.com/tpu": "4"}},
        {"requests": {"cpu": 0.5}, "limits": {"memory": "64Mi"}},
        {"limits": {"ephemeral-storage": "50M"}},
    ],
    "ports": [[{"name": "web", "containerPort": 8080}]],
    "livenessProbe": [
        {"exec": {"command": ["test", "-e", "/alive"]}, "timeoutSeconds": 4},
        {"httpGet": {"port": "web", "path": "health?a=$(b)"}},
        {"httpGet": {"port": 8443, "scheme": "HTTPS"}},
        {"tcpSocket": {"port": 9000}},
    ],
    "startupProbe": [{"tcpSocket": {"port": 9000}, "failureThreshold": 1000}],
    "securityContext": [
        {"runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
        {"runAsUser": 0},
        {"runAsNonRoot": False},
    ],
}
POD = {
    "securityContext": [{"runAsUser": 0}, {"runAsUser": 1000780000}, {"runAsNonRoot": True}],
    "hostNetwork": [True],
    "terminationGracePeriodSeconds": [0, 90],
    "resources": [{"limits": {"cpu": 64}}],
    "initContainers": [[{"name": "fetch", "image": "fetch"}]],
    "containers": [beside(0), beside(2, command=["python3", "b.py"])],
}
JOB = {
    "backoffLimit": [0, 2, 9],
    "backoffLimitPerIndex": [0, 2],
    "podFailurePolicy": [
        {"rules": [rule("FailJob", "NotIn", 42, 143)]},
        {"rules": [rule("Ignore", "In", 3), rule("FailJob", "In", 125, containerName="b")]},
    ],
}
RESTARTS = {"fatalExitCodes": [[2, "64-78"], [143]], "stopGrace": [0, 2.5]}
OPTIONS = {
    "timeout": [0, 45, 600, 2400],
    "onTimeout": ["fail", "start"],
    "prePull": [True, False],
    "port": [7500],
    "preflight": ["warn", "strict", "off"],
    "expectPorts": [[8000, 8001]],
}
WATCHING = {
    "diagnose": [True, False],
    "stallAfter": [90],
    "checks": [["""test "$(nvidia-smi -L)" # it's: {{a}}""", "echo $$ <b> & '\\n'"]],
    "agree": [["id -u"]],
}


def values_for(seed):
    chance = random.Random(seed)

    def some(table, share=0.3):
        return {key: chance.choice(each) for key, each in table.items() if chance.random() < share}

    kind = chance.choice(["Job", "Job", *KINDS])
    trainer, pod, spec, muster = some(TRAINER, 0.4), some(POD), {}, some(OPTIONS, 0.2)
    trainer["image"] = "example.com/trainer:1"
    trainer |= some({"command": [["torchrun", "train.py"], ["sh", "-c", "fit"], ["/fit"]]}, 0.9)
    if "command" in pod.get("containers", [{}])[0]:  # or `inject` takes that one for the trainer
        trainer["resources"] = TRAINER["resources"][0]
    if kind == "Job":
        spec = some(JOB, 0.4)
        spec |= some({"maxFailedIndexes": [0]}) if "backoffLimitPerIndex" in spec else {}
    elif kind == "JobSet":
        spec = some({"failurePolicy": [{"maxRestarts": 2}]}, 0.6)
    if kind.startswith("Job") and spec.keys() <= {"backoffLimit", "failurePolicy"}:
        pod |= some({"restartPolicy": ["OnFailure"]})
    if chance.random() < 0.1:
        own = {"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}
        trainer |= {"restartPolicy": "Never", "restartPolicyRules": [own]}

    muster |= some(WATCHING, 0.15) | some({"gate": ["init", "exec", "exec", "probe", "none"]})
    muster |= {"restarts": chance.choice([0, 3])} | some(RESTARTS, 0.5) if seed % 2 else {}
    muster |= some({"progressFile": ["/$(a)"]}) if "stallAfter" in muster else {}
    if {"stallAfter", "restarts"} <= muster.keys():
        muster |= some({"onStall": ["restart"]}, 0.5)
    return {
        "kind": kind,
        "size": chance.choice([1, 2, 4, 2000] if "Job" not in kind else [2, 4, 2000]),
        "trainer": trainer,
        "pod": {"spec": pod},
        "workload": {"spec": spec} | some({"labels": [{"kueue.x-k8s.io/queue-name": "q"}]}, 0.15),
        "muster": muster,
    }


def flags_for(muster):
    flags = []
    for name, value in muster.items():
        flag = FLAGS.get(name) or "--" + "".join(f"-{c.lower()}" * c.isupper() or c for c in name)
        if name == "diagnose":
            flags.append(flag if value else "--no-diagnose")
        elif name == "fatalExitCodes":
            flags += [flag, ",".join(map(str, value))]
        else:
            for each in value if isinstance(value, list) else [value]:
                text = each if isinstance(each, str) else json.dumps(each)
                flags += [flag, ":" * (name == "port") + text]
    return flags


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    batches = (CASES[first : first + 5] for first in CASES[::5])
    made = (render_all(seeds, tmp_path_factory.mktemp("parent")) for seeds in batches)
    return {alias: objects for each in made for alias, objects in each.items()}


def render_all(seeds, parent):
    """For each seed, the objects with its options, and those with no gate and no options."""
    releases = {}
    for seed in seeds:
        values = values_for(seed) | {"nameOverride": f"train{seed}"}
        releases[f"full{seed}"] = values | {"muster": values["muster"] | {"image": IMAGE}}
        releases[f"bare{seed}"] = values | {"muster": {"image": IMAGE, "gate": "none"}}
    shutil.copytree(CHART, parent / "charts" / "muster")
    copies = [{"name": "muster", "alias": alias, "version": "*"} for alias in releases]
    chart = {"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": copies}
    (parent / "Chart.yaml").write_text(json.dumps(chart))
    command = ["helm", "template", "train", parent, "--namespace", "team", "--values", "-"]
    text = subprocess.check_output(command, input=json.dumps(releases), text=True)

    found = {alias: {} for alias in releases}
    for part in text.split("---\n# Source: parent/charts/")[1:]:
        alias = part.partition("/")[0]
        made = yaml.load(part.partition("\n")[2].replace(alias, "muster"), yaml.CSafeLoader)
        found[alias][made["kind"]] = made
    return found


def both(rendered, seed):
    """What the chart makes and what `inject` makes, each by kind."""
    values, full = values_for(seed), rendered[f"full{seed}"]
    workload = full[values["kind"]]
    bare = without_muster(rendered[f"bare{seed}"][values["kind"]])
    # Only the chart gives these variables, and some options change them.
    own = [each for each in trainer_of(workload)["env"] if "MUSTER" not in each["name"]]
    trainer_of(bare)["env"] = own

    injected = inject(bare, *flags_for(values["muster"]))

    assert injected.code == 0, injected.err
    return full, {each["kind"]: each for each in injected.objects}


@pytest.mark.parametrize("seed", CASES)
def test_they_make_the_same_objects(rendered, seed):
    print(json.dumps(values_for(seed)))

    of_chart, of_inject = both(rendered, seed)

    assert of_chart == of_inject
    assert lint(list(of_chart.values())).code == 0
