"""The make targets that the release workflow runs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from sidecar import __version__

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(not shutil.which("helm"), reason="helm is not on PATH"),
]


def make(*arguments):
    root = Path(__file__).parents[2]
    return subprocess.run(["make", *arguments], cwd=root, capture_output=True, text=True)


def test_the_packaged_chart_runs_the_image_of_its_repository(tmp_path):
    made = make("chart", f"DIST={tmp_path}", "REPOSITORY=registry.example.com/Team/Muster")
    assert made.returncode == 0, made.stderr

    command = ["helm", "template", "demo", tmp_path / f"muster-{__version__}.tgz"]
    rendered = subprocess.check_output(command, text=True)

    assert f"registry.example.com/team/muster:{__version__}" in rendered


def test_the_notes_are_this_versions_part_of_the_changelog(tmp_path):
    made = make("check-tag", "notes", f"DIST={tmp_path}", f"TAG=v{__version__}")

    assert made.returncode == 0, made.stderr
    notes = (tmp_path / "notes.md").read_text()
    assert notes.strip()
    assert "\n## " not in notes


def test_a_tag_of_another_version_builds_nothing(tmp_path):
    made = make("release-files", f"DIST={tmp_path}", "TAG=v0.0.1")

    assert made.returncode != 0
    assert f"use v{__version__}" in made.stderr
    assert list(tmp_path.iterdir()) == []
