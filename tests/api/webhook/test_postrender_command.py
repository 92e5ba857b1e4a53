"""`muster postrender` without Helm."""

import pytest
import yaml

from tests.api.webhook.workloads import load, one_pod, own_service
from tests.rig.injector import IMAGE
from tests.unit.manifests.command import muster


@pytest.mark.parametrize(
    "objects",
    [[], [own_service()], [one_pod()], [load("job", annotations={"helm.sh/hook": "pre-install"})]],
)
def test_postrender_passes_on_what_it_should_not_gate(objects):
    text = f"# Source: chart/templates/a.yaml\n{yaml.safe_dump_all(objects)}"

    result = muster(text, "postrender", "--image", IMAGE)

    assert (result.code, result.out) == (0, text)
