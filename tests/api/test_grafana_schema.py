"""The dashboard against Grafana's own TypeScript types. No Grafana server is involved."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.api.prometheus import DASHBOARD

pytestmark = [pytest.mark.system, pytest.mark.timeout(300)]

MISTAKES = {
    "schemaVersion": ('"schemaVersion": 39', '"schemaVersion": "39"'),
    "gridPosition": ('"gridPos"', '"gridPosition"'),
    "stepafter": ('"stepAfter"', '"stepafter"'),
    "colourMode": ('"colorMode"', '"colourMode"'),
    "thresholdsMode": ('"absolute"', '"exact"'),
}


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """What `tsc` says of the dashboard, and of a copy with each mistake, by name."""
    directory, text = tmp_path_factory.mktemp("grafana"), json.dumps(DASHBOARD)
    shutil.copytree(Path(__file__).with_name("grafana"), directory, dirs_exist_ok=True)
    install = "npm install --no-package-lock --ignore-scripts --no-audit --no-fund --prefer-offline"
    subprocess.run(install.split(), cwd=directory, check=True)
    copies = {"shipped": text} | {name: text.replace(*swap, 1) for name, swap in MISTAKES.items()}
    for name, copy in copies.items():
        source = f'import type {{ Checked }} from "./schema";\nexport const it: Checked = {copy};\n'
        (directory / f"{name}.ts").write_text(source)
    options = "--noEmit --strict --skipLibCheck --module preserve --lib es2022 --pretty false"
    command = [directory / "node_modules/.bin/tsc", *options.split(), *(f"{n}.ts" for n in copies)]
    output = subprocess.run(command, cwd=directory, capture_output=True, text=True).stdout
    found = {}
    for line in output.splitlines():
        if not line.startswith(" "):
            found.setdefault(line.partition(".ts(")[0], []).append(line)
    return found


def test_the_dashboard_fits_the_schema(errors):
    assert {name: lines for name, lines in errors.items() if name not in MISTAKES} == {}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_check_rejects_a_mistyped_dashboard(errors, mistake):
    assert errors[mistake]
