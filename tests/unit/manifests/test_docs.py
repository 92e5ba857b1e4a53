"""The manual's YAML and messages are what the commands produce."""

from pathlib import Path

import yaml

from tests.unit.manifests.command import inject, lint, muster, pod_spec, sample

ROOT = Path(__file__).parents[3]
MANUAL = (ROOT / "docs" / "gating.md").read_text()


def test_the_plain_yaml_is_what_inject_makes():
    pasted = list(yaml.safe_load_all((ROOT / "examples" / "by-hand.yaml").read_text()))
    bare = yaml.safe_load(yaml.safe_dump(pasted[0]))
    image = pod_spec(bare)["initContainers"][0]["image"]
    for field in ("initContainers", "volumes", "subdomain"):
        del pod_spec(bare)[field]
    pod_spec(bare)["containers"] = [
        {"name": "trainer", "image": "python:3.12-slim", "command": ["echo", "started"]}
    ]

    assert muster(bare, "inject", "--image", image).objects == pasted


def test_the_lint_example_is_real():
    text = inject(sample("job")).out.replace("parallelism: 4", "parallelism: 3")

    assert lint(text).out.replace("stdin", "job.yaml") in MANUAL
