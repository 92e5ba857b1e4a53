"""Manifests as people and programs write them: what comes out, and what is refused."""

import copy
import difflib
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.manifests.command import KINDS, inject, lint, load, sample, templates

UNRELATED = """\
# Not a workload.
apiVersion: v1
kind:   ConfigMap
metadata: {name: "settings"}   # odd spacing
data:
  mode: 0644
  script: |
    echo 'héllo'

"""
JOB = sample("job")


@pytest.mark.parametrize("kind", ["job", "leaderworkerset"])
def test_every_line_of_the_input_survives_in_order(kind):
    text = f"{UNRELATED}---\n{sample(kind)}# The end.\n...\n---\n# Only a comment.\n"

    changes = difflib.ndiff(text.splitlines(), inject(text, "--no-diagnose").out.splitlines())

    assert {line[0] for line in changes} == {" ", "+"}


@pytest.mark.parametrize(
    "content",
    [
        JOB.replace("\n", "\r\n").encode(),
        JOB.replace("\n", "\r").encode(),
        JOB.encode("utf-8-sig"),
        JOB.encode("utf-16"),
        JOB.rstrip("\n").encode(),
        f"---\n---\n{JOB}---\n".encode(),
        "".join(f"  {line}\n" for line in JOB.splitlines()).encode(),
        yaml.safe_dump(load("job"), default_flow_style=True).encode(),
        yaml.safe_dump(load("job"), indent=4).encode(),
        (JOB + "      volumes:\n      initContainers: []  # none yet\n").encode(),
    ],
)
def test_the_spelling_does_not_change_the_result(content):
    assert inject(content).objects == inject(JOB).objects


def test_windows_line_endings_are_kept():
    assert inject(JOB.replace("\n", "\r\n")).out == inject(JOB).out.replace("\n", "\r\n")


def test_json_stays_one_json_value():
    result = json.loads(inject(json.dumps(load("job"), indent="\t")).out)

    assert result == {"apiVersion": "v1", "kind": "List", "items": inject(JOB).objects}


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_a_list_is_opened(dump):
    items = [yaml.safe_load(UNRELATED), *yaml.safe_load_all(sample("statefulset"))]

    (result,) = inject(dump({"apiVersion": "v1", "kind": "List", "items": items})).objects

    assert result["items"] == inject(items).objects


def test_templates_that_share_an_anchor_get_their_own_ranks():
    expanded = json.dumps(load("jobset"))

    result = inject(sample("jobset")).objects

    assert result == inject(expanded).objects
    assert templates(result)[0] != templates(result)[1]


def test_a_merge_key_is_followed():
    text = sample("jobset").replace("template: *pod", "template:\n            <<: *pod")

    assert inject(text).objects == inject(sample("jobset")).objects


def test_an_edit_does_not_leak_through_an_anchor():
    text = sample("statefulset").replace(
        "matchLabels: {app: train}", "matchLabels: &l {app: train}"
    )

    workload, _ = inject(text.replace("  labels: {app: train}", "  labels: *l")).objects

    assert workload["spec"]["selector"] == {"matchLabels": {"app": "train"}}
    assert workload["spec"]["template"]["metadata"]["labels"]["muster/group"] == "train"


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
REFUSED = [
    ("", "holds no manifests"),
    ("just words", "document 1: is not a Kubernetes object"),
    (b"kind: \xff", "stdin:1: is not UTF-8"),
    (JOB + "---\nkind: [", "document 2 is not valid YAML"),
    (JOB + "---\nmetadata: {}", "document 2: kind: is missing"),
    (JOB.replace("  name: train\n", "\tname: train\n"), "stdin:5: document 1 is not valid YAML"),
    (JOB.replace("name: train\n", "name: {{ .Release.Name }}\n"), "unrendered template"),
    (JOB.replace("name: train\n", "name: Train_1\n"), "metadata.name: 'Train_1' cannot be"),
    (JOB.replace("completions: 4", 'completions: "4"'), "spec.completions: must be a whole"),
    (JOB.replace(": 4", ": 99999"), "spec.completions: makes 99,999 pods"),
    (JOB.replace("containers:", "container:"), "spec.template.spec.containers: is missing"),
    (JOB.replace("[torchrun, train.py]", "torchrun"), "containers[0].command: must be a list"),
    (JOB.replace("batch/v1", "apps/v1").replace("Job", "Deployment"), "Deployment is not supp"),
    (UNRELATED, "holds no manifests that make pods"),
    (sample("statefulset").replace("StatefulSet", "statefulset"), "statefulset is not supported"),
    (BOMB, "expands too far"),
    ("[" * 200, "nested too deeply"),
    ("[" * 5000, "nest"),
]


@pytest.mark.parametrize("command", [inject, lint])
@pytest.mark.parametrize(("content", "told"), REFUSED, ids=[told for _, told in REFUSED])
def test_bad_input_gets_one_line_and_no_output(command, content, told):
    result = command(content)

    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert told in result.err


def test_a_missing_file_is_named(tmp_path):
    result = inject("", str(tmp_path / "absent.yaml"))

    assert (result.code, result.out) == (2, "")
    assert "absent.yaml: cannot be read" in result.err


def places(value):
    """Every (container, key) in nested data."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


INJECTED = {kind: inject(sample(kind)).objects for kind in KINDS}
JUNK = [None, True, -1, 0, 10**30, 1.5, "", "x", "a\nb", "$(X)", [], [None], [[]], {}, {"a": 1}]


@settings(max_examples=150)
@given(st.sampled_from(KINDS), st.booleans(), st.sampled_from(JUNK), st.randoms())
def test_any_value_in_any_field_gets_a_result_or_a_message(kind, injected, junk, random):
    objects = copy.deepcopy(INJECTED[kind]) if injected else [load(kind)]
    owner, key = random.choice(list(places(objects)))
    owner[key] = junk
    text = json.dumps({"kind": "List", "items": objects})

    result = inject(text)

    assert lint(text).code in (0, 1, 2)
    if result.code == 0:
        assert inject(result.out).out == result.out
    else:
        assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)


@settings(max_examples=60)
@given(st.sampled_from(KINDS), st.text("-:#&*!|>'\"[]{},? \n\tx", max_size=3), st.randoms())
def test_any_typo_gets_a_result_or_a_message(kind, typo, random):
    text = sample(kind)
    at = random.randrange(len(text))

    result = inject(text[:at] + typo + text[at + random.randrange(3) :])

    assert result.code in (0, 2)
    assert ("muster-state" in result.out or "left as it is" in result.err) == (result.code == 0)
