import re
from pathlib import Path

import pytest

from sidecar.cli.commands import MODULES as NAMES
from tools import generate

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or (anchor and anchor not in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    links = re.findall(r"\]\(([^):]+)\)", prose(page))

    assert [link for link in links if is_broken(page, link)] == []


@pytest.mark.parametrize("path", generate.files(), ids=lambda path: path.name)
def test_the_version_and_the_option_tables_are_current(path):
    text = path.read_text()

    assert text == generate.regenerated(text), "run `make generate`"


def test_the_manual_is_short():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]

    assert sum(len(page.read_text().split()) for page in pages) <= 12_000


def test_the_manual_lists_every_command():
    text = (ROOT / "docs" / "options.md").read_text()

    assert [name for name in NAMES if f"`muster {name}" not in text] == []
